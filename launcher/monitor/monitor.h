/* Watching one attempt, in threads of the supervisor: under Yama only an ancestor may read the job.
 *
 * The threads may block, on a wedged process or on stderr. They only ask the supervisor's loop to act, and
 * nothing here makes that loop wait for them. */
#pragma once

#include "box/box.h"
#include "control/control.h"
#include "report/report.h"
#include "verdict/evidence.h"

/* All of it is borrowed until monitor_finish(). */
struct monitor_config {
    const struct settings *settings;
    const struct box *box;
    struct control *control;
    struct report *report; /* gets the samples; nobody else may touch it meanwhile */
    int64_t timeline_ms;   /* where on its timeline this attempt begins */
    uid_t job_uid;
    bool shares_node; /* with other ranks */
    bool owns_container;
};

struct monitor;

/* Just before the job is released. It starts no thread. */
struct monitor *monitor_create(const struct monitor_config *request);
/* Before the job is released: starts the watchdog, if the box relies on it. */
bool monitor_enforce(struct monitor *monitor, struct error *err);

/* A job that ends sooner than this costs no thread. */
int64_t monitor_delay_ms(const struct settings *settings);
/* It may be called again after a failure. */
bool monitor_start(struct monitor *monitor);

struct monitor_requests {
    enum end_reason end;
    bool checkpoint;
};

/* Readable when there are requests; -1 until a thread runs. */
int monitor_fd(const struct monitor *monitor);
struct monitor_requests monitor_take_requests(struct monitor *monitor);

/* The job is on its way out: no more warnings. Its limits still hold. */
void monitor_silence(struct monitor *monitor);

/* Once the job is gone: takes a last look and frees the monitor. A thread that is stuck is left behind, and
 * does nothing more. The caller frees `evidence->stall.dump`. */
void monitor_finish(struct monitor *monitor, const struct ending *ending, struct evidence *evidence);
