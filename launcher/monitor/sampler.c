/* The thread that samples the job. */
#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "monitor/progress.h"
#include "monitor/shared.h"
#include "monitor/watchdog.h"

#include <poll.h>

enum {
    OOM_CHECK_MS = 60,
    OOM_CHECKS = 4,
    VICTIM_CHECK_MS = 250,
    FASTEST_OPENS_PER_MS = 200,
    FOLLOW_FILES_MS = 2000
};

/* Times are since the job started. */
struct sampler {
    struct watcher *watcher;
    int64_t sample_ms;
    struct {
        int64_t at_ms;
        uint64_t used_ms;
        double busy;
    } cpu;
    uint64_t held_when_measured, cpu_ms_when_measured;

    int oom_checks_left;
    int64_t oom_check_ms;
    bool awaits_victim;

    struct open_files fullest;
    uint64_t most_open;
    int64_t files_look_ms, follow_files_until_ms;

    struct stall_watch stall;
};

static void add_to_timeline(struct sampler *sampler, const struct sample *sample)
{
    const struct watcher *watcher = sampler->watcher;
    const struct watch_request *borrowed = &watcher->borrowed;
    struct timeline_point point = {
        .time_ms = borrowed->timeline_ms + sample->at_ms,
        .memory = footprint_total(&sample->memory),
        .shm = watcher->shm.folder.is_private ? watcher->shm.used : sample->memory.shared,
        .pids = count_tasks(&sample->job),
    };
    /* CPU time comes in ticks of 10 ms, which make nonsense of a short span. */
    const int64_t span_ms = sample->at_ms - sampler->cpu.at_ms;
    if (span_ms >= 200) {
        sampler->cpu.busy = (double)excess(sample->activity.cpu_ms, sampler->cpu.used_ms) / (double)span_ms;
        sampler->cpu.used_ms = MAX(sampler->cpu.used_ms, sample->activity.cpu_ms);
        sampler->cpu.at_ms = sample->at_ms;
    }
    point.cpus = sampler->cpu.busy;
    report_add_sample(borrowed->report, point);
    registry_note_memory(borrowed->registry, point.memory);
}

/* Only a measurement sees forked workers unshare their pages, so one is due whenever much has moved
 * around a job that has run meanwhile. */
static void ask_for_measurement(struct sampler *sampler, const struct sample *sample)
{
    const struct usage *enclosing = &sample->counters.enclosing;
    const uint64_t held =
        enclosing->has_memory ? enclosing->anonymous + enclosing->shared : sample->counters.host.held;
    const uint64_t moved = MAX(held, sampler->held_when_measured) - MIN(held, sampler->held_when_measured);
    if (moved > sampler->watcher->observer.memory.ceiling.size / 32 &&
        sample->activity.cpu_ms > sampler->cpu_ms_when_measured) {
        sampler->cpu_ms_when_measured = sample->activity.cpu_ms;
        sampler->held_when_measured = held;
        sampler->watcher->wants_measurement = true;
    }
}

/* A process is followed closely for a while whenever it has more files open than any before. */
static void follow_open_files(struct sampler *sampler, int64_t at_ms, const struct open_files *files)
{
    sampler->fullest = *files;
    if (files->count > sampler->most_open) {
        sampler->most_open = files->count;
        sampler->follow_files_until_ms = at_ms + FOLLOW_FILES_MS;
    }
    const bool follows = files->limit > 0 && at_ms < sampler->follow_files_until_ms;
    sampler->files_look_ms =
        follows ? at_ms + pace_ms(excess(files->limit, files->count), FASTEST_OPENS_PER_MS, 1, HOUR_MS)
                : NEVER;
}

static void look_at_open_files(struct sampler *sampler, int64_t at_ms)
{
    const struct open_files files = open_files_read(&sampler->fullest.process);
    follow_open_files(sampler, at_ms, &files);
    if (watcher_enter(sampler->watcher)) {
        observer_take_open_files(&sampler->watcher->observer, at_ms, &files);
        watcher_leave(sampler->watcher);
    }
}

static bool read_sample(struct watcher *watcher, struct sample *sample)
{
    if (!watcher_enter(watcher))
        return false;
    sample->at_ms = watcher_age_ms(watcher);
    watcher_read_counters(watcher, &sample->counters);
    const struct sample_source source = {watcher->init, watcher->main, watcher->meter,
                                         watcher_brokered(watcher)};
    watcher_leave(watcher);
    sample_processes(&source, sample);
    return true;
}

static void observe(struct sampler *sampler, const struct sample *sample)
{
    struct watcher *watcher = sampler->watcher;
    if (sample->job.count == 0 || !watcher_enter(watcher))
        return;
    observer_take_sample(&watcher->observer, sample);
    sampler->awaits_victim = watcher->observer.unclaimed_kill.seen;
    add_to_timeline(sampler, sample);
    ask_for_measurement(sampler, sample);
    watcher_leave(watcher);
    if (sample->main_alive)
        warn_of_memory(watcher);
}

