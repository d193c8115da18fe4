/* Saving the report at the end of a run. */
#pragma once

#include "report/report.h"
#include "report/target.h"

/* With `shared`, other ranks may write to the same target: see shared_file.h.
 * A failure is only warned about. The wait for a disk or a reader is bounded, but may last many seconds, and
 * it takes a child process: call this while no job runs, and while nobody else reaps children. */
void report_write(const struct report_target *target, const struct report *report, bool shared);

/* In a Kubernetes pod, adds the verdict to what `kubectl describe pod` shows. Elsewhere it does nothing. */
void report_to_termination_log(const struct report *report);
