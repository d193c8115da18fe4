/* The last step of every ending: SIGKILL for the whole tree. */
#pragma once

#include "proc/process.h"

/* Reaps the children that have ended, and returns whether any child is left. */
typedef bool reap_fn(void *context);

struct kill_scope {
    bool whole_namespace;           /* the caller is init, in a PID namespace that trainbox made */
    const struct processes *spared; /* children that are not the job's, or NULL */
    reap_fn *reap;
    void *context;
};

/* Kills and reaps the descendants of the caller, which must be a subreaper. The wait is bounded, because a
 * process in state D may never die: what is still there then is left in `survivors`. */
void kill_descendants(const struct kill_scope *scope, struct processes *survivors);
