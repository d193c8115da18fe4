/* The one thing that slows a job most, and the change that would help. Pure. */
#pragma once

#include "plan/host.h"
#include "timing/tally.h"

/* What the user can change, so that the advice is something that they can take. */
struct remedies {
    enum privilege privilege;
    bool has_own_memory_limit;
    bool threads_auto_helps;  /* --threads auto was not given, and would make the pools smaller */
    bool threads_are_preset;  /* --threads was given, or OMP_NUM_THREADS, which beats it */
    uint64_t huge_shm_size;   /* for a --shm that would bring huge pages; 0 if none would */
    bool huge_shm_is_certain; /* the box has shown that it may mount */
};

/* All three are NULL for a balanced job. The last two hold the job's file names, so they may be any bytes. */
struct bottleneck {
    char *kind; /* scripts read this word, in JSON */
    char *evidence, *change;
};

struct bottleneck bottleneck_find(const struct tally *tally, const struct remedies *remedies);
void bottleneck_free(struct bottleneck *bottleneck);
