/* Seccomp user notification: the filter that hands a few of the job's system calls to the broker, and the
 * ways in which the broker answers them. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Tests whether this kernel gives us a listener that can inject descriptors. As a side effect the calling
 * process keeps a filter that allows everything, and perhaps no_new_privs. */
bool listener_probe(struct error *err);

/* From here on the chosen calls wait for whoever holds `listener`, and fail once nobody does. */
bool listener_create(int *listener, struct error *err);

/* A thread of the job that is blocked in a notified call. */

struct caller {
    int listener;
    int memory;        /* its /proc/PID/mem, or -1 */
    int memory_errnum; /* why that could not be opened */
    struct seccomp_notif call;
};

struct caller_path {
    char text[PATH_MAX + 48];
};

bool caller_read_path(const struct caller *caller, uint64_t address, char path[static PATH_MAX]);
/* How the broker reaches what the caller means by `path` from its descriptor `dir`, which may be AT_FDCWD. */
struct caller_path caller_path(const struct caller *caller, int dir, const char *path);

/* Call this after reading the caller's memory and before acting on it. Returns false if the caller has
 * changed user, or is no longer waiting. In the second case its pid may have been reused, and what we read
 * may be another process's. `umask` may be NULL. */
bool caller_confirm(const struct caller *caller, mode_t *umask);

/* Lets the kernel make the call as if there were no broker. */
void caller_continue(const struct caller *caller);
/* Ends the call with this errno, or with success for 0. False if the caller no longer waits. */
bool caller_answer(const struct caller *caller, int errnum);
/* Ends the call with a copy of `fd`. False if the caller did not get it, in which case it needs no answer. */
bool caller_return_fd(const struct caller *caller, int fd, bool close_on_exec);
