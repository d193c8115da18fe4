/* Running a command in a live box, for `trainbox exec`.
 *
 *   trainbox exec     forwards signals and shares the terminal, as the supervisor does for a job
 *   └─ its init       outside the box: reaps the command, and kills what is left when the box ends
 *      └─ go-between  joins the box, forks the command and exits, so that this init adopts it
 *
 * A PID namespace cannot end until each of its processes is reaped. The command's parent is therefore an
 * init, which Ctrl-Z does not stop, so a suspended `exec` never holds up the box. */
#pragma once

#include "box/entry.h"
#include "run/supervisor.h"

/* Fails if the command never started. */
bool guest_run(const struct entry *entry, char *const *command, struct run_result *result, struct error *err);
