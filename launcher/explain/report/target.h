/* Putting bytes where the user asked for them: a report, or its page. */
#pragma once

#include "base/text.h"
#include "explain/report/report.h"

bool report_target_find(const char *path, struct report_target **target, struct error *err);
/* Waits for as long as the disk or the reader takes. */
bool report_target_put(const struct report_target *target, const struct text *bytes, struct error *err);
const char *report_target_path(const struct report_target *target);
