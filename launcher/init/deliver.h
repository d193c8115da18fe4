/* Finding who must get a stop signal when a shell stands in front of the trainer. */
#pragma once

#include "proc/roles.h"

struct recipients {
    struct processes signalled;
    struct processes left_to_trap; /* left to their shell's trap, which is there to pass the signal on */
};

/* Sends `job->signal` to `process`, which must have been seen just now. If that is a shell, its commands get
 * it too, and the shell itself so that a script does not go on to its next command. Appends to `recipients`.
 * `job` may start empty: it is read only if a process turns out to read a pipe. */
void deliver(const struct process *process, struct members *job, struct recipients *recipients);

/* Whether the process is a helper like the `tee` in `train | tee log`, which the signal would only kill while
 * the trainer still writes. Such a process ends by itself once its writer has. */
bool only_reads_job_output(const struct process *process, struct members *job);

/* Guesses whether a script started `child` with `&`. Only then can the script's trap pass a signal on: a
 * shell runs a trap at once while it is in `wait`, but puts it off while a command runs in the foreground. */
bool runs_in_background(const struct process *shell, const struct process *child);
