/* The GPUs once an attempt's job is gone. */
#pragma once

#include "run/event_loop.h"

/* Takes a last survey, for the verdict: it shows a fault, a neighbour, or memory that has not come back. This
 * takes two seconds at most, and nothing if the driver has been slow. */
void gpus_look_after(const struct run *run, const struct ending *ending, const struct gpu_filter *filter,
                     struct evidence *evidence);

/* Before a restart: waits a bounded time for memory that has not come back. It returns like back_off(). */
bool gpus_await_memory(const struct run *run, const struct gpu_filter *filter, struct gpu_evidence *gpus,
                       int *signal);
