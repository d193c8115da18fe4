/* Reading profiles and env files: who may have written them, and the encodings that editors save them in. */
#pragma once

#include "base/text.h"

#include <sys/stat.h>

/* Whether the file belongs to the caller or to root. */
bool has_trusted_owner(const struct stat *status);

/* Reads a whole file, which may be a pipe, of at most `limit` bytes. With `must_trust` it has to be a regular
 * file that only the caller or root can have written; `err->errnum` is EPERM if it is not. */
bool text_file_read(const char *path, size_t limit, bool must_trust, struct text *bytes, struct stat *status,
                    struct error *err);

/* Turns UTF-8 or UTF-16, with or without a byte order mark and with any line ends, into UTF-8 in which
 * every line, the last too, ends with "\n". */
bool text_file_decode(const struct text *bytes, struct text *text, struct error *err);
