/* The thread that samples Python stacks to find where the time goes: slowly for the report, and fast while
 * `trainbox top` looks. */
#include "monitor/shared.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"

#include <poll.h>
#include <sys/eventfd.h>

enum {
    FIRST_REFRESH_MS = 200,
    LONGEST_START_UP_S = 1800,
    VIEWER_PATIENCE_MS = 10000,
    SAMPLES_BETWEEN_FORGETTING = 2048
};

/* Start-up is all that comes before the first training step. A job that calls nothing known has no such step,
 * so samples are always counted. They are thrown away when a later stage is seen, unless they cover more than
 * LONGEST_START_UP_S. */
enum stage { STAGE_UNKNOWN, STAGE_LOADS, STAGE_TRAINS };

struct profiler {
    struct monitor *monitor;
    struct roster roster;
    struct usage cpu; /* at the last refresh */
    struct viewer viewers[MOST_VIEWERS];
    size_t viewer_count;

    enum stage stage;
    int64_t stage_at, refresh_at;
    int64_t sampled_at_us, interval_us;
    int64_t cost_us; /* of a sample, smoothed */
    uint64_t samples;
    unsigned short random[3];
};

static int64_t now_us(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A young job is sampled more often, so that a short run gets a result too. The rate falls gradually, since a
 * few late samples of great weight would make the result less sure than it was. */
int64_t profiler_interval_us(int64_t age_ms, int64_t cost_us, bool is_watched)
{
    if (is_watched)
        return MAX(10000, cost_us * 5);
    return MAX(MIN(MAX(age_ms * 2, 20000), 1000000), cost_us * MIN(MAX(age_ms / 100, 100), 1000));
}

int64_t profiler_refresh_ms(int64_t age_ms, int64_t cost_us, bool is_watched)
{
    if (is_watched)
        return MAX(SECOND_MS / 2, cost_us * 50 / 1000);
    return MAX(MIN(MAX(age_ms / 4, SECOND_MS / 2), MINUTE_MS),
               cost_us * MIN(MAX(age_ms / 40, 100), 2500) / 1000);
}

static bool huge_shm_would_be_new(void)
{
    char modes[128];
    return read_into(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/shmem_enabled", modes, sizeof modes) &&
           !strstr(modes, "[deny]") && !strstr(modes, "[force]");
}

/* With the lock held. */
static struct remedies find_remedies(const struct monitor *monitor, enum privilege privilege)
{
    const struct settings *settings = &monitor->settings;
    const struct plan *plan = &monitor->borrowed.box->plan;
    const bool may_mount = plan->namespaces.mount || privilege == AS_ROOT;
    const bool wants_tmpfs = plan->shm.mechanism == SHM_EXISTING && settings->shm.mode == SHM_AUTO &&
                             settings->thp != THP_OFF && !monitor->borrowed.rank->shares_node;
    return (struct remedies){
        .privilege = privilege,
        .has_own_memory_limit = settings->memory > 0,
        .threads_are_preset = settings->threads.mode == THREADS_FIXED || plan->threads > 0 ||
                              job_variable(settings, "OMP_NUM_THREADS"),
        .threads_auto_helps = settings->threads.mode == THREADS_OFF,
        .huge_shm_size = wants_tmpfs && (may_mount || privilege == AS_USER) && huge_shm_would_be_new()
                             ? MIN(MIN(plan->shm.size, (settings->memory ?: UINT64_MAX) / 2), 16 * GIB)
                             : 0,
        .huge_shm_is_certain = may_mount};
}

/* With the lock held. The tighter quota is the one that throttles. */
static void read_quota(struct profiler *profiler, struct strain *strain)
{
    struct counters counters;
    monitor_read_counters(profiler->monitor, &counters);
    const double own = counters.own.cpu_limit, enclosing = counters.enclosing.cpu_limit;
    strain->quota_is_own = own > 0 && (enclosing == 0 || own <= enclosing);
    const struct usage *cpu = strain->quota_is_own ? &counters.own : &counters.enclosing;
    strain->quota = cpu->cpu_limit;
    if (profiler->cpu.has_cpu) {
        strain->periods = excess(cpu->periods, profiler->cpu.periods);
        strain->throttled_periods = excess(cpu->throttled_periods, profiler->cpu.throttled_periods);
    }
    profiler->cpu = *cpu;
}

static void add_refresh(struct tally *tally, const struct strain *strain, uint64_t workers_ended)
{
    tally->workers_ended += workers_ended;
    if (strain->readings > 0)
        tally_add_strain(tally, strain);
}

void monitor_summarise_time(struct monitor *monitor)
{
    if (monitor->tally.seconds >= monitor->longest_earlier_seconds)
        timing_summarise(&monitor->tally, &monitor->remedies, &monitor->borrowed.report->timing);
}

static void refresh(struct profiler *profiler)
{
    struct monitor *monitor = profiler->monitor;
    const int64_t before_us = thread_cpu_us();
    struct strain strain = {0};
    const uint64_t workers_ended = roster_refresh(&profiler->roster, monitor->init, &strain);
    if (!monitor_lock(monitor))
        return;
    roster_add_gpus(&profiler->roster, &monitor->gatherer.evidence.gpus);
    if (strain.readings > 0) {
        read_quota(profiler, &strain);
        add_refresh(&monitor->tally, &strain, workers_ended);
        monitor_summarise_time(monitor);
    }
    monitor_unlock(monitor);
    for (size_t i = 0; i < profiler->viewer_count; i++)
        add_refresh(&profiler->viewers[i].tally, &strain, workers_ended);
    profiler->refresh_at =
        now_ms() + profiler_refresh_ms(now_ms() - profiler->stage_at, thread_cpu_us() - before_us,
                                       profiler->viewer_count > 0);
}

static enum stage stage_of(const struct roster *roster)
{
    enum stage stage = STAGE_UNKNOWN;
    for (const struct sighting *seen = roster->sightings; seen < roster->sightings + roster->count; seen++) {
        if (seen->trainer != seen || !seen->is_known_call)
            continue;
        if (seen->activity == ACTIVITY_COMPUTING)
            return STAGE_TRAINS;
        if (part_of(seen->activity) == PART_DATA)
            stage = STAGE_LOADS;
    }
    return stage;
}

/* With the lock held. */
static void enter_stage(struct profiler *profiler, enum stage stage)
{
    profiler->stage = stage;
    if (profiler->monitor->tally.seconds > LONGEST_START_UP_S)
        return;
    profiler->stage_at = profiler->refresh_at = now_ms();
    profiler->samples = 0;
    profiler->cost_us = 0;
    tally_free(&profiler->monitor->tally);
    for (size_t i = 0; i < profiler->viewer_count; i++)
        tally_free(&profiler->viewers[i].tally);
}

static void take_sample(struct profiler *profiler, enum roster_state *state)
{
    struct monitor *monitor = profiler->monitor;
    struct roster *roster = &profiler->roster;
    const bool is_due = now_ms() >= profiler->refresh_at;
    if (is_due)
        refresh(profiler);
    const int64_t before_us = thread_cpu_us(), at_us = now_us();
    if (!is_due && *state == ROSTER_CHANGING)
        refresh(profiler);
    if (profiler->samples++ % SAMPLES_BETWEEN_FORGETTING == 0)
        roster_forget_code(roster);
    if ((*state = roster_sample(roster)) == ROSTER_OUTDATED && !is_due) {
        refresh(profiler);
        *state = roster_sample(roster);
    }
    /* After a suspension, one sample must not count for all of it. */
    const double seconds = (double)MIN(at_us - profiler->sampled_at_us, 4 * profiler->interval_us) / 1e6;
    profiler->sampled_at_us = at_us;
    for (size_t i = 0; i < profiler->viewer_count; i++)
        viewer_add(&profiler->viewers[i], seconds, roster);
    if (!monitor_lock(monitor))
        return;
    if (!monitor->silenced && !monitor->gatherer.evidence.stall.stalled)
        tally_add(&monitor->tally, seconds, roster->sightings, roster->count);
    profiler->cost_us += (thread_cpu_us() - before_us - profiler->cost_us) / 16;
    if (stage_of(roster) > profiler->stage)
        enter_stage(profiler, stage_of(roster));
    monitor_unlock(monitor);
}

/* At random, from half to one and a half times the interval, so that samples cannot fall in with the steps.
 */
static int64_t plan_next_sample(struct profiler *profiler)
{
    bool has_python = false;
    for (size_t i = 0; i < profiler->roster.count; i++)
        has_python |= profiler->roster.entries[i].interpreter != NULL;
    profiler->interval_us =
        profiler_interval_us(now_ms() - profiler->stage_at, profiler->cost_us, profiler->viewer_count > 0);
    return has_python ? profiler->sampled_at_us +
                            (int64_t)((double)profiler->interval_us * (0.5 + erand48(profiler->random)))
                      : profiler->refresh_at * 1000;
}

static void admit_viewers(struct profiler *profiler)
{
    struct monitor *monitor = profiler->monitor;
    eventfd_read(monitor->viewer_event, &(eventfd_t){0});
    refresh(profiler);
    roster_sample(&profiler->roster);
    profiler->refresh_at = now_ms() + FIRST_REFRESH_MS;
    profiler->sampled_at_us = now_us();
    if (!monitor_lock(monitor))
        return;
    while (monitor->new_viewer_count > 0) {
        struct viewer *viewer = &monitor->new_viewers[--monitor->new_viewer_count];
        if (profiler->viewer_count < MOST_VIEWERS)
            profiler->viewers[profiler->viewer_count++] = *viewer;
        else
            viewer_close(viewer);
    }
    monitor_unlock(monitor);
}

/* A viewer that has stopped asking, as after Ctrl-Z, must not keep the sampling fast. */
static bool serve(struct profiler *profiler, struct viewer *viewer, bool is_readable)
{
    if (viewer->asked_at > 0 && !is_readable)
        return now_ms() - viewer->asked_at < VIEWER_PATIENCE_MS;
    if (viewer->asked_at > 0 && recv(viewer->socket, &(char){0}, 1, MSG_DONTWAIT) != 1)
        return false;
    viewer->asked_at = now_ms();
    return viewer_send(viewer, &profiler->roster, &profiler->monitor->remedies);
}

/* Waits until `at_us` or an event. Returns false once the thread is stopped. */
static bool await(struct profiler *profiler, int64_t *at_us)
{
    enum { STOP, NEW_VIEWER, VIEWERS };
    struct pollfd events[VIEWERS + MOST_VIEWERS] = {
        [STOP] = {profiler->monitor->stop_event, POLLIN, 0},
        [NEW_VIEWER] = {profiler->monitor->viewer_event, POLLIN, 0}};
    for (size_t i = 0; i < profiler->viewer_count; i++)
        events[VIEWERS + i] = (struct pollfd){profiler->viewers[i].socket, POLLIN, 0};
    const int64_t left_us = MAX(*at_us - now_us(), 0);
    ppoll(events, VIEWERS + profiler->viewer_count,
          &(struct timespec){left_us / 1000000, left_us % 1000000 * 1000}, NULL);
    if (events[STOP].revents)
        return false;
    if (events[NEW_VIEWER].revents) {
        admit_viewers(profiler);
        *at_us = plan_next_sample(profiler);
    }
    for (size_t i = profiler->viewer_count; i-- > 0;) {
        if (!serve(profiler, &profiler->viewers[i], events[VIEWERS + i].revents)) {
            viewer_close(&profiler->viewers[i]);
            profiler->viewers[i] = profiler->viewers[--profiler->viewer_count];
        }
    }
    return true;
}

void profiler_run(void *argument)
{
    struct monitor *monitor = argument;
    struct profiler profiler = {.monitor = monitor,
                                .stage_at = now_ms(),
                                .refresh_at = now_ms() + FIRST_REFRESH_MS,
                                .sampled_at_us = now_us(),
                                .random = {1, (unsigned short)now_us(), (unsigned short)getpid()}};
    const enum privilege privilege = host_privilege();
    if (!monitor_lock(monitor))
        return;
    monitor->remedies = find_remedies(monitor, privilege);
    monitor_unlock(monitor);

    enum roster_state state = ROSTER_CURRENT;
    for (int64_t at_us = plan_next_sample(&profiler); await(&profiler, &at_us);) {
        if (now_us() >= at_us) {
            take_sample(&profiler, &state);
            at_us = plan_next_sample(&profiler);
        }
    }
    while (profiler.viewer_count > 0)
        viewer_close(&profiler.viewers[--profiler.viewer_count]);
    roster_free(&profiler.roster);
}
