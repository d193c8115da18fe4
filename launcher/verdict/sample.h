/* One look at a running job. */
#pragma once

#include "cgroup/limits.h"
#include "proc/meminfo.h"
#include "verdict/evidence.h"

/* What can still be read when the job is gone. */
struct counters {
    struct usage own, enclosing;
    struct meminfo host;
};

/* Sums over the job, with what its ended processes did. */
struct activity {
    uint64_t cpu_ms;
    uint64_t io; /* changes with every byte that read() or write() moves, or that comes from a disk */
    bool runnable, suspended;
};

struct sample {
    int64_t at_ms; /* since the job started */
    struct counters counters;
    struct processes job;
    pid_t main;
    bool main_alive;
    struct activity activity;
    struct footprint memory;
    struct open_files fullest; /* the process with the fewest descriptors left */
};

struct sample_source {
    pid_t init, main;
    struct meter meter;
    uint64_t brokered;
};

/* Fills in the rest of a sample that has its time and counters. It may block on a wedged process. */
void sample_processes(const struct sample_source *source, struct sample *sample);
void sample_free(struct sample *sample);

/* `limit` is 0 if the process is gone or may not be asked. */
struct open_files open_files_read(const struct process *process);

/* How long to wait after a sample that took `cost_us` of CPU time. */
int64_t sample_interval_ms(int64_t age_ms, int64_t cost_us, int64_t stall_ms);
