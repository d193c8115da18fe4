/* Making the job, and not trainbox, the kernel's first choice when a limit around both runs out.
 *
 * The kernel kills the largest process, counting each point of oom_score_adj as a thousandth of the limit. A
 * job of small processes that fills /dev/shm is smaller than trainbox, which would die with no verdict. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Raises the job's oom_score_adj, before its exec, by the fewest points that outweigh trainbox under a limit
 * of that many bytes. A failure puts only the verdict at risk, so the job still runs. */
void oom_order_raise(pid_t job, uint64_t limit);
