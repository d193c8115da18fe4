/* The thread that watches what runs out slowly and is slow to read: disks, and each process's mappings. */
#include "monitor/shared.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "proc/job.h"

#define LONGEST_MAPS (256 * MIB)
#define LAST_LOOK_TIMEOUT_MS SECOND_MS

enum { SHORTEST_INTERVAL_MS = 200, LONGEST_INTERVAL_MS = 30000, YOUNG_MS = 30000, MOST_PROCESSES = 64 };
/* Looks take at most 1/SHARE of a CPU. Many jobs fail young, so those are looked at more often. */
enum { USUAL_SHARE = 5000, YOUNG_SHARE = 8 };

static unsigned frameworks_in(const char *maps)
{
    return (strstr(maps, "/libtorch") ? FRAMEWORK_PYTORCH : 0U) |
           (strstr(maps, "/jaxlib/") ? FRAMEWORK_JAX : 0U) |
           (strstr(maps, "/libtensorflow") ? FRAMEWORK_TENSORFLOW : 0U);
}

/* Finds the process with the most mappings, and the frameworks that the job has loaded. */
static struct mappings read_mappings(const struct processes *job, unsigned *frameworks)
{
    struct mappings most = {0};
    read_number(AT_FDCWD, "/proc/sys/vm/max_map_count", &most.limit);
    for (size_t i = 0; i < MIN(job->count, MOST_PROCESSES); i++) {
        CLEANUP(text_free) struct text maps = {0};
        read_file(AT_FDCWD, proc_path(job->items[i].pid, "maps").text, LONGEST_MAPS, &maps);
        *frameworks |= frameworks_in(text_string(&maps));
        uint64_t count = 0;
        for (const char *at = text_string(&maps); (at = strchr(at, '\n')); at++)
            count++;
        if (count > most.count)
            most = (struct mappings){job->items[i], count, most.limit};
    }
    return most;
}

/* Returns false once the job has ended. */
static bool look(struct monitor *monitor, struct disks *disks, bool *has_warned)
{
    CLEANUP(processes_free) struct processes job = {0};
    unsigned frameworks = 0;
    job_processes(monitor->init, &job);
    const int64_t at_ms = monitor_age_ms(monitor);
    const struct mappings mappings = read_mappings(&job, &frameworks);
    if (!monitor_lock(monitor))
        return false;
    monitor->gatherer.evidence.frameworks |= frameworks;
    gather_mappings(&monitor->gatherer, at_ms, &mappings);
    monitor_unlock(monitor);

    disks_look(disks, &job, at_ms);
    if (!monitor_lock(monitor))
        return false;
    monitor->disks = *disks;
    monitor->gatherer.evidence.disk = disks_tightest(disks);
    monitor_unlock(monitor);
    for (size_t i = 0; i < disks->count; i++)
        has_warned[i] = has_warned[i] || warn_of_disk(monitor, &disks->items[i]);
    return true;
}

static bool begin(struct monitor *monitor, struct disks *disks)
{
    CLEANUP(strings_free) struct strings command = {0};
    if (!monitor_lock(monitor))
        return false;
    *disks = monitor->disks;
    for (size_t i = 0; i < monitor->settings.command.count; i++)
        strings_add(&command, monitor->settings.command.items[i]);
    monitor_unlock(monitor);
    disks_add_named(disks, &command);
    return true;
}

void shortages_run(void *argument)
{
    struct monitor *monitor = argument;
    cleanup_free struct disks *disks = xcalloc(1, sizeof *disks);
    bool has_warned[MOST_DISKS] = {0};
    for (bool goes_on = begin(monitor, disks); goes_on;) {
        const int64_t before_us = thread_cpu_us(), age_ms = monitor_age_ms(monitor);
        goes_on = look(monitor, disks, has_warned);
        const int64_t paced_ms =
            (thread_cpu_us() - before_us) * (age_ms < YOUNG_MS ? YOUNG_SHARE : USUAL_SHARE) / 1000;
        const int64_t wait_ms =
            MAX(MIN(MAX(age_ms / 16, SHORTEST_INTERVAL_MS), LONGEST_INTERVAL_MS), paced_ms);
        goes_on = goes_on && monitor_sleep(monitor, now_ms() + wait_ms);
    }
}

struct last_look {
    struct disks disks;
    struct strings command;
    int64_t at_ms;
    bool says_full;
    char message[sizeof((struct job_error *)0)->message];
};

static void run_last_look(void *context)
{
    struct last_look *last = context;
    disks_add_named(&last->disks, &last->command);
    disks_look(&last->disks, &(struct processes){0}, last->at_ms);
    if (last->says_full)
        disks_add_suspects(&last->disks, last->message);
}

static void free_last_look(void *last)
{
    strings_free(&((struct last_look *)last)->command);
    free(last);
}

void shortages_last_look(struct monitor *monitor, int64_t at_ms, bool says_full)
{
    static struct async_kind looks = {.run = run_last_look, .release = free_last_look};
    struct evidence *evidence = &monitor->gatherer.evidence;
    if (monitor->disks.count == 0 && !says_full)
        return;
    struct last_look *last = xcalloc(1, sizeof *last);
    *last = (struct last_look){.disks = monitor->disks, .at_ms = at_ms, .says_full = says_full};
    last->disks.viewer = 0; /* its pid may be another process's by now */
    memcpy(last->message, evidence->error.message, sizeof last->message);
    for (size_t i = 0; i < monitor->settings.command.count; i++)
        strings_add(&last->command, monitor->settings.command.items[i]);
    struct async *looker = async_run(&looks, last, LAST_LOOK_TIMEOUT_MS);
    if (looker)
        evidence->disk = disks_tightest(&last->disks);
    async_abandon(looker);
}
