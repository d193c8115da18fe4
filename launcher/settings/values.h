/* Reading one assignment's text into the settings. */
#pragma once

#include "base/text.h"
#include "settings/request.h"

struct reading {
    const struct assignment *assignment;
    const char *text; /* the assignment's value */
    usable_memory_fn *usable_memory;
    struct settings *settings;
};

typedef bool value_reader(const struct reading *reading, struct error *err);

/* For any option. One that is not a list may be read only once into the same settings. */
value_reader read_value;

/* Makes `path` absolute, from the folder of the assignment's profile. The caller frees the result, which is
 * NULL on failure. */
char *read_path(const struct reading *reading, const char *path, struct error *err);

/* values_lists.c */
value_reader read_volume, read_tmpfs, read_ulimit, read_cap_add, read_cap_drop;

/* values_env.c */
value_reader read_env, read_env_file;
/* Appends the variables in `bytes` to `env`. Errors start with "NAME:LINE". */
bool env_file_parse(const char *name, const struct text *bytes, struct strings *env, struct error *err);
