#include "monitor/shared.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"
#include "monitor/watchdog.h"
#include "proc/shm_files.h"
#include "verdict/gather.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

enum { START_DELAY_MS = 25, JOIN_PATIENCE_MS = 200 };

bool watcher_enter(struct watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    if (!watcher->dismissed)
        return true;
    pthread_mutex_unlock(&watcher->lock);
    return false;
}

void watcher_leave(struct watcher *watcher)
{
    pthread_mutex_unlock(&watcher->lock);
}

int64_t watcher_age_ms(const struct watcher *watcher)
{
    return now_ms() - watcher->started_at;
}

/* The watchdog's reasons overrule one that the loop has not yet taken, since they cannot wait. */
void watcher_ask_end(struct watcher *watcher, enum end_reason reason)
{
    enum end_reason none = END_NOT_BY_TRAINBOX;
    if (reason == END_MEMORY || reason == END_PIDS)
        watcher->end_request = reason;
    else
        atomic_compare_exchange_strong(&watcher->end_request, &none, reason);
    watcher->hushed = true;
    eventfd_write(watcher->doorbell, 1);
}

void watcher_ask_checkpoint(struct watcher *watcher)
{
    watcher->checkpoint_request = true;
    eventfd_write(watcher->doorbell, 1);
}

int watcher_fd(const struct watcher *watcher)
{
    return watcher->doorbell;
}

struct watcher_requests watcher_take_requests(struct watcher *watcher)
{
    eventfd_t ignored = 0;
    eventfd_read(watcher->doorbell, &ignored);
    return (struct watcher_requests){atomic_exchange(&watcher->end_request, END_NOT_BY_TRAINBOX),
                                     atomic_exchange(&watcher->checkpoint_request, false)};
}

void watcher_hush(struct watcher *watcher)
{
    watcher->hushed = true;
}

uint64_t watcher_brokered(const struct watcher *watcher)
{
    const struct broker *broker = watcher->borrowed.box->broker;
    return broker ? broker_named_bytes(broker) : 0;
}

void watcher_read_counters(const struct watcher *watcher, struct counters *counters)
{
    limits_usage(watcher->borrowed.box->limits, &counters->own);
    enclosing_usage(&counters->enclosing);
    counters->host = meminfo_read();
}

static bool open_eventfd(int *fd)
{
    if (*fd < 0)
        *fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *fd >= 0;
}

/* The thread inherits the supervisor's mask, which blocks every signal. */
static bool start_thread(struct watcher *watcher, struct watcher_thread *thread, void *(*run)(void *))
{
    if (!thread->started && open_eventfd(&watcher->dismissal) && open_eventfd(&watcher->doorbell))
        thread->started = thread_start(run, watcher, &thread->id);
    return thread->started;
}

static struct shm_folder open_shm_folder(const struct watch_request *request)
{
    struct shm_folder folder = {
        .fd = fcntl(request->box->shm, F_DUPFD_CLOEXEC, 0),
        .is_private = request->box->plan.shm.mechanism == SHM_TMPFS,
        /* One rank's files cannot be told from another's, so none is taken for ours. */
        .job_uid = request->shares_node ? (uid_t)-1 : request->job_uid};
    clock_gettime(CLOCK_REALTIME_COARSE, &folder.since);
    return folder;
}

static uint64_t watchdog_memory_limit(const struct watch_request *request)
{
    const enum limit_mechanism mechanism = request->box->plan.limits[LIMIT_MEMORY];
    if (mechanism != BY_WATCHDOG)
        return mechanism == BY_CGROUP ? 0 : MEASURE_ONLY;
    const struct meminfo host = meminfo_read();
    return MIN(memory_allowance(request->settings, &host), MEASURE_ONLY);
}

struct watcher *watcher_create(const struct watch_request *request)
{
    const struct plan *plan = &request->box->plan;
    const struct shm_folder folder = open_shm_folder(request);
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->settings = *request->settings;
    watcher->settings.heartbeat = request->settings->heartbeat ? xstrdup(request->settings->heartbeat) : NULL;
    watcher->init = request->box->init;
    watcher->main = request->box->job;
    watcher->started_at = now_ms();
    watcher->memory_limit = watchdog_memory_limit(request);
    watcher->pids_limit = plan->limits[LIMIT_PIDS] == BY_WATCHDOG ? request->settings->pids_limit : 0;
    watcher->dismissal = watcher->doorbell = -1;
    pthread_mutex_init(&watcher->lock, NULL);
    watcher->borrowed = *request;
    watcher->observer.settings = &watcher->settings;
    watcher->observer.owns_container = request->owns_container;
    watcher->observer.evidence.shm.is_private = folder.is_private;
    watcher->observer.evidence.shm.brokered = plan->shm.mechanism == SHM_BROKER;
    watcher->shm = shm_watch_create(folder, folder.is_private && plan->shm.huge_pages);
    watcher->meter = meter_create(&folder);
    return watcher;
}

