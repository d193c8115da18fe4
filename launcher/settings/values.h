/* Reading one assignment's text into the settings. */
#pragma once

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

value_reader read_env, read_env_file;                                            /* values_env.c */
value_reader read_volume, read_tmpfs;                                            /* values_mounts.c */
value_reader read_name, read_report, read_heartbeat, read_workdir, read_seccomp; /* values_paths.c */
value_reader read_ulimit, read_cap_add, read_cap_drop;                           /* values_privileges.c */
