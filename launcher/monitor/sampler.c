/* The thread that samples the job. */
#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "monitor/growth.h"
#include "monitor/shared.h"

#include <poll.h>

enum {
    OOM_CHECK_MS = 60,
    OOM_CHECKS = 4,
    VICTIM_CHECK_MS = 250,
    FASTEST_OPENS_PER_MS = 200,
    FOLLOW_FILES_MS = 2000,
    HURRIED_SAMPLE_MS = 100,
    MARK_SHARE = 2000, /* growth marks that are no new high take 1/MARK_SHARE of the time */
};

/* Times are since the job started. */
struct sampler {
    struct monitor *monitor;
    int64_t sample_ms;       /* when the next sample is due */
    int64_t longest_wait_ms; /* for it; see time_to_halve_room() */
    struct {
        int64_t at_ms;
        uint64_t used_ms;
        double busy;
    } cpu;
    uint64_t held_when_measured, cpu_ms_when_measured;

    uint64_t marked, highest_marked; /* the job's memory at the last growth mark, and at the highest */
    int64_t cheap_mark_ms;           /* earliest time for a mark that is no new high; keeps their cost low */

    int oom_checks_left;
    int64_t oom_check_ms;
    bool awaits_victim;

    struct open_files fullest;
    uint64_t most_open;
    int64_t files_look_ms, follow_files_until_ms;
};

/* CPU time comes in ticks of 10 ms, which is too coarse for a short span. The last figure then stands. */
static double measure_cpus_busy(struct sampler *sampler, const struct sample *sample)
{
    const int64_t span_ms = sample->at_ms - sampler->cpu.at_ms;
    if (span_ms >= 200) {
        sampler->cpu.busy = (double)excess(sample->cpu_ms, sampler->cpu.used_ms) / (double)span_ms;
        sampler->cpu.used_ms = MAX(sampler->cpu.used_ms, sample->cpu_ms);
        sampler->cpu.at_ms = sample->at_ms;
    }
    return sampler->cpu.busy;
}

/* Samples only estimate memory, and miss forked workers copying pages that they had shared. So ask the
 * watchdog for an exact measurement when the enclosing group's use has changed much and the job has run
 * meanwhile. */
static void ask_for_measurement(struct sampler *sampler, const struct sample *sample)
{
    const struct usage *enclosing = &sample->counters.enclosing;
    const uint64_t held =
        enclosing->has_memory ? enclosing->anonymous + enclosing->shared : sample->counters.host.held;
    const uint64_t moved = MAX(held, sampler->held_when_measured) - MIN(held, sampler->held_when_measured);
    if (moved > sampler->monitor->gatherer.memory.ceiling.size / 32 &&
        sample->cpu_ms > sampler->cpu_ms_when_measured) {
        sampler->cpu_ms_when_measured = sample->cpu_ms;
        sampler->held_when_measured = held;
        sampler->monitor->wants_measurement = true;
    }
}

/* When a process sets a new record for open files, count its descriptors more often for a while. It may reach
 * its limit and exit between two samples. */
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
    if (monitor_lock(sampler->monitor)) {
        gather_open_files(&sampler->monitor->gatherer, at_ms, &files);
        monitor_unlock(sampler->monitor);
    }
}

static bool read_sample(struct monitor *monitor, struct sample *sample)
{
    if (!monitor_lock(monitor))
        return false;
    sample->at_ms = monitor_age_ms(monitor);
    monitor_read_counters(monitor, &sample->counters);
    sample->shm_is_private = monitor->shm.folder.is_private;
    sample->shm_used = monitor->shm.used;
    sample->gpus = gpu_totals(&monitor->gatherer.evidence.gpus);
    const struct sample_source source = {monitor->init, monitor->main, monitor->meter,
                                         monitor_brokered(monitor)};
    monitor_unlock(monitor);
    sample_processes(&source, sample);
    return true;
}

/* With the lock held. Returns the process whose stack should go into a `struct growth_mark`, or 0. A mark is
 * due each time that the job has taken another 64th of the memory that it can have. */
