/* What the sampler says while the job runs, when there is still time to act. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "monitor/shared.h"
#include "verdict/explanation.h"

#include <sys/param.h>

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
static void warn_of_growth(struct watcher *watcher, struct alarm *alarm)
{
    const struct settings *settings = &watcher->settings;
    const struct memory_history *history = &watcher->observer.memory;
    const int64_t left_ms = trend_forecast_ms(&history->trend, history->ceiling.room);
    const bool checkpoints = settings->checkpoint_signal && !watcher->checkpoint_sent &&
                             left_ms / 2 <= MAX(settings->stop_timeout_ms, 2 * MINUTE_MS);
    if (left_ms == NEVER || history->ceiling.size == 0 || (watcher->forecast_told && !checkpoints))
        return;
    CLEANUP(explanation_free) struct explanation explanation = {0};
    explain_forecast(settings, history, left_ms, &explanation);
    if (checkpoints) {
        watcher_ask_checkpoint(watcher);
        text_printf(&explanation.summary, "; sent %s", format_signal(settings->checkpoint_signal).text);
    }
    explanation_join(&explanation, &alarm->message);
    watcher->forecast_told = true;
    watcher->checkpoint_sent |= checkpoints;
}

void warn_of_stall(struct watcher *watcher, int64_t since_ms, int64_t at_ms)
{
    struct stall_evidence stall = {.stalled = true, .since_ms = since_ms, .noticed_ms = at_ms};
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

void warn_of_memory(struct watcher *watcher)
{
    struct alarm alarm = {0};
    if (watcher->hushed || !watcher_enter(watcher))
        return;
    if (!watcher->observer.evidence.oom.took_main) {
        warn_of_oom_kill(watcher, &alarm);
        warn_of_growth(watcher, &alarm);
    }
    watcher_leave(watcher);
    raise_alarm(watcher, &alarm);
}
