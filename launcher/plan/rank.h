/* This run's place in a parallel job, as torchrun, an MPI launcher or a scheduler gives it. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

struct rank {
    bool known;
    uint32_t number;
    uint32_t total;      /* on all nodes, or 0 if unknown */
    bool shares_node;    /* other ranks run here, each in its own box */
    uint32_t node_ranks; /* how many, this one included; at least 1 */
    const char *job;     /* the scheduler's id for the job, or NULL */
};

/* From the environment, or else from the flags in the job's command. */
struct rank rank_find(const struct strings *command);

/* Returns `pattern` with %h, %r, %j and %% replaced. Outside a scheduler the rank is 0 and the job is our
 * pid. */
char *rank_expand(const struct rank *rank, const char *pattern);
/* Whether other ranks of the job may expand `pattern` to the same name. */
bool rank_shares_name(const struct rank *rank, const char *pattern);