static pid_t process_to_mark(struct sampler *sampler, const struct sample *sample)
{
    const struct gatherer *gatherer = &sampler->monitor->gatherer;
    const uint64_t used = footprint_total(&sample->memory);
    const uint64_t reachable = footprint_total(&gatherer->memory.latest) + gatherer->memory.ceiling.room;
    sampler->marked = MIN(sampler->marked, used);
    const uint64_t base = sample->at_ms >= sampler->cheap_mark_ms ? sampler->marked : sampler->highest_marked;
    return reachable > 0 && used > reachable / 8 && used > base + reachable / 64
               ? growth_find_process(&gatherer->job, &sample->job)
               : 0;
}

static void mark_growth(struct sampler *sampler, const struct sample *sample, pid_t pid)
{
    struct monitor *monitor = sampler->monitor;
    const int64_t before_ms = now_ms();
    struct growth_mark mark;
    sampler->marked = footprint_total(&sample->memory);
    sampler->highest_marked = MAX(sampler->highest_marked, sampler->marked);
    const bool is_found = growth_look(monitor->init, pid, sample->memory.huge > sampler->marked / 4, &mark);
    sampler->cheap_mark_ms = sample->at_ms + (now_ms() - before_ms + 1) * MARK_SHARE;
    mark.at_ms = sample->at_ms;
    mark.used = sampler->marked;
    if (is_found && monitor_lock(monitor)) {
        gather_growth(&monitor->gatherer, &mark);
        monitor_unlock(monitor);
    }
}

/* With the lock held. If memory rises so fast that it will run out before the next sample, the samples that
 * show where it went must come sooner. */
static int64_t time_to_halve_room(const struct memory_history *history)
{
    const struct trend *trend = &history->trend;
    if (trend->count < 2)
        return HOUR_MS;
    const struct trend_point last = trend_last(trend), before = trend->points[trend->count - 2];
    const uint64_t per_ms = excess(last.value, before.value) / (uint64_t)(last.at_ms - before.at_ms);
    return per_ms > 0 ? pace_ms(history->ceiling.room / 2, per_ms, HURRIED_SAMPLE_MS, HOUR_MS) : HOUR_MS;
}

static void record_sample(struct sampler *sampler, struct sample *sample)
{
    struct monitor *monitor = sampler->monitor;
    struct timeline_point point = {0};
    if (sample->job.count == 0)
        return;
    sample->cpus_busy = measure_cpus_busy(sampler, sample);
    metrics_read(sample, point.values);
    if (!monitor_lock(monitor))
        return;
    point.time_ms = monitor->borrowed.timeline_ms + sample->at_ms;
    const pid_t grower = process_to_mark(sampler, sample);
    gather_sample(&monitor->gatherer, sample);
    sampler->longest_wait_ms = grower > 0 ? time_to_halve_room(&monitor->gatherer.memory) : HOUR_MS;
    sampler->awaits_victim = monitor->gatherer.unclaimed_kill.seen;
    report_add_sample(monitor->borrowed.report, point);
    control_publish(monitor->borrowed.control, point.values);
    ask_for_measurement(sampler, sample);
    monitor_unlock(monitor);
    if (grower > 0)
        mark_growth(sampler, sample, grower);
    if (sample->main_alive)
        warn_of_memory(monitor);
}

static void note_log_size(struct monitor *monitor)
{
    const uint64_t size = error_watch_file_size(&monitor->errors);
    if (!monitor_lock(monitor))
        return;
    error_watch_note_size(&monitor->errors, size, monitor_age_ms(monitor));
    monitor_unlock(monitor);
}

static void take_sample(struct sampler *sampler)
{
    struct monitor *monitor = sampler->monitor;
    CLEANUP(sample_free) struct sample sample = {0};
    const int64_t before_us = thread_cpu_us();
    note_log_size(monitor);
    if (!read_sample(monitor, &sample))
        return;
    record_sample(sampler, &sample);
    follow_open_files(sampler, sample.at_ms, &sample.fullest);
    const int64_t cost_us = thread_cpu_us() - before_us;
    sampler->sample_ms =
        sample.at_ms + MIN(sample_interval_ms(sample.at_ms, cost_us), sampler->longest_wait_ms);
    if (sampler->awaits_victim)
        sampler->sample_ms = MIN(sampler->sample_ms, monitor_age_ms(monitor) + VICTIM_CHECK_MS);
}

