#include "monitor/watchdog.h"

#include <sys/param.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "monitor/shared.h"
#include "proc/job.h"
#include "proc/meminfo.h"

enum {
    FASTEST_BYTES_PER_MS = 4 * MIB,
    FASTEST_TASKS_PER_MS = 10,
    SHORTEST_MEMORY_WAIT_MS = 5,
    SHORTEST_PIDS_WAIT_MS = 50,
    LONGEST_WAIT_MS = 5000,
    /* A routine measurement takes 1/ROUTINE_SHARE of a CPU, and one that the sampler asks for
     * 1/REFRESH_SHARE. */
    ROUTINE_SHARE = 8000,
    REFRESH_SHARE = 100,
    BROKER_TIMEOUT_MS = 250,
};

/* 0 if the host does not count them, as in gVisor. */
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
    job_processes(watchdog->init, &job);
    if (kind == BREACH_PIDS)
        return count_tasks(&job);
    if (!meter_plainly_exceeds(&watchdog->meter, &job, brokered, watchdog->memory.limit))
        meter_measure(&watchdog->meter, &job, brokered);
    return footprint_total(&watchdog->meter.measured);
}

static uint64_t most_used(const struct budget *budget, uint64_t machine)
{
    return budget->used + excess(machine, budget->machine_lowest);
}

/* A job that sits just under its limit is not measured again for every page: it must have gained 2%. */
static bool needs_measuring(const struct budget *budget, uint64_t machine)
{
    return most_used(budget, machine) > MAX(budget->limit, budget->used + budget->limit / 50) ||
           now_ms() >= budget->measure_at;
}

/* Has the broker count its segments now. Returns 0 if it does not answer in time. */
static uint64_t count_brokered(struct monitor *monitor)
{
    const int64_t deadline = now_ms() + BROKER_TIMEOUT_MS;
    for (bool asked = false; now_ms() < deadline && monitor_lock(monitor); asked = true) {
        const struct broker *broker = monitor->borrowed.box->broker;
        if (!asked)
            broker_ask_count(broker);
        const bool counted = broker_has_counted(broker);
        const uint64_t bytes = broker_named_bytes(broker);
        monitor_unlock(monitor);
        if (counted)
            return bytes;
        usleep(200);
    }
    return 0;
}

/* Processes change while we walk them, and the broker's last count may include segments that the job has
 * freed. So a job that seems to be over its limit is measured again, with nothing taken from before. The
 * broker counts both before and after that walk, and what the job freed in between is left out. */
static uint64_t confirm(struct watchdog *watchdog, enum breach kind, uint64_t brokered)
{
    const uint64_t before = kind == BREACH_MEMORY && brokered > 0 ? count_brokered(watchdog->monitor) : 0;
    const uint64_t used = measure(watchdog, kind, before);
    return before > 0 ? excess(used, excess(before, count_brokered(watchdog->monitor))) : used;
}

static bool is_breached(struct watchdog *watchdog, enum breach kind, uint64_t machine, uint64_t brokered)
{
    struct budget *budget = kind == BREACH_PIDS ? &watchdog->pids : &watchdog->memory;
    budget->machine_lowest = MIN(budget->machine_lowest, machine);
    if (!needs_measuring(budget, machine))
        return false;
    const int64_t before_us = thread_cpu_us();
    budget->used = measure(watchdog, kind, brokered);
    budget->machine_lowest = machine;
    const int64_t cost_us = thread_cpu_us() - before_us;
    watchdog->refresh_allowed_at = now_ms() + cost_us * REFRESH_SHARE / 1000;
    /* Without the machine's total nothing tells us when the job grows, so measure as often as we can afford.
     */
    budget->measure_at = machine == 0 ? watchdog->refresh_allowed_at
                                      : now_ms() + MAX(SECOND_MS, cost_us * ROUTINE_SHARE / 1000);
    if (budget->used <= budget->limit)
        return false;
    budget->used = confirm(watchdog, kind, brokered);
    /* If the broker gave no answer, the job may be over its limit without growing any further. */
    budget->measure_at = watchdog->refresh_allowed_at;
    return budget->used > budget->limit;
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

/* The watchdog's thread. It prints nothing and reads none of the user's files, so that neither can block the
 * enforcement. It also measures for the sampler, which must go on and notice a stall even if a measurement
 * hangs. */

enum { SHORTEST_ROUND_MS = 25 };

static void report_breach(struct monitor *monitor, enum breach breach)
{
    monitor_ask_end(monitor, breach == BREACH_MEMORY ? END_MEMORY : END_PIDS);
    if (breach == BREACH_MEMORY)
        gather_memory_breach(&monitor->gatherer, monitor_age_ms(monitor), &monitor->meter.measured);
    else
        gather_pids_breach(&monitor->gatherer, monitor_age_ms(monitor));
}

void watchdog_run(void *argument)
{
    struct monitor *monitor = argument;
    struct watchdog watchdog = {.monitor = monitor,
                                .init = monitor->init,
                                .memory.limit = monitor->memory_limit,
                                .pids.limit = monitor->pids_limit,
                                .meter = monitor->meter};
    for (enum breach breach = BREACH_NONE; !breach && monitor_lock(monitor);) {
        const uint64_t brokered = monitor_brokered(monitor);
        monitor_unlock(monitor);
        if (now_ms() >= watchdog.refresh_allowed_at && atomic_exchange(&monitor->wants_measurement, false))
            watchdog.memory.measure_at = 0;
        breach = watchdog_check(&watchdog, brokered);
        if (!monitor_lock(monitor))
            break;
        monitor->meter = watchdog.meter;
        if (breach)
            report_breach(monitor, breach);
        monitor_unlock(monitor);
        /* A request from the sampler waits for the next round, so rounds are short while the job is young. */
        const int64_t next_round = now_ms() + MAX(monitor_age_ms(monitor) / 8, SHORTEST_ROUND_MS);
        monitor_sleep(monitor, MIN(watchdog.check_at, next_round));
    }
}
