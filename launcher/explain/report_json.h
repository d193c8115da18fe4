/* Reports as JSON. Fields are only ever added, and a reader passes over those that it does not know. */
#pragma once

#include "base/text.h"
#include "explain/report.h"

enum { REPORT_VERSION = 1, REPORT_MAX_BYTES = 16 << 20 };

/* Appends one line, which is always within REPORT_MAX_BYTES. */
void report_encode(const struct report *report, struct text *json);
