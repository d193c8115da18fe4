/* The supervisor's event loop. It never blocks and never logs while the job runs. */
#pragma once

#include "box/box.h"
#include "control/control.h"
#include "monitor/monitor.h"
#include "verdict/ending.h"

/* What stays the same from one attempt to the next. */
struct supervision {
    const struct settings *settings;
    struct registry *registry;
    int signals; /* a signalfd for every signal */
    int64_t timeout_at;
};

/* Lets the job of a built box run, and returns once nothing of it is left that can be ended. It fails only
 * before the job has started. */
bool supervise(const struct supervision *supervision, struct box *box, struct watcher *watcher,
               struct ending *ending, struct error *err);
