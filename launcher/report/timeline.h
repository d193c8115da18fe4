/* What the job used over time, in bounded memory however long it runs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TIMELINE_MAX_POINTS = 1024 };

/* Stands for all samples since the point before it, and holds the highest of each figure among them. */
struct timeline_point {
    int64_t time_ms; /* since the run began; later attempts carry on from earlier ones */
    uint64_t memory, shm;
    double cpus;   /* how many CPUs were kept busy */
    uint64_t pids; /* processes and threads, as --pids-limit counts them */
};

/* Starts as {0}, and allocates nothing until the first sample. */
struct timeline {
    struct timeline_point *items;
    size_t count;
    int64_t step_ms; /* samples within one step share a point; it doubles whenever the points run out */
};

void timeline_append(struct timeline *timeline, struct timeline_point sample);
void timeline_free(struct timeline *timeline);
