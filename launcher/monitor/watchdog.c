#include "monitor/watchdog.h"

#include <poll.h>
#include <sys/param.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "monitor/shared.h"
#include "proc/meminfo.h"

enum {
    FASTEST_BYTES_PER_MS = 4 * MIB,
    FASTEST_TASKS_PER_MS = 10,
    SHORTEST_MEMORY_WAIT_MS = 5,
    SHORTEST_PIDS_WAIT_MS = 50,
    LONGEST_WAIT_MS = 5000,
    /* Measurements that no limit calls for take one part in this many of a CPU. */
    ROUTINE_SHARE = 8000,
    REFRESH_SHARE = 100,
};

static uint64_t machine_tasks(void)
{
    char line[128];
    read_into(AT_FDCWD, "/proc/loadavg", line, sizeof line);
    const char *total = strchr(line, '/');
    return total ? strtoull(total + 1, NULL, 10) : 0;
}

static uint64_t measure(struct watchdog *watchdog, enum breach kind, uint64_t brokered)
{
    CLEANUP(processes_free) struct processes job = {0};
    process_descendants(watchdog->init, &job);
    if (kind == BREACH_PIDS)
        return count_tasks(&job);
    if (!meter_plainly_exceeds(&watchdog->meter, &job, brokered, watchdog->memory.limit))
        meter_measure(&watchdog->meter, &job, brokered);
    return footprint_total(&watchdog->meter.measured);
}

static uint64_t most_used(const struct leash *leash, uint64_t machine)
{
    return leash->used + excess(machine, leash->machine_least);
}

/* A job that sits just under its limit is not measured again for every page: it must have gained 2%. */
static bool needs_measuring(const struct leash *leash, uint64_t machine)
{
    return most_used(leash, machine) > MAX(leash->limit, leash->used + leash->limit / 50) ||
           now_ms() >= leash->measure_at;
}

/* No walk of a tree is a snapshot, so it takes two in a row to end a job. */
static bool is_breached(struct watchdog *watchdog, enum breach kind, uint64_t machine, uint64_t brokered)
{
    struct leash *leash = kind == BREACH_PIDS ? &watchdog->pids : &watchdog->memory;
    leash->machine_least = MIN(leash->machine_least, machine);
    if (!needs_measuring(leash, machine))
        return false;
    const int64_t before_us = thread_cpu_us();
    leash->used = measure(watchdog, kind, brokered);
    leash->machine_least = machine;
    const int64_t cost_us = thread_cpu_us() - before_us;
    leash->measure_at = now_ms() + MAX(SECOND_MS, cost_us * ROUTINE_SHARE / 1000);
    watchdog->rested_at = now_ms() + cost_us * REFRESH_SHARE / 1000;
    if (leash->used > leash->limit)
        leash->used = measure(watchdog, kind, brokered);
    return leash->used > leash->limit;
}

bool watchdog_refresh(struct watchdog *watchdog)
{
    if (now_ms() < watchdog->rested_at)
        return false;
    watchdog->memory.measure_at = 0;
    return true;
}

enum breach watchdog_check(struct watchdog *watchdog, uint64_t brokered)
{
    int64_t wait_ms = LONGEST_WAIT_MS;
    if (watchdog->pids.limit > 0) {
        const uint64_t machine = machine_tasks();
        if (is_breached(watchdog, BREACH_PIDS, machine, brokered))
            return BREACH_PIDS;
        const uint64_t room = excess(watchdog->pids.limit, most_used(&watchdog->pids, machine));
        wait_ms = pace_ms(room, FASTEST_TASKS_PER_MS, SHORTEST_PIDS_WAIT_MS, wait_ms);
    }
    if (watchdog->memory.limit > 0) {
        const uint64_t machine = meminfo_read().held;
        if (is_breached(watchdog, BREACH_MEMORY, machine, brokered))
            return BREACH_MEMORY;
        const uint64_t limit = watchdog->memory.limit;
        const uint64_t room = excess(limit + limit / 50, most_used(&watchdog->memory, machine));
        wait_ms = pace_ms(room, FASTEST_BYTES_PER_MS, SHORTEST_MEMORY_WAIT_MS, wait_ms);
    }
    watchdog->check_at = now_ms() + wait_ms;
    return BREACH_NONE;
}

/* The thread that runs the watchdog. It prints nothing and reads no file of the user's, so that neither can
 * hold up the limits. It also measures for the sampler, which must still see a stall when a measurement is
 * stuck. */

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
