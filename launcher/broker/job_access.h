/* Opening the memory of the job's processes.
 *
 * Where Yama's ptrace_scope is 1, as on Ubuntu and in the containers it hosts, only an ancestor may do that,
 * and the broker is none. There a thread of the supervisor, the opener, opens it for the broker. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* The capabilities that one thread holds. A set of them has bit N for number N. */

#define MAY_TRACE_ANY ((uint64_t)1 << CAP_SYS_PTRACE)

/* Gives up all other capabilities, and puts the rest into effect. */
bool thread_keep_capabilities(uint64_t wanted);
/* What an ordinary program would hold if this thread executed it. */
uint64_t thread_capabilities_after_exec(void);

/* In the supervisor. Leaves `channel` alone where no opener is needed. The opener acts as the job's user, and
 * ends when `channel` is closed. */
bool opener_start(uid_t uid, gid_t gid, int *channel, struct error *err);

/* In the broker: /proc/PID/mem, or -1. It opens the file itself when `channel` is -1. */
int open_job_memory(int channel, pid_t pid);
