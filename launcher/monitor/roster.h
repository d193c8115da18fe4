/* The job's processes, kept open so that their stacks can be sampled many times a second. Any of this may
 * block on a wedged process. */
#pragma once

#include "proc/python/interpreter.h"
#include "proc/roles.h"
#include "timing/tally.h"
#include "verdict/gpu_evidence.h"

/* What is kept of a process from one refresh to the next. */
struct entry {
    struct member member;
    pid_t own_pid;
    double cpus; /* in use since the refresh before; NAN if it is new */
    bool shares_much, is_orphan;
    uint64_t swapped, major_faults; /* the faults since the refresh before */
    uint64_t gpu_memory;            /* 0 if unknown */

    /* For a trainer or a worker. */
    struct interpreter *interpreter; /* NULL if its stack cannot be read */
    struct python_stack stack;       /* at the last sample */
    bool is_ready;                   /* a worker that has been seen past its start */
    uint16_t busy_history;           /* a bit for each of the last samples */
};

/* Starts as {0}. A process comes after its parent. */
struct roster {
    struct entry *entries;
    struct sighting *sightings; /* one for each entry; `trainer` is NULL for a launcher or a helper */
    size_t count;
    int64_t refreshed_at;
    bool is_denied; /* the memory of a trainer may not be read */
};

/* Reads again who is who. It fills in the processes' part of `strain`, and returns how many workers have
 * ended. */
uint64_t roster_refresh(struct roster *roster, pid_t init, struct strain *strain);
/* After a refresh. */
void roster_add_gpus(struct roster *roster, const struct gpu_evidence *gpus);

enum roster_state {
    ROSTER_CURRENT,
    ROSTER_CHANGING, /* workers are starting, so refresh it before the next sample */
    ROSTER_OUTDATED, /* refresh it, and take this sample again */
};

/* Fills in the sightings. */
enum roster_state roster_sample(struct roster *roster);
/* Forgets the names of code. Once Python has freed some, other code may get its address. */
void roster_forget_code(struct roster *roster);
void roster_free(struct roster *roster);
