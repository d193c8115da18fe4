/* Reports as JSON. Fields are only ever added, and a reader passes over those that it does not know. */
#pragma once

#include "base/text.h"
#include "report/report.h"

enum { REPORT_VERSION = 1, REPORT_MAX_BYTES = 8 << 20 };

/* Appends one line, which is always within REPORT_MAX_BYTES. */
void report_encode(const struct report *report, struct text *json);

/* For any bytes at all. The caller frees `report`, after a failure too. */
bool report_decode(const char *json, size_t length, struct report *report, struct error *err);
bool report_read(const char *path, struct report *report, struct error *err);
