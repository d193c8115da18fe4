/* What the broker needs in order to read the job's memory: the same capabilities, and an open /proc/PID/mem.
 *
 * Where Yama's ptrace_scope is 1, as on Ubuntu and in the containers that it hosts, only an ancestor may open
 * that file, and the broker is not one. There a thread of the supervisor, the opener, opens it and passes the
 * descriptor to the broker. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* These act on the calling thread alone. Bit N of a set stands for capability N. */

#define MAY_TRACE_ANY ((uint64_t)1 << CAP_SYS_PTRACE)

/* Gives up all other capabilities, and puts the rest into effect. */
bool thread_keep_capabilities(uint64_t wanted);
/* What an ordinary program would hold if this thread executed it. */
uint64_t thread_capabilities_after_exec(void);

/* In the supervisor: starts the opener if Yama requires one, and otherwise leaves `channel` alone. The opener
 * acts as the job's user, and ends when `channel` is closed. */
bool opener_start(uid_t uid, gid_t gid, int *channel, struct error *err);

/* In the broker: /proc/PID/mem, or -1. It opens the file itself when `channel` is -1. */
int open_job_memory(int channel, pid_t pid);
