/* The thread that runs the watchdog. It prints nothing and reads no file of the user's, so that neither can
 * hold up the limits. It also measures for the sampler, which must still see a stall when a measurement is
 * stuck. */
#include "base/clock.h"
#include "monitor/shared.h"
#include "monitor/watchdog.h"

#include <poll.h>
#include <sys/param.h>

enum { SHORTEST_ROUND_MS = 25 };

static void report_breach(struct watcher *watcher, enum breach breach)
{
    watcher_ask_end(watcher, breach == BREACH_MEMORY ? END_MEMORY : END_PIDS);
    if (breach == BREACH_MEMORY)
        observer_take_memory_breach(&watcher->observer, watcher_age_ms(watcher), &watcher->meter.measured);
    else
        observer_take_pids_breach(&watcher->observer, watcher_age_ms(watcher));
}

void *watchdog_run(void *argument)
{
    struct watcher *watcher = argument;
    struct watchdog watchdog = {.init = watcher->init,
                                .memory.limit = watcher->memory_limit,
                                .pids.limit = watcher->pids_limit,
                                .meter = watcher->meter};
    struct pollfd dismissal = {watcher->dismissal, POLLIN, 0};
    for (enum breach breach = BREACH_NONE; !breach && watcher_enter(watcher);) {
        const uint64_t brokered = watcher_brokered(watcher);
        watcher_leave(watcher);
        if (watcher->wants_measurement && watchdog_refresh(&watchdog))
            watcher->wants_measurement = false;
        breach = watchdog_check(&watchdog, brokered);
        if (!watcher_enter(watcher))
            break;
        watcher->meter = watchdog.meter;
        if (breach)
            report_breach(watcher, breach);
        watcher_leave(watcher);
        /* The sampler's wishes wait for the next round, which in a young job comes soon. */
        const int64_t next_round = now_ms() + MAX(watcher_age_ms(watcher) / 8, SHORTEST_ROUND_MS);
        poll(&dismissal, 1, ms_until(MIN(watchdog.check_at, next_round)));
    }
    return NULL;
}
