/* Paths as users write them. */
#pragma once

#include "base/error.h"

/* Makes `path` absolute, from `folder` or, if that is NULL, from the working folder. `folder` must hold no
 * symbolic link. "~" is the home folder. The caller frees the result, which is NULL on failure. */
char *path_absolute(const char *folder, const char *path, struct error *err);

/* Whether `path` is `folder` or lies beneath it, going by their text. */
bool path_within(const char *path, const char *folder);
