#include "monitor/watchdog.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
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

int64_t thread_cpu_us(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

uint64_t count_tasks(const struct processes *job)
{
    uint64_t tasks = 0;
    for (size_t i = 0; i < job->count; i++)
        tasks += MAX(job->items[i].threads, 1);
    return tasks;
}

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