static void check_progress(struct sampler *sampler, const struct sample *sample, int64_t late_ms)
{
    struct watcher *watcher = sampler->watcher;
    const bool was_stalled = sampler->stall.stalled;
    stall_watch_update(&sampler->stall, &watcher->settings, sample, late_ms);
    if (sampler->stall.stalled && !was_stalled)
        warn_of_stall(watcher, sampler->stall.progress_ms, sample->at_ms);
    if (!sampler->stall.stalled && was_stalled && !watcher->hushed && watcher_enter(watcher)) {
        watcher->observer.evidence.stall.stalled = false;
        watcher_leave(watcher);
    }
}

static void take_sample(struct sampler *sampler)
{
    struct watcher *watcher = sampler->watcher;
    CLEANUP(sample_free) struct sample sample = {0};
    const int64_t before_us = thread_cpu_us();
    if (!read_sample(watcher, &sample))
        return;
    const int64_t late_ms = watcher_age_ms(watcher) - sampler->sample_ms;
    observe(sampler, &sample);
    follow_open_files(sampler, sample.at_ms, &sample.fullest);
    const int64_t cost_us = thread_cpu_us() - before_us;
    if (!watcher->hushed)
        check_progress(sampler, &sample, late_ms);
    sampler->sample_ms = sample.at_ms + sample_interval_ms(sample.at_ms, cost_us, watcher->settings.stall_ms);
    if (sampler->awaits_victim)
        sampler->sample_ms = MIN(sampler->sample_ms, watcher_age_ms(watcher) + VICTIM_CHECK_MS);
}

/* The event comes just before the kill, or with no kill at all. The wait also lets a job that dies of the
 * kill be gone, so that it is told of once. With the lock held. */
static void check_for_oom_kill(struct sampler *sampler, int64_t at_ms)
{
    const struct watcher *watcher = sampler->watcher;
    struct usage own;
    limits_clear_event(watcher->borrowed.box->limits);
    limits_usage(watcher->borrowed.box->limits, &own);
    if (own.oom_kills > watcher->observer.last.own.oom_kills)
        sampler->sample_ms = at_ms;
    sampler->oom_check_ms = --sampler->oom_checks_left > 0 ? at_ms + OOM_CHECK_MS : NEVER;
}

/* With the lock held. */
static void look_at_shm(struct watcher *watcher, int64_t at_ms)
{
    struct report *report = watcher->borrowed.report;
    shm_watch_look(&watcher->shm, at_ms, &watcher->observer.evidence.shm);
    if (watcher->shm.folder.is_private)
        report->peak.shm = MAX(report->peak.shm, watcher->shm.used);
}

/* Returns false once the thread is dismissed. */
static bool await_work(struct sampler *sampler)
{
    struct watcher *watcher = sampler->watcher;
    if (!watcher_enter(watcher))
        return false;
    enum { DISMISSAL, OOM, SHM };
    struct pollfd events[] = {
        [DISMISSAL] = {watcher->dismissal, POLLIN, 0},
        [OOM] = {sampler->oom_checks_left > 0 ? -1 : limits_event_fd(watcher->borrowed.box->limits),
                 POLLIN | POLLPRI, 0},
        [SHM] = {shm_watch_fd(&watcher->shm), POLLIN, 0},
    };
    const int64_t next_ms = MIN(MIN(sampler->sample_ms, watcher->shm.look_ms),
                                MIN(sampler->oom_check_ms, sampler->files_look_ms));
    watcher_leave(watcher);
    poll(events, COUNT_OF(events), ms_until(watcher->started_at + next_ms));

    if (!watcher_enter(watcher))
        return false;
    const int64_t at_ms = watcher_age_ms(watcher);
    if (events[OOM].revents) {
        sampler->oom_checks_left = OOM_CHECKS;
        sampler->oom_check_ms = at_ms + OOM_CHECK_MS;
    }
    if (at_ms >= sampler->oom_check_ms)
        check_for_oom_kill(sampler, at_ms);
    if (events[SHM].revents || at_ms >= MIN(watcher->shm.look_ms, sampler->sample_ms))
        look_at_shm(watcher, at_ms);
    watcher_leave(watcher);
    return true;
}

void *sampler_run(void *watcher)
{
    struct sampler sampler = {.watcher = watcher, .oom_check_ms = NEVER, .files_look_ms = NEVER};
    while (await_work(&sampler)) {
        const int64_t at_ms = watcher_age_ms(watcher);
        if (at_ms >= sampler.sample_ms)
            take_sample(&sampler);
        else if (at_ms >= sampler.files_look_ms)
            look_at_open_files(&sampler, at_ms);
    }
    return NULL;
}
