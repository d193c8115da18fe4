/* What a trainer or a worker is doing, judged by its Python stack. */
#pragma once

#include "proc/python/stacks.h"

/* Known calls nest, as a transform's forward() does in a DataLoader's fetch(). Then the later of these wins.
 */
enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_OTHER,
    ACTIVITY_IDLE, /* a worker with nothing to do */
    ACTIVITY_COMPUTING,
    ACTIVITY_BACKWARD,
    ACTIVITY_PEERS,
    ACTIVITY_SAVING,
    ACTIVITY_LOADING,
    ACTIVITY_LOADING_BLOCKED, /* on a disk, the network or a sleep */
    ACTIVITY_SHARING,         /* a worker copies a large batch into shared memory */
    ACTIVITY_AWAITING_WORKERS,
    ACTIVITY_AWAITING_TF_DATA,
    ACTIVITY_STARTING_WORKERS, /* or ending them */
    ACTIVITY_IMPORTING,
    ACTIVITY_COUNT,
};

/* The parts that a trainer's time is split into. */
enum part { PART_DATA, PART_PEERS, PART_CHECKPOINT, PART_COMPUTE, PART_OTHER, PART_COUNT };

/* Scripts read these words, in JSON. */
const char *part_name(enum part part);
enum part part_of(enum activity activity);

/* The stack of a process that was forked goes on into its parent's calls. This is the stack without them. It
 * shares the frames of `stack`. */
struct python_stack own_frames(const struct python_stack *stack);

/* By the table of known calls alone. */
enum activity activity_in(const struct python_stack *stack);

/* What a stack cannot tell. */
struct situation {
    bool is_worker;
    bool is_running; /* on a CPU, or queuing for one */
    bool has_peers, has_gpu;
    bool shares_much; /* it has had at least a huge page's worth of shared memory mapped */
};

/* Never ACTIVITY_UNKNOWN or ACTIVITY_BACKWARD. */
enum activity activity_settle(enum activity known, struct situation situation);
