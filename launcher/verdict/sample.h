/* One sample of a running job, as plain data. monitor/sample.c fills it in. */
#pragma once

#include "cgroup/limits.h"
#include "proc/meminfo.h"
#include "verdict/evidence.h"

/* The figures that can still be read once the job is gone. */
struct counters {
    struct usage own, enclosing;
    struct meminfo host;
};

struct sample {
    int64_t at_ms; /* since the job started */
    struct counters counters;
    struct processes job;
    pid_t main;
    bool main_alive;
    uint64_t cpu_ms;  /* of all of the job's processes, including those that have ended */
    double cpus_busy; /* over the last few samples */
    struct footprint memory;
    uint64_t measured; /* the last exact total, from which `memory` is estimated */
    bool shm_is_private;
    uint64_t shm_used;         /* of the whole /dev/shm */
    struct open_files fullest; /* the process with the fewest descriptors left */
    struct gpu_totals gpus;
};
