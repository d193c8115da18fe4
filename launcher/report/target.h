/* Where a report, a page or a log is written.
 *
 * No other user may redirect the write. So links are followed once, before the job starts, and only trusted
 * ones. After that the path is opened without following any. */
#pragma once

#include "base/text.h"

struct report_target;

/* Checks that `path` can be written. It holds no folder open, and leaves no file. */
bool report_target_find(const char *path, struct report_target **target, struct error *err);
/* The same, after making the folders that are missing. */
bool report_target_make(const char *path, struct report_target **target, struct error *err);
/* Waits for as long as the disk or the reader takes. */
bool report_target_put(const struct report_target *target, const struct text *bytes, struct error *err);
const char *report_target_path(const struct report_target *target);
/* Whether it is a regular file that a write replaces, as opposed to a stream or a mounted file. */
bool report_target_is_replaced(const struct report_target *target);
/* Opens the folder that holds it with O_PATH, following no link. On failure errno says why. */
int report_target_folder(const struct report_target *target);
/* Atomically replaces the file `name` in that folder. The new file is as private as the target. */
bool report_target_put_beside(const struct report_target *target, const char *name, const struct text *bytes,
                              struct error *err);
/* `target` may be NULL. */
void report_target_free(struct report_target *target);

/* Opens `path` for appending, with the same care, and makes its missing folders. Returns -1 on failure.
 * `*real` becomes the absolute path of a regular file, and else NULL. */
int log_file_open(const char *path, char **real, struct error *err);
