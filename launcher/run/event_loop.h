/* The supervisor's event loop, for one attempt and for the pause after it. It never blocks and never logs
 * while the job runs, so that signals are always forwarded at once. */
#pragma once

#include "box/box.h"
#include "control/control.h"
#include "monitor/monitor.h"
#include "run/output.h"
#include "run/recorder.h"
#include "verdict/evidence.h"

/* What stays the same from one attempt to the next. */
struct run {
    const struct settings *settings;
    struct control *control;
    struct recorder *recorder;
    struct output *output;
    int signals; /* a signalfd for every signal */
    int64_t timeout_at;
};

/* Lets the job of a built box run, and returns once nothing of it is left that can be ended. It fails only
 * before the job has started. */
bool event_loop_run(const struct run *run, struct box *box, struct monitor *monitor, struct ending *ending,
                    struct error *err);

/* The wait between two attempts, in which the box still answers `ps` and can be stopped. Returns false as
 * soon as a stop is asked for; `*signal` is then the signal that asked, or 0 for `trainbox stop`. */
bool back_off(const struct run *run, int64_t wait_ms, int *signal);
