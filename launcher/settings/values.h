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

/* The readers that live in files of their own. */
value_reader read_ulimit, read_cap_add, read_cap_drop;                           /* privileges.c */
value_reader read_env, read_env_file;                                            /* environment.c */
value_reader read_name, read_report, read_heartbeat, read_workdir, read_seccomp; /* places.c */
value_reader read_volume, read_tmpfs;
