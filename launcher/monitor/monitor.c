#include "monitor/shared.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum { START_DELAY_MS = 25, JOIN_TIMEOUT_MS = 200 };

bool monitor_lock(struct monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    if (!monitor->stopped)
        return true;
    pthread_mutex_unlock(&monitor->lock);
    return false;
}

void monitor_unlock(struct monitor *monitor)
{
    pthread_mutex_unlock(&monitor->lock);
}

int64_t monitor_age_ms(const struct monitor *monitor)
{
    return now_ms() - monitor->started_at;
}

bool monitor_sleep(const struct monitor *monitor, int64_t deadline)
{
    return poll(&(struct pollfd){monitor->stop_event, POLLIN, 0}, 1, ms_until(deadline)) <= 0;
}

/* A limit that the watchdog found exceeded replaces any request that the event loop has not yet taken,
 * because the job must be killed at once. */
void monitor_ask_end(struct monitor *monitor, enum end_reason reason)
{
    enum end_reason none = END_NOT_BY_TRAINBOX;
    if (reason == END_MEMORY || reason == END_PIDS)
        monitor->end_request = reason;
    else
        atomic_compare_exchange_strong(&monitor->end_request, &none, reason);
    monitor->silenced = true;
    eventfd_write(monitor->request_event, 1);
}

void monitor_ask_checkpoint(struct monitor *monitor)
{
    monitor->checkpoint_request = true;
    eventfd_write(monitor->request_event, 1);
}

int monitor_fd(const struct monitor *monitor)
{
    return monitor->request_event;
}

struct monitor_requests monitor_take_requests(struct monitor *monitor)
{
    eventfd_t ignored = 0;
    eventfd_read(monitor->request_event, &ignored);
    return (struct monitor_requests){atomic_exchange(&monitor->end_request, END_NOT_BY_TRAINBOX),
                                     atomic_exchange(&monitor->checkpoint_request, false)};
}

void monitor_silence(struct monitor *monitor)
{
    monitor->silenced = true;
}

uint64_t monitor_brokered(const struct monitor *monitor)
{
    const struct broker *broker = monitor->borrowed.box->broker;
    return broker ? broker_named_bytes(broker) : 0;
}

int monitor_hook_pipe(const struct monitor *monitor)
{
    return monitor->borrowed.hook->folder ? monitor->borrowed.hook->pipe : -1;
}

void monitor_read_counters(const struct monitor *monitor, struct counters *counters)
{
    limits_usage(monitor->borrowed.box->limits, &counters->own);
    enclosing_usage(&counters->enclosing);
    counters->host = meminfo_read();
}

static bool open_eventfd(int *fd)
{
    if (*fd < 0)
        *fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *fd >= 0;
}

/* A thread that is stuck keeps the monitor alive, so the last one to let go frees it. */
static void drop_reference(void *context)
{
    struct monitor *monitor = context;
    if (--monitor->references > 0)
        return;
    gatherer_free(&monitor->gatherer);
    shm_tracker_free(&monitor->shm);
    error_watch_free(&monitor->errors);
    tally_free(&monitor->tally);
    while (monitor->new_viewer_count > 0)
        viewer_close(&monitor->new_viewers[--monitor->new_viewer_count]);
    close_descriptor(&monitor->viewer_event);
    close_descriptor(&monitor->stop_event);
    close_descriptor(&monitor->request_event);
    close_descriptor(&monitor->checkpoint_event);
    close_descriptor(&monitor->kernel_log);
    free(monitor->settings.heartbeat);
    free(monitor);
}

/* Does nothing if it runs already. The thread inherits the supervisor's mask, which blocks every signal. */
static bool start_thread(struct monitor *monitor, enum monitor_thread which)
{
    static struct async_kind kinds[THREAD_COUNT] = {
        [SAMPLER] = {.run = sampler_run, .release = drop_reference},
        [WATCHDOG] = {.run = watchdog_run, .release = drop_reference},
        [STALL_WATCH] = {.run = stalls_run, .release = drop_reference},
        [PROFILER] = {.run = profiler_run, .release = drop_reference},
        [SHORTAGE_WATCH] = {.run = shortages_run, .release = drop_reference},
        [GPU_WATCH] = {.run = gpus_run, .release = drop_reference},
        [CHECKPOINTER] = {.run = checkpoint_run, .release = drop_reference},
    };
    struct async **thread = &monitor->threads[which];
    if (!*thread && open_eventfd(&monitor->stop_event) && open_eventfd(&monitor->request_event) &&
        (*thread = async_start(&kinds[which], monitor)))
        monitor->references++;
    return *thread != NULL;
}

