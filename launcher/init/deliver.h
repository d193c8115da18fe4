/* Getting a signal to the trainer when a shell stands in front of it. */
#pragma once

#include "base/proc.h"

enum delivery {
    DELIVER_STOP,       /* shells get it too, so that a script does not go on to its next command */
    DELIVER_CHECKPOINT, /* shells get it only if they trap it */
};

/* Signals `process` and, if it is a shell, its children in turn. Appends those signalled to `reached`. */
void deliver(const struct process *process, int signal, enum delivery delivery, struct processes *reached);

/* Whether the process looks like the `tee` in `train | tee log`: it reads a pipe that was made inside the
 * job, and the signal would only kill it. Such a process ends by itself once its writer has. */
bool only_reads_job_output(const struct process *process, int signal);

bool process_catches(const struct process *process, int signal);
