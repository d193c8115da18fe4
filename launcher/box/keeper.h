/* trainbox-pid1, the keeper: under --restart it is PID 1 of a PID namespace that all attempts share.
 *
 * filelock and Mercurial write the PID namespace into a lock, and break a dead owner's lock only from that
 * same namespace. A namespace ends with its PID 1, so that cannot be one attempt's init. Each init joins the
 * keeper's namespace instead, and is a subreaper there. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct keeper {
    pid_t pid;   /* 0 if there is none */
    int channel; /* the keeper exits when this closes */
};

/* Forgets a keeper that has died, as it does when box_kill() has to end an attempt. */
bool keeper_is_alive(struct keeper *keeper);

/* Like fork(), but the child is in the keeper's PID namespace, and with `user_namespace` in that too. */
pid_t keeper_fork_into(const struct keeper *keeper, bool user_namespace);

void keeper_stop(struct keeper *keeper);