static struct shm_folder open_shm_folder(const struct monitor_config *request)
{
    struct shm_folder folder = {
        .fd = fcntl(request->box->shm, F_DUPFD_CLOEXEC, 0),
        .is_private = request->box->plan.shm.mechanism == SHM_TMPFS,
        /* Ranks that share /dev/shm have the same uid, so no file in it can be attributed to this one. */
        .job_uid = request->rank->shares_node ? (uid_t)-1 : request->job_uid};
    clock_gettime(CLOCK_REALTIME_COARSE, &folder.since);
    return folder;
}

static uint64_t watchdog_memory_limit(const struct monitor_config *request)
{
    const enum limit_mechanism mechanism = request->box->plan.limits[LIMIT_MEMORY];
    if (mechanism != BY_WATCHDOG)
        return mechanism == BY_CGROUP ? 0 : MEASURE_ONLY;
    const struct meminfo host = meminfo_read();
    return MIN(memory_allowance(request->settings, &host), MEASURE_ONLY);
}

static void prepare_disks(const struct monitor_config *request, struct disks *disks)
{
    char *folder = disks->working_folder;
    disks->viewer = request->box->job;
    disks->is_root = request->job_uid == 0;
    if (request->settings->workdir || !getcwd(folder, sizeof disks->working_folder))
        snprintf(folder, sizeof disks->working_folder, "%s", request->settings->workdir ?: "/");
}

struct monitor *monitor_create(const struct monitor_config *request)
{
    const struct plan *plan = &request->box->plan;
    const struct shm_folder folder = open_shm_folder(request);
    struct monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->settings = *request->settings;
    monitor->settings.heartbeat = request->settings->heartbeat ? xstrdup(request->settings->heartbeat) : NULL;
    monitor->init = request->box->init;
    monitor->main = request->box->job;
    monitor->started_at = now_ms();
    monitor->timeout_at = request->timeout_at;
    monitor->memory_limit = watchdog_memory_limit(request);
    monitor->pids_limit = plan->limits[LIMIT_PIDS] == BY_WATCHDOG ? request->settings->pids_limit : 0;
    monitor->stop_event = monitor->request_event = monitor->checkpoint_event = monitor->kernel_log = -1;
    monitor->viewer_event = -1;
    monitor->longest_earlier_seconds = request->report->timing.seconds;
    monitor->references = 1;
    pthread_mutex_init(&monitor->lock, NULL);
    monitor->borrowed = *request;
    monitor->gatherer.settings = &monitor->settings;
    monitor->gatherer.owns_container = request->owns_container;
    monitor->gatherer.forks_refused_before = enclosing_forks_refused();
    monitor->gatherer.evidence.shm.is_private = folder.is_private;
    monitor->gatherer.evidence.shm.brokered = plan->shm.mechanism == SHM_BROKER;
    monitor->shm = shm_tracker_create(folder, folder.is_private && plan->shm.huge_pages);
    monitor->meter = meter_create(&folder);
    prepare_disks(request, &monitor->disks);
    error_watch_begin(&monitor->errors);
    return monitor;
}

bool monitor_enforce(struct monitor *monitor, struct error *err)
{
    const enum limit_mechanism *limits = monitor->borrowed.box->plan.limits;
    return (limits[LIMIT_MEMORY] != BY_WATCHDOG && limits[LIMIT_PIDS] != BY_WATCHDOG) ||
           start_thread(monitor, WATCHDOG) ||
           fail_errno(err, "cannot start the watchdog that is to enforce the job's limits");
}

/* With a low --ulimit nofile, the job can run out of descriptors and exit within the usual delay. */
int64_t monitor_delay_ms(const struct settings *settings)
{
    return settings->ulimits[RLIMIT_NOFILE].name ? 2 : START_DELAY_MS;
}

static bool deliver_checkpoint(struct monitor *monitor)
{
    monitor->checkpoint_is_due =
        !(open_eventfd(&monitor->checkpoint_event) && start_thread(monitor, CHECKPOINTER) &&
          eventfd_write(monitor->checkpoint_event, 1) == 0);
    return !monitor->checkpoint_is_due;
}

bool monitor_checkpoint(struct monitor *monitor, bool may_guess)
{
    if (may_guess)
        monitor->checkpoint_may_guess = true;
    return deliver_checkpoint(monitor);
}

