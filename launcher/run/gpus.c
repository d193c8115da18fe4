#include "run/gpus.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "run/forward.h"
#include "verdict/errors/known_errors.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#define LOOK_MS (2 * SECOND_MS)
#define BRIEF_LOOK_MS (SECOND_MS / 2)
#define LONGEST_WAIT_MS (30 * SECOND_MS)

enum { PAUSE_MS = 250 };

/* Readable while a signal that asks for a stop is pending. It is never read, so the signal stays pending. */
static int open_stop_signals(const struct settings *settings)
{
    sigset_t stops;
    sigemptyset(&stops);
    for (int signal = 1; signal < NSIG; signal++)
        if (signal_asks_for_stop(settings, signal))
            sigaddset(&stops, signal);
    return signalfd(-1, &stops, SFD_CLOEXEC);
}

/* False if the driver gave no answer in time. That proves nothing, so it is not recorded. */
static bool look(const struct run *run, int64_t deadline, int64_t at_ms, const struct gpu_filter *filter,
                 struct gpu_evidence *gpus)
{
    CLEANUP(gpu_survey_free) struct gpu_survey survey = {0};
    cleanup_close int stop = open_stop_signals(run->settings);
    gpu_survey_take(ms_until(deadline), stop, &survey);
    if (survey.state == DRIVER_SILENT || survey.state == DRIVER_NOT_ASKED)
        return false;
    gather_gpus_after(gpus, at_ms, filter, &survey);
    return gpus->failure.state == DRIVER_NOT_ASKED;
}

/* How long the last look may take; 0 if it is not worth trying. */
static int64_t allowance_ms(const struct ending *ending, const struct evidence *evidence)
{
    const struct gpu_evidence *gpus = &evidence->gpus;
    /* A job can run out before it is ever seen with a GPU, and then only this look shows why. */
    const bool ran_out = error_is_kind(&evidence->error, "gpu-out-of-memory") && gpu_devices_exist();
    const bool has_failed = ending->wait_status != 0 && !ending->outside_stop && !ending->stop_requested;
    const int64_t allowed_ms = has_failed ? LOOK_MS : BRIEF_LOOK_MS;
    const int64_t owed_ms = gpus->asked_ms > 0 ? ending->all_gone_ms - gpus->asked_ms : 0;
    const bool is_slow =
        gpus->answer_ms > allowed_ms || owed_ms > gpus->answer_ms + (ran_out ? LOOK_MS : BRIEF_LOOK_MS);
    return (gpus->was_opened || ran_out) && gpus->failure.state == DRIVER_NOT_ASKED && !is_slow ? allowed_ms
                                                                                                : 0;
}

void gpus_look_after(const struct run *run, const struct ending *ending, const struct gpu_filter *filter,
                     struct evidence *evidence)
{
    struct gpu_evidence *gpus = &evidence->gpus;
    const int64_t allowed_ms = allowance_ms(ending, evidence);
    if (allowed_ms == 0)
        return;
    /* Once the driver has shown that it works, it gets a moment to free what the job had. */
    const int64_t began_at = now_ms();
    for (int64_t deadline = began_at + allowed_ms;
         look(run, deadline, ending->duration_ms, filter, gpus) && gpu_memory_lingers(gpus) &&
         now_ms() < began_at + LOOK_MS / 2;
         deadline = began_at + LOOK_MS)
        poll(NULL, 0, PAUSE_MS);
    if (ending->wait_status != 0)
        gpu_holders_name(&gpus->after.holders);
}

bool gpus_await_memory(const struct run *run, const struct gpu_filter *filter, struct gpu_evidence *gpus,
                       int *signal)
{
    const int64_t until = MIN(now_ms() + LONGEST_WAIT_MS, run->timeout_at - SECOND_MS);
    for (bool is_first = true; gpu_memory_lingers(gpus); is_first = false) {
        if (!look(run, now_ms() + LOOK_MS, 0, filter, gpus) || !gpu_memory_lingers(gpus))
            return back_off(run, 0, signal); /* a stop may have come meanwhile */
        if (now_ms() >= until) {
            log_warning("restarting without that GPU memory");
            break;
        }
        if (is_first)
            log_warning("waiting up to %s for the last attempt's GPU memory to come back",
                        format_duration(until - now_ms() + SECOND_MS / 2).text);
        if (!back_off(run, MIN(SECOND_MS, until - now_ms()), signal))
            return false;
    }
    return true;
}
