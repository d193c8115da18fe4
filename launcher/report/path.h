/* Finding a file to write so that no other user can lead the write elsewhere. Links are followed once, before
 * the job starts, and only trusted ones; after that the path is opened without following any. */
#pragma once

#include "base/text.h"

/* Sets `real` to an absolute path without links; its last part need not exist. It stops early, and leaves the
 * last link in place, at a name for an open descriptor such as /dev/stdout or /proc/1/fd/1. */
bool report_path_resolve(const char *path, struct text *real, struct error *err);

/* Opens the folder that holds `real`, with O_PATH. On failure errno says why. */
int report_path_open_folder(const char *real);

/* N for /dev/stdout, /dev/fd/N and the like, or else -1. */
int report_path_descriptor(const char *path);