void monitor_add_viewer(struct monitor *monitor, int *socket, bool wants_stacks)
{
    if (!open_eventfd(&monitor->viewer_event) || !monitor_lock(monitor))
        return;
    if (monitor->new_viewer_count < MOST_VIEWERS)
        monitor->new_viewers[monitor->new_viewer_count++] =
            (struct viewer){.socket = take_descriptor(socket), .wants_stacks = wants_stacks};
    monitor_unlock(monitor);
    eventfd_write(monitor->viewer_event, 1);
}

bool monitor_start(struct monitor *monitor)
{
    return (!monitor->checkpoint_is_due || deliver_checkpoint(monitor)) && start_thread(monitor, SAMPLER) &&
           (monitor->memory_limit == 0 || start_thread(monitor, WATCHDOG)) &&
           start_thread(monitor, STALL_WATCH) && open_eventfd(&monitor->viewer_event) &&
           start_thread(monitor, PROFILER) && start_thread(monitor, SHORTAGE_WATCH) &&
           (!gpu_devices_exist() || start_thread(monitor, GPU_WATCH));
}

static bool memory_may_have_run_out(const struct monitor *monitor)
{
    struct pollfd event = {limits_event_fd(monitor->borrowed.box->limits), POLLIN | POLLPRI, 0};
    return event.fd >= 0 && poll(&event, 1, 0) > 0;
}

/* The kernel's own peaks include page cache and mapped files, so they only stand in for missing samples. */
static void raise_peaks(const struct monitor *monitor, const struct counters *counters,
                        const struct ending *ending)
{
    double *peak = monitor->borrowed.report->peak;
    const struct oom_evidence *oom = &monitor->gatherer.evidence.oom;
    const uint64_t kernel_peak = counters->own.has_memory && counters->own.memory_peak > 0
                                     ? counters->own.memory_peak
                                     : ending->largest_process;
    if (ending->duration_ms < SECOND_MS || oom->kills > 0)
        metric_raise(&peak[METRIC_MEMORY], (double)kernel_peak);
    if (oom->shortage.seen)
        metric_raise(&peak[METRIC_MEMORY], (double)footprint_total(&oom->before.latest));
    if (monitor->shm.folder.is_private)
        metric_raise(&peak[METRIC_SHM], (double)monitor->shm.used);
    metric_raise(&peak[METRIC_PIDS], counters->own.forks_refused > 0 ? (double)counters->own.pids_limit : 1);
}

static void print_last_crashes(struct monitor *monitor, const struct ending *ending)
{
    CLEANUP(text_free) struct text crashes = {0};
    error_watch_read_hook(&monitor->errors, monitor_hook_pipe(monitor), ending->duration_ms);
    error_watch_take_crashes(&monitor->errors, &crashes);
    log_lines(LOG_QUIET, text_string(&crashes));
}

static void take_final_sample(struct monitor *monitor, const struct ending *ending)
{
    struct evidence *evidence = &monitor->gatherer.evidence;
    evidence->leftovers = leftovers_find(&monitor->shm.folder, monitor->shm.used_at_start);
    print_last_crashes(monitor, ending);
    if (ending->wait_status != 0 || ending->reason == END_STALL)
        failure_read(monitor, ending);
    /* A job that ended well before the first sample needs no figures, and its launch should cost little. */
    if (ending->wait_status == 0 && !monitor->threads[SAMPLER] && !monitor->settings.report &&
        !memory_may_have_run_out(monitor))
        return;
    struct counters counters;
    monitor_read_counters(monitor, &counters);
    gather_ending(&monitor->gatherer, &counters, ending);
    shm_tracker_last_look(&monitor->shm, ending->duration_ms, &evidence->shm);
    raise_peaks(monitor, &counters, ending);
}

void monitor_finish(struct monitor *monitor, const struct ending *ending, struct evidence *evidence)
{
    pthread_mutex_lock(&monitor->lock);
    monitor->stopped = true;
    monitor->silenced = true;
    pthread_mutex_unlock(&monitor->lock);
    if (monitor->stop_event >= 0)
        eventfd_write(monitor->stop_event, 1);
    take_final_sample(monitor, ending);
    monitor_read_xids(monitor);
    control_publish_gpus(monitor->borrowed.control, NULL);
    monitor_summarise_time(monitor);
    *evidence = monitor->gatherer.evidence;
    monitor->gatherer.evidence.gpus = (struct gpu_evidence){0};
    monitor->gatherer.evidence.stall.dump = (struct dump){0};

    const int64_t deadline = now_ms() + JOIN_TIMEOUT_MS;
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        async_wait(monitor->threads[i], deadline);
        async_abandon(monitor->threads[i]);
    }
    drop_reference(monitor);
}