/* The cgroup's event comes just before an OOM kill, or without any kill, so check the count a few times after
 * it. The delay also gives a job that dies of the kill time to exit, so that only the verdict reports it and
 * no warning as well. Call with the lock held. */
static void check_for_oom_kill(struct sampler *sampler, int64_t at_ms)
{
    const struct monitor *monitor = sampler->monitor;
    struct usage own;
    limits_clear_event(monitor->borrowed.box->limits);
    limits_usage(monitor->borrowed.box->limits, &own);
    if (own.oom_kills > monitor->gatherer.last.own.oom_kills)
        sampler->sample_ms = at_ms;
    sampler->oom_check_ms = --sampler->oom_checks_left > 0 ? at_ms + OOM_CHECK_MS : NEVER;
}

/* With the lock held. */
static void look_at_shm(struct monitor *monitor, int64_t at_ms)
{
    shm_tracker_look(&monitor->shm, at_ms, &monitor->gatherer.evidence.shm);
    if (monitor->shm.folder.is_private)
        metric_raise(&monitor->borrowed.report->peak[METRIC_SHM], (double)monitor->shm.used);
}

/* Returns false once the thread is stopped. */
static bool await_work(struct sampler *sampler)
{
    struct monitor *monitor = sampler->monitor;
    if (!monitor_lock(monitor))
        return false;
    enum { STOP, OOM, SHM, HOOK };
    struct pollfd events[] = {
        [STOP] = {monitor->stop_event, POLLIN, 0},
        [OOM] = {sampler->oom_checks_left > 0 ? -1 : limits_event_fd(monitor->borrowed.box->limits),
                 POLLIN | POLLPRI, 0},
        [SHM] = {shm_tracker_fd(&monitor->shm), POLLIN, 0},
        /* While a crash's stack arrives word by word, it is read on a timer. */
        [HOOK] = {monitor->errors.show_ms == NEVER ? monitor_hook_pipe(monitor) : -1, POLLIN, 0},
    };
    const int64_t next_ms = MIN(MIN(MIN(sampler->sample_ms, monitor->shm.look_ms), monitor->errors.show_ms),
                                MIN(sampler->oom_check_ms, sampler->files_look_ms));
    monitor_unlock(monitor);
    poll(events, COUNT_OF(events), ms_until(monitor->started_at + next_ms));

    if (!monitor_lock(monitor))
        return false;
    const int64_t at_ms = monitor_age_ms(monitor);
    if (events[OOM].revents) {
        sampler->oom_checks_left = OOM_CHECKS;
        sampler->oom_check_ms = at_ms + OOM_CHECK_MS;
    }
    if (at_ms >= sampler->oom_check_ms)
        check_for_oom_kill(sampler, at_ms);
    if (events[SHM].revents || at_ms >= MIN(monitor->shm.look_ms, sampler->sample_ms))
        look_at_shm(monitor, at_ms);
    CLEANUP(text_free) struct text crashes = {0};
    if (events[HOOK].revents || at_ms >= monitor->errors.show_ms)
        error_watch_read_hook(&monitor->errors, monitor_hook_pipe(monitor), at_ms);
    if (at_ms >= monitor->errors.show_ms)
        error_watch_take_crashes(&monitor->errors, &crashes);
    monitor_unlock(monitor);
    log_lines(LOG_QUIET, text_string(&crashes));
    return true;
}

void sampler_run(void *monitor)
{
    struct sampler sampler = {
        .monitor = monitor, .longest_wait_ms = HOUR_MS, .oom_check_ms = NEVER, .files_look_ms = NEVER};
    while (await_work(&sampler)) {
        const int64_t at_ms = monitor_age_ms(monitor);
        if (at_ms >= sampler.sample_ms)
            take_sample(&sampler);
        else if (at_ms >= sampler.files_look_ms)
            look_at_open_files(&sampler, at_ms);
    }
}
