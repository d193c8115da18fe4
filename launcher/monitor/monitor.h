/* Watching one attempt, in threads of the supervisor: under Yama only an ancestor may read the job.
 *
 * The threads may block, on a wedged process or on stderr. They only ask the supervisor's loop to act, and
 * nothing here makes that loop wait for them. */
#pragma once

#include "box/box.h"
#include "control/control.h"
#include "report/report.h"
#include "verdict/evidence.h"

/* All of it is borrowed until watcher_finish(). */
struct watch_request {
    const struct settings *settings;
    const struct box *box;
    struct registry *registry;
    struct report *report; /* gets the samples; nobody else may touch it meanwhile */
    int64_t timeline_ms;   /* where on its timeline this attempt begins */
    uid_t job_uid;
    bool shares_node; /* with other ranks */
    bool owns_container;
};

struct watcher;

/* Just before the job is released. It starts no thread. */
struct watcher *watcher_create(const struct watch_request *request);
/* Before the job is released: starts the watchdog, if the box relies on it. */
bool watcher_enforce(struct watcher *watcher, struct error *err);

/* A job that ends sooner than this costs no thread. */
int64_t watcher_delay_ms(const struct settings *settings);
/* It may be called again after a failure. */
bool watcher_start(struct watcher *watcher);

struct watcher_requests {
    enum end_reason end;
    bool checkpoint;
};

/* Readable when there are requests; -1 until a thread runs. */
int watcher_fd(const struct watcher *watcher);
struct watcher_requests watcher_take_requests(struct watcher *watcher);

/* The job is on its way out: no more warnings. Its limits still hold. */
void watcher_hush(struct watcher *watcher);

/* Once the job is gone: takes a last look and frees the watcher. A thread that is stuck is left behind, and
 * does nothing more. The caller frees `evidence->stall.tree`. */
void watcher_finish(struct watcher *watcher, const struct ending *ending, struct evidence *evidence);
