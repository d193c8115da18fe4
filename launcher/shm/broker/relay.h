/* Opening the memory of the job's processes.
 *
 * Where Yama's ptrace_scope is 1, as on Ubuntu and in the containers it hosts, only an ancestor may do that,
 * and the broker is none. There a thread of the supervisor, the relay, opens it for the broker. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

bool relay_is_needed(void);
/* In the supervisor. The relay acts as the job's user. It owns `channel`, and ends when the other end closes.
 */
bool relay_start(int channel, uid_t uid, gid_t gid, struct error *err);

/* In the broker: /proc/PID/mem, or -1. It opens the file itself when `channel` is -1. */
int relay_open_memory(int channel, pid_t pid);