bool watcher_enforce(struct watcher *watcher, struct error *err)
{
    const enum limit_mechanism *limits = watcher->borrowed.box->plan.limits;
    return (limits[LIMIT_MEMORY] != BY_WATCHDOG && limits[LIMIT_PIDS] != BY_WATCHDOG) ||
           start_thread(watcher, &watcher->watchdog, watchdog_run) ||
           fail_errno(err, "cannot start the watchdog that is to enforce the job's limits");
}

/* A low limit on open files can be reached, and the job be gone, within the usual delay. */
int64_t watcher_delay_ms(const struct settings *settings)
{
    return settings->ulimits[RLIMIT_NOFILE].name ? 2 : START_DELAY_MS;
}

bool watcher_start(struct watcher *watcher)
{
    return start_thread(watcher, &watcher->sampler, sampler_run) &&
           (watcher->memory_limit == 0 || start_thread(watcher, &watcher->watchdog, watchdog_run));
}

static bool join(const struct watcher_thread *thread, int64_t deadline)
{
    const struct timespec until = {deadline / SECOND_MS, deadline % SECOND_MS * 1000000};
    return !thread->started || pthread_clockjoin_np(thread->id, NULL, CLOCK_MONOTONIC, &until) == 0;
}

static bool memory_may_have_run_out(const struct watcher *watcher)
{
    struct pollfd event = {limits_event_fd(watcher->borrowed.box->limits), POLLIN | POLLPRI, 0};
    return event.fd >= 0 && poll(&event, 1, 0) > 0;
}

/* The kernel's own peaks include page cache and mapped files, so they only stand in for missing samples. */
static void raise_peaks(const struct watcher *watcher, const struct counters *counters,
                        const struct ending *ending)
{
    struct report *report = watcher->borrowed.report;
    const struct oom_evidence *oom = &watcher->observer.evidence.oom;
    const uint64_t kernel_peak = counters->own.has_memory && counters->own.memory_peak > 0
                                     ? counters->own.memory_peak
                                     : ending->largest_process;
    if (ending->duration_ms < SECOND_MS || oom->kills > 0)
        report->peak.memory = MAX(report->peak.memory, kernel_peak);
    if (oom->shortage.seen)
        report->peak.memory = MAX(report->peak.memory, footprint_total(&oom->before.latest));
    report->peak.shm = MAX(report->peak.shm, watcher->shm.folder.is_private ? watcher->shm.used : 0);
    report->peak.pids =
        MAX(report->peak.pids, counters->own.forks_refused > 0 ? counters->own.pids_limit : 1);
}

static void take_last_look(struct watcher *watcher, const struct ending *ending)
{
    struct evidence *evidence = &watcher->observer.evidence;
    evidence->leftovers = leftovers_find(&watcher->shm.folder, watcher->shm.used_at_start);
    if (ending->wait_status == 0 && !watcher->sampler.started && !watcher->settings.report &&
        !memory_may_have_run_out(watcher))
        return;
    struct counters counters;
    watcher_read_counters(watcher, &counters);
    observer_take_ending(&watcher->observer, &counters, ending);
    shm_watch_last_look(&watcher->shm, ending->duration_ms, &evidence->shm);
    raise_peaks(watcher, &counters, ending);
}

static void watcher_free(struct watcher *watcher)
{
    observer_free(&watcher->observer);
    shm_watch_free(&watcher->shm);
    close_descriptor(&watcher->dismissal);
    close_descriptor(&watcher->doorbell);
    free(watcher->settings.heartbeat);
    free(watcher);
}

void watcher_finish(struct watcher *watcher, const struct ending *ending, struct evidence *evidence)
{
    pthread_mutex_lock(&watcher->lock);
    watcher->dismissed = true;
    watcher->hushed = true;
    pthread_mutex_unlock(&watcher->lock);
    if (watcher->dismissal >= 0)
        eventfd_write(watcher->dismissal, 1);
    take_last_look(watcher, ending);
    *evidence = watcher->observer.evidence;
    watcher->observer.evidence.stall.tree = (struct tree_description){0};

    const int64_t deadline = now_ms() + JOIN_PATIENCE_MS;
    const bool sampler_gone = join(&watcher->sampler, deadline);
    if (join(&watcher->watchdog, deadline) && sampler_gone)
        watcher_free(watcher);
}
