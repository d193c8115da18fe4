/* Finding who must get a signal when a shell stands in front of the trainer. */
#pragma once

#include "proc/process.h"

enum delivery {
    DELIVER_STOP,       /* shells get it too, so that a script does not go on to its next command */
    DELIVER_CHECKPOINT, /* shells and their commands get it only if they handle it */
};

struct recipients {
    struct processes signalled;
    struct processes left_to_trap; /* left to their shell's trap, which is there to pass the signal on */
};

/* Signals `process`, which must have been seen just now, and, if it is a shell, its children in turn. Appends
 * to `recipients`. */
void deliver(const struct process *process, int signal, enum delivery delivery,
             struct recipients *recipients);
void recipients_free(struct recipients *recipients);

/* Whether the process looks like the `tee` in `train | tee log`: it reads a pipe that was made inside the
 * job, and the signal would only kill it. Such a process ends by itself once its writer has. */
bool only_reads_job_output(const struct process *process, int signal);
