/* A child of the supervisor that sits in the job's process group, because only its members hear what the
 * terminal says to it. Ctrl-C and Ctrl-\ go on to trainbox's own group, where a script must see them too; the
 * stop signals go to the supervisor alone. It exists only where there is a terminal.
 *
 * Init cannot do this: a PID namespace never ends while its init belongs to a group that was made inside it.
 */
#pragma once

#include <sys/types.h>

/* With all signals blocked. Returns 0 on failure, which costs only the above. */
pid_t eavesdropper_start(pid_t job_group);

/* Returns once it has passed on all that it heard, and is gone. It may be 0, or gone already. */
void eavesdropper_dismiss(pid_t eavesdropper);
