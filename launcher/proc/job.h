/* Listing the job's processes, given the pid of its box's init. trainbox's own processes are left out. */
#pragma once

#include "proc/process.h"

/* The name of the process that may stand between init and the job: see init/parent.h. */
#define JOB_PARENT_NAME "trainbox-parent"

/* Appends all of them, breadth-first. Those with no parent in the job come first, with `init` as parent. */
void job_processes(pid_t init, struct processes *list);
/* Appends only those: the main process, and the orphans that init has adopted. */
void job_topmost(pid_t init, struct processes *list);
