/* This run's place in a parallel job, from the variables of torchrun, Open MPI, MPICH or Slurm. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rank {
    bool known;
    uint32_t number;
    bool shares_node;    /* other ranks run here, each in its own box */
    uint32_t node_ranks; /* how many, this one included; at least 1 */
    const char *job;     /* the scheduler's id for the job, or NULL */
};

struct rank rank_from_environment(void);

/* Returns `pattern` with %h, %r, %j and %% replaced. Outside a scheduler the rank is 0 and the job is our
 * pid. */
char *rank_expand(const struct rank *rank, const char *pattern);
