/* Putting bytes where the user asked for them: a report, or its page. */
#pragma once

#include "base/text.h"

struct report_target;

/* Checks that `path` can be written. It holds no folder open, and leaves no file. */
bool report_target_find(const char *path, struct report_target **target, struct error *err);
/* Waits for as long as the disk or the reader takes. */
bool report_target_put(const struct report_target *target, const struct text *bytes, struct error *err);
const char *report_target_path(const struct report_target *target);
/* `target` may be NULL. */
void report_target_free(struct report_target *target);
