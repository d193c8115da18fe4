/* What the monitor says while the job runs, when there is still time to act. */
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

static void raise_alarm(struct monitor *monitor, struct alarm *alarm)
{
    log_lines(LOG_NORMAL, text_string(&alarm->message));
    if (alarm->end != END_NOT_BY_TRAINBOX)
        monitor_ask_end(monitor, alarm->end);
    text_free(&alarm->message);
}

/* If the job keeps losing workers, warn again each time that their number has doubled. */
static void warn_of_oom_kill(struct monitor *monitor, struct alarm *alarm)
{
    struct evidence *evidence = &monitor->gatherer.evidence;
    if (evidence->oom.kills == 0 || evidence->oom.kills < 2 * evidence->kills_printed)
        return;
    evidence->kills_printed = evidence->oom.kills;
    const bool stops = monitor->settings.on_oom == ON_OOM_STOP;
    describe_oom_kill(&evidence->oom, &alarm->message);
    text_printf(&alarm->message, "; %s\n",
                stops ? "ending the job"
                      : "the job goes on, and may wait for it for ever (see --on-oom stop)");
    alarm->end = stops ? END_OOM_KILL : END_NOT_BY_TRAINBOX;
}

/* The warning is printed as soon as the forecast allows, even days ahead. The checkpoint signal waits until
 * shortly before memory runs out, when a checkpoint saves the most work. */
static void warn_of_growth(struct monitor *monitor, struct alarm *alarm)
{
    const struct settings *settings = &monitor->settings;
    const struct memory_history *history = &monitor->gatherer.memory;
    const int64_t left_ms = trend_forecast_ms(&history->trend, history->ceiling.room);
    const bool checkpoints = settings->checkpoint_signal && !monitor->checkpoint_asked &&
                             left_ms / 2 <= MAX(settings->stop_timeout_ms, 2 * MINUTE_MS);
    if (left_ms == NEVER || history->ceiling.size == 0 || is_briefly_loading(history) ||
        (monitor->forecast_printed && !checkpoints))
        return;
    CLEANUP(explanation_free) struct explanation explanation = {0};
    explain_forecast(&(struct facts){.settings = settings, .evidence = &monitor->gatherer.evidence}, history,
                     left_ms, &explanation);
    if (checkpoints) {
        monitor_ask_checkpoint(monitor);
        text_printf(&explanation.summary, "; asking for a checkpoint with %s",
                    format_signal(settings->checkpoint_signal).text);
    }
    explanation_join(&explanation, &alarm->message);
    monitor->forecast_printed = true;
    monitor->checkpoint_asked |= checkpoints;
}

void warn_of_stall(struct monitor *monitor, const char *doubt)
{
    if (monitor->silenced || !monitor_lock(monitor))
        return;
    const struct evidence *evidence = &monitor->gatherer.evidence;
    const bool is_stalled = evidence->stall.stalled;
    CLEANUP(explanation_free) struct explanation explanation = {0};
    explain_stall(&(struct facts){.settings = &monitor->settings, .evidence = evidence}, &explanation);
    monitor_unlock(monitor);

    const bool kills = monitor->settings.on_stall == ON_STALL_KILL;
    struct alarm alarm = {.end = is_stalled && kills && !doubt ? END_STALL : END_NOT_BY_TRAINBOX};
    if (is_stalled && kills && doubt)
        text_printf(&explanation.advice, "  The job is left running despite --on-stall kill: %s.\n", doubt);
    else if (is_stalled)
        text_printf(
            &explanation.advice, "  %s\n",
            kills
                ? "Ending the job, as --on-stall kill asks."
                : "The job is left running: --on-stall kill would end it, and --stall off stops this check.");
    explanation_join(&explanation, &alarm.message);
    raise_alarm(monitor, &alarm);
}

bool warn_of_disk(struct monitor *monitor, const struct disk *disk)
{
    const int64_t left_ms = trend_forecast_ms(&disk->used, disk->now.room);
    if (monitor->silenced || !disk->is_written || left_ms == NEVER || disk->filled.seen)
        return false;
    CLEANUP(text_free) struct text message = {0};
    explain_disk_forecast(&disk->now, left_ms, &message);
    log_lines(LOG_NORMAL, text_string(&message));
    return true;
}

void warn_of_memory(struct monitor *monitor)
{
    struct alarm alarm = {0};
    if (monitor->silenced || !monitor_lock(monitor))
        return;
    if (!monitor->gatherer.evidence.oom.took_main) {
        warn_of_oom_kill(monitor, &alarm);
        warn_of_growth(monitor, &alarm);
    }
    monitor_unlock(monitor);
    raise_alarm(monitor, &alarm);
}
