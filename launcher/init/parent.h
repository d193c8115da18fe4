/* trainbox-parent, which stands between init and the job where init is PID 1.
 *
 * Programs take a parent of 1 to mean that whoever started them has died: a Jupyter kernel exits at once.
 * This process exists to be a parent with another pid. It never reaps the main process. It exits instead, so
 * init adopts the zombie and gets its real status. If it is killed, init adopts the running job. */
#pragma once

#include <sys/types.h>

/* Only a parent hears that its child has stopped, so it tells the supervisor of that, over `channel`. */
__attribute__((noreturn)) void parent_run(pid_t job, int channel);
