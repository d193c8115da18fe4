/* Saving the report of a run. Nothing here may hold up its end for long, or change its exit status. */
#pragma once

#include "report/report.h"
#include "report/target.h"

/* Before the job starts: expands %h, %r and %j in `pattern`, and finds that target. Without --report,
 * `pattern` is NULL, and so is the target. */
bool report_target_open(const char *pattern, const struct rank *rank, struct report_target **target,
                        struct error *err);

/* A failure is only warned about. The wait for a disk or a reader is bounded, but may last many seconds, and
 * it takes a child process: call this while no job runs, and while nobody else reaps children. */
void report_write(const struct report_target *target, const struct report *report);

/* In a Kubernetes pod, adds the verdict to what `kubectl describe pod` shows. Elsewhere it does nothing. */
void report_to_termination_log(const struct report *report);
