/* The thread that samples the job, and warns while there is still time to act. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "explain/causes.h"
#include "limits/amount.h"
#include "limits/watchdog.h"
#include "watch/stall.h"
#include "watch/watcher_state.h"

#include <poll.h>

enum { OOM_CHECK_MS = 60, OOM_CHECKS = 4, FASTEST_OPENS_PER_MS = 200, FOLLOW_FILES_MS = 2000 };

/* Times are since the job started. */
struct sampler {
    struct watcher *watcher;
    int64_t sample_ms;
    struct {
        int64_t at_ms;
        uint64_t used_ms;
        double busy;
    } cpu;
    uint64_t held_when_measured;

    int oom_checks_left;
    int64_t oom_check_ms;

    struct open_files fullest;
    uint64_t most_open;
    int64_t files_look_ms, follow_files_until_ms;

    struct stall_watch stall;
    bool forecast_told, checkpoint_sent;
};

/* What to do about a sample, once the lock is released. */
struct alarm {
    struct text message;
    enum end_reason end;
};

static void raise_alarm(struct watcher *watcher, struct alarm *alarm)
{
    log_lines(LOG_NORMAL, text_string(&alarm->message));
    if (alarm->end != END_NOT_BY_TRAINBOX)
        watcher_ask_end(watcher, alarm->end);
    text_free(&alarm->message);
}

/* A job that keeps losing workers is told of again when their number has doubled. */
static void warn_of_oom_kill(struct watcher *watcher, struct alarm *alarm)
{
    struct evidence *evidence = &watcher->observer.evidence;
    if (evidence->oom.kills == 0 || evidence->oom.kills < 2 * evidence->kills_told)
        return;
    evidence->kills_told = evidence->oom.kills;
    const bool stops = watcher->settings.on_oom == ON_OOM_STOP;
    text_printf(&alarm->message,
                "out of memory after %s: ", format_duration(evidence->oom.shortage.at_ms).text);
    describe_oom_kill(&evidence->oom, &alarm->message);
    text_printf(&alarm->message, "; %s\n",
                stops ? "ending the job"
                      : "the job goes on, and may wait for it for ever (see --on-oom stop)");
    alarm->end = stops ? END_OOM_KILL : END_NOT_BY_TRAINBOX;
}

/* A warning days ahead is welcome. A checkpoint is worth most shortly before the end. */
static void warn_of_growth(struct sampler *sampler, struct alarm *alarm)
{
    const struct settings *settings = &sampler->watcher->settings;
    const struct memory_history *history = &sampler->watcher->observer.memory;
    const int64_t left_ms = trend_forecast_ms(&history->trend, history->ceiling.room);
    const bool checkpoints = settings->checkpoint_signal && !sampler->checkpoint_sent &&
                             left_ms / 2 <= MAX(settings->stop_timeout_ms, 2 * MINUTE_MS);
    if (left_ms == NEVER || history->ceiling.size == 0 || (sampler->forecast_told && !checkpoints))
        return;
    CLEANUP(explanation_free) struct explanation explanation = {0};
    explain_forecast(settings, history, left_ms, &explanation);
    if (checkpoints) {
        watcher_ask_checkpoint(sampler->watcher);
        text_printf(&explanation.summary, "; sent %s", format_signal(settings->checkpoint_signal).text);
    }
    explanation_join(&explanation, &alarm->message);
    sampler->forecast_told = true;
    sampler->checkpoint_sent |= checkpoints;
}

static void warn_of_stall(struct sampler *sampler, int64_t at_ms)
{
    struct watcher *watcher = sampler->watcher;
    struct stall_evidence stall = {
        .stalled = true, .since_ms = sampler->stall.progress_ms, .noticed_ms = at_ms};
    tree_describe(watcher->init, &stall.tree);
    if (watcher->hushed || !watcher_enter(watcher)) {
        tree_description_free(&stall.tree);
        return;
    }
    struct evidence *evidence = &watcher->observer.evidence;
    tree_description_free(&evidence->stall.tree);
    evidence->stall = stall;
    CLEANUP(explanation_free) struct explanation explanation = {0};
    explain_stall(&(struct facts){.settings = &watcher->settings, .evidence = evidence}, &explanation);
    watcher_leave(watcher);

    const bool kills = watcher->settings.on_stall == ON_STALL_KILL;
    struct alarm alarm = {.end = kills ? END_STALL : END_NOT_BY_TRAINBOX};
    text_printf(
        &explanation.advice, "  %s\n",
        kills ? "Ending the job, as --on-stall kill asks."
              : "The job is left running: --on-stall kill would end it, and --stall off stops this check.");
    explanation_join(&explanation, &alarm.message);
    raise_alarm(watcher, &alarm);
}

static void record(struct sampler *sampler, const struct sample *sample)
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

/* Only a measurement sees forked workers unshare their pages, so one is due whenever much has moved. */
static void ask_for_measurement(struct sampler *sampler, const struct sample *sample)
{
    const struct usage *enclosing = &sample->counters.enclosing;
    const uint64_t held =
        enclosing->has_memory ? enclosing->anonymous + enclosing->shared : sample->counters.host.held;
    const uint64_t moved = MAX(held, sampler->held_when_measured) - MIN(held, sampler->held_when_measured);
    if (moved > sampler->watcher->observer.memory.ceiling.size / 32) {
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

static void digest(struct sampler *sampler, const struct sample *sample)
{
    struct watcher *watcher = sampler->watcher;
    struct alarm alarm = {0};
    if (sample->job.count == 0 || !watcher_enter(watcher))
        return;
    observer_take_sample(&watcher->observer, sample);
    record(sampler, sample);
    ask_for_measurement(sampler, sample);
    if (!watcher->hushed && sample->main_alive) {
        warn_of_oom_kill(watcher, &alarm);
        warn_of_growth(sampler, &alarm);
    }
    watcher_leave(watcher);
    raise_alarm(watcher, &alarm);
}

static void check_progress(struct sampler *sampler, const struct sample *sample, int64_t late_ms)
{
    struct watcher *watcher = sampler->watcher;
    const bool was_stalled = sampler->stall.stalled;
    stall_watch_update(&sampler->stall, &watcher->settings, sample, late_ms);
    if (sampler->stall.stalled && !was_stalled)
        warn_of_stall(sampler, sample->at_ms);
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
    digest(sampler, &sample);
    follow_open_files(sampler, sample.at_ms, &sample.fullest);
    const int64_t cost_us = thread_cpu_us() - before_us;
    if (!watcher->hushed)
        check_progress(sampler, &sample, late_ms);
    sampler->sample_ms = sample.at_ms + sample_interval_ms(sample.at_ms, cost_us, watcher->settings.stall_ms);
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
