/* --log and --detach. The log becomes the supervisor's own stdout and stderr, which the job inherits, so
 * nothing is proxied. Until the job has started, the caller still hears of whatever goes wrong. */
#pragma once

#include "report/report.h"

/* Each is -1 where it is not used, and once the job has started. */
struct output {
    int callers_stderr;
    int waiting_caller; /* a socket between the supervisor and the process that `trainbox run -d` began as */
};

/* For --detach. Like fork(), it returns twice. `*supervisor` is 0 in the supervisor-to-be, which has a
 * session of its own, and that one's pid in the caller. */
bool output_detach(struct output *output, pid_t *supervisor, struct error *err);
/* In the caller: waits until the job has started, prints its name and returns 0. Otherwise returns the status
 * that the supervisor ended with. */
int output_await_start(struct output *output, pid_t supervisor);

/* `path` is --log, expanded, or NULL. Sets `log` and `log_start` in the report. */
bool output_redirect(struct output *output, const struct settings *settings, const char *path,
                     struct report *report, struct error *err);
/* A warning for the log and the caller alike. */
void output_warn(const struct output *output, const char *line);

static inline bool output_awaits_start(const struct output *output)
{
    return output->callers_stderr >= 0;
}

void output_job_started(struct output *output, const char *name);
/* Logs the error, and gives stderr back to the caller, who is told next. */
void output_job_refused(struct output *output, const struct error *err);
