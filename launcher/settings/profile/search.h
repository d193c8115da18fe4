/* Where profiles are kept. The caller frees the paths. */
#pragma once

#include "base/error.h"

/* Looks for trainbox.yaml from the working folder up to the repository's root or the home folder. `*path` is
 * relative to the working folder, or NULL if there is none. */
bool find_nearest_profile(char **path, struct error *err);
/* Looks for NAME.yaml among the user's configuration. `*path` is NULL if there is none. */
bool find_user_profile(const char *name, char **path, struct error *err);
/* The text of a built-in profile, or NULL. */
const char *shipped_profile(const char *name);

/* For a name that is neither the user's nor shipped. */
bool fail_unknown_profile(const char *name, struct error *err);
