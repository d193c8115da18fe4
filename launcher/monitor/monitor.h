/* Monitoring one attempt. It takes threads of the supervisor, because under Yama only an ancestor may read
 * the job. Each thread has a file:
 *
 *   sampler.c     takes samples, and warns of memory that runs out
 *   watchdog.c    measures memory exactly, and enforces the limits where no cgroup does
 *   stalls.c      watches for progress
 *   profiler.c    samples Python stacks to find where the time goes, and serves `trainbox top`
 *   shortages.c   watches disks, and counts mappings
 *   gpus.c        surveys the GPUs
 *   checkpoint.c  delivers the checkpoint signal
 *
 * The threads may block, on a wedged process or on stderr. So the event loop never waits for them, and they
 * never end the job: they send the loop a request. */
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
    int64_t timeout_at;    /* or NEVER */
    const struct gpu_filter *gpu_filter;
    uid_t job_uid;
    const struct rank *rank;
    const struct python_hook *hook;
    bool owns_container;
};

struct monitor;

/* Just before the job is released. It starts no thread. */
struct monitor *monitor_create(const struct monitor_config *request);
/* Before the job is released: starts the watchdog, if the box relies on it. */
bool monitor_enforce(struct monitor *monitor, struct error *err);

/* How long after the job's start to call monitor_start(). A job that ends sooner costs no thread. */
int64_t monitor_delay_ms(const struct settings *settings);
/* Starts the threads. It may be called again after a failure. */
bool monitor_start(struct monitor *monitor);

/* Has --checkpoint-signal delivered. `may_guess` allows sending it where the kernel hides who handles it,
 * which is too risky for a mere forecast. If this fails for lack of a thread, monitor_start() tries again. */
bool monitor_checkpoint(struct monitor *monitor, bool may_guess);

/* Takes over the connection of a `trainbox top` and sets `*socket` to -1, unless there are too many. */
void monitor_add_viewer(struct monitor *monitor, int *socket, bool wants_stacks);

struct monitor_requests {
    enum end_reason end;
    bool checkpoint;
};

/* Readable when there are requests; -1 until a thread runs. */
int monitor_fd(const struct monitor *monitor);
struct monitor_requests monitor_take_requests(struct monitor *monitor);

/* outlook.c: how the job fares, for the record of a run that is not over. */

struct outlook {
    struct ceiling memory; /* the container's or the machine's; its size is 0 before the first sample */
    bool stalled;
};

struct outlook monitor_outlook(struct monitor *monitor);
/* Like fork(). The child's copy of the report is whole, and `stall` explains a stall if there is one. */
pid_t monitor_fork(struct monitor *monitor, struct explanation *stall);

/* Turns warnings off, for a job that is ending. Its limits are still enforced. */
void monitor_silence(struct monitor *monitor);

/* Once the job is gone: reads the counters one last time, fills in `evidence` and lets go of the monitor. A
 * thread that is stuck is abandoned, and does nothing more. The caller frees `evidence->stall.dump` and
 * `evidence->gpus`. */
void monitor_finish(struct monitor *monitor, const struct ending *ending, struct evidence *evidence);
