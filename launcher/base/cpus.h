/* Sets of CPUs. */
#pragma once

#include "base/error.h"

#include <sched.h>

/* The highest number of CPUs that Linux can be built for. */
enum { MOST_CPUS = 8192 };

struct cpus {
    cpu_set_t bits[MOST_CPUS / CPU_SETSIZE];
};

/* Reads a list such as "0-3,8". */
bool cpus_parse(const char *list, struct cpus *cpus, struct error *err);
/* The same for --cpuset-cpus, which may name only those that this process may use. */
bool cpus_parse_allowed(const char *list, struct cpus *cpus, struct error *err);
