#include "watch/observer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/format.h"
#include "limits/amount.h"
#include "limits/watchdog.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define VICTIM_WAIT_MS SECOND_MS

uint64_t memory_allowance(const struct settings *settings, const struct meminfo *host)
{
    return settings->memory + MIN(settings->swap, host->swap);
}

static struct ceiling own_ceiling(const struct settings *settings, const struct meminfo *host, uint64_t used)
{
    return (struct ceiling){OWN_LIMIT, settings->memory, excess(memory_allowance(settings, host), used)};
}

static struct ceiling enclosing_ceiling(const struct usage *enclosing)
{
    return (struct ceiling){ENCLOSING_LIMIT, enclosing->memory_limit,
                            excess(enclosing->memory_limit, enclosing->anonymous + enclosing->shared)};
}

static bool is_enclosed(const struct counters *counters)
{
    return counters->enclosing.memory_limit > 0 && counters->enclosing.memory_limit < counters->host.total;
}

/* The tighter of the two that are not trainbox's. */
static struct ceiling outer_ceiling(const struct counters *counters)
{
    const struct meminfo *host = &counters->host;
    const struct ceiling enclosing = enclosing_ceiling(&counters->enclosing);
    if (is_enclosed(counters) && enclosing.room <= host->available + host->free_swap)
        return enclosing;
    return (struct ceiling){HOST_LIMIT, host->total, host->available + host->free_swap};
}

static struct ceiling nearest_ceiling(const struct settings *settings, const struct counters *counters,
                                      uint64_t used)
{
    const struct ceiling own = own_ceiling(settings, &counters->host, used), outer = outer_ceiling(counters);
    return settings->memory > 0 && (own.room <= outer.room || outer.size == 0) ? own : outer;
}

/* A cgroup namespace hides the limits above it. One of them has probably struck if the machine had more free
 * than the job can have taken since. */
static struct ceiling host_or_hidden(const struct observer *observer, const struct counters *now,
                                     struct ceiling host)
{
    const uint64_t used = footprint_total(&observer->memory.latest);
    const uint64_t peak = now->own.has_memory ? now->own.memory_peak : now->enclosing.memory_peak;
    const uint64_t most = peak > 0 ? peak : observer->settings->memory;
    if (most == 0 || host.room <= excess(most, used) / 4 * 5 + host.size / 10)
        return host;
    return (struct ceiling){HIDDEN_LIMIT, MAX(peak, used), excess(peak, used)};
}

/* The limit at which the kernel has just killed, with the room that was left under it at the sample before.
 */
static struct ceiling fatal_ceiling(const struct observer *observer, const struct counters *now)
{
    const struct counters *before = observer->settled.host.total > 0 ? &observer->settled : now;
    if (now->own.limit_hits > 0)
        return own_ceiling(observer->settings, &now->host, footprint_total(&observer->memory.latest));
    if (is_enclosed(now) && now->enclosing.limit_hits > before->enclosing.limit_hits)
        return enclosing_ceiling(&before->enclosing);
    const struct ceiling outer = outer_ceiling(before);
    return outer.owner == HOST_LIMIT ? host_or_hidden(observer, now, outer) : outer;
}

static uint64_t resident_bytes(const struct process *process)
{
    return process->resident_pages * (uint64_t)getpagesize();
}

/* The largest process of the last sample that has since lost its memory; the kernel picks the largest. */
static struct process find_victim(const struct processes *before, const struct processes *now)
{
    struct process victim = {0};
    for (size_t i = 0; i < before->count; i++) {
        const struct process *process = &before->items[i];
        bool lives = process->resident_pages <= victim.resident_pages;
        for (size_t j = 0; j < now->count && !lives; j++)
            lives = now->items[j].pid == process->pid &&
                    now->items[j].resident_pages > process->resident_pages / 2;
        if (!lives)
            victim = *process;
    }
    return victim;
}

static uint64_t new_kills(const struct observer *observer, const struct counters *now)
{
    return now->own.has_memory ? excess(now->own.oom_kills, observer->settled.own.oom_kills)
                               : excess(now->enclosing.oom_kills, observer->settled.enclosing.oom_kills);
}

/* Kills that follow each other closely are one event, and the time before the first tells its story. */
static void record_kills(struct observer *observer, int64_t at_ms, const struct counters *now,
                         struct process victim)
{
    struct oom_evidence *oom = &observer->evidence.oom;
    if (!oom->shortage.seen || at_ms - oom->shortage.at_ms > 10 * SECOND_MS) {
        oom->before = observer->memory;
        oom->before.ceiling = fatal_ceiling(observer, now);
        /* A small process that has ended may have ended by itself. */
        oom->victim = resident_bytes(&victim) >= oom->before.ceiling.size / 20 ? victim : (struct process){0};
    }
    oom->shortage = (struct shortage){true, at_ms};
    oom->kills += new_kills(observer, now);
    oom->inferred = !now->own.has_memory;
    observer->unclaimed_kill.seen = false;
}

/* Without a group of its own, a kill is the job's only if the job lost a process that could have been the
 * largest: one that was large already, or any sizeable one where the job had no neighbour to speak of. A
 * victim that outlived the count of its kill has been seen at its full size. */
static bool could_be_victim(const struct observer *observer, const struct process *victim,
                            const struct ceiling *ceiling)
{
    const uint64_t neighbours =
        excess(ceiling->size, ceiling->room + footprint_total(&observer->memory.latest));
    return resident_bytes(victim) >= ceiling->size / 5 ||
           (!observer->unclaimed_kill.seen && resident_bytes(victim) >= 4 * MIB &&
            neighbours < ceiling->size / 10);
}

static void look_for_kills(struct observer *observer, const struct sample *sample)
{
    const struct counters *now = &sample->counters;
    if (new_kills(observer, now) == 0)
        return;
    const struct process victim = find_victim(&observer->job, &sample->job);
    const struct ceiling ceiling = fatal_ceiling(observer, now);
    if (!now->own.has_memory && !could_be_victim(observer, &victim, &ceiling)) {
        if (!observer->unclaimed_kill.seen)
            observer->unclaimed_kill = (struct shortage){true, sample->at_ms};
        return;
    }
    record_kills(observer, sample->at_ms, now, victim);
    observer->evidence.oom.took_main |= !sample->main_alive || victim.pid == sample->main;
}

static void look_for_refused_forks(struct observer *observer, int64_t at_ms, const struct counters *now)
{
    const struct usage *own = &now->own, *enclosing = &now->enclosing;
    const struct shortage shortage = {true, at_ms};
    if (own->forks_refused > observer->last.own.forks_refused)
        observer->evidence.pids = (struct pids_evidence){
            shortage, own->pids_limit < observer->settings->pids_limit ? ENCLOSING_LIMIT : OWN_LIMIT,
            own->pids_limit};
    else if (enclosing->forks_refused > observer->last.enclosing.forks_refused && enclosing->pids_limit > 0 &&
             (observer->owns_container || observer->most_tasks >= enclosing->pids_limit / 2))
        observer->evidence.pids = (struct pids_evidence){shortage, ENCLOSING_LIMIT, enclosing->pids_limit};
}

static void note_throttling(struct observer *observer, const struct counters *now)
{
    const bool own = now->own.cpu_limit > 0;
    const struct usage *usage = own ? &now->own : &now->enclosing;
    const struct usage *first = own ? &observer->first.own : &observer->first.enclosing;
    struct throttling *throttling = &observer->evidence.throttling;
    throttling->quota = usage->cpu_limit;
    throttling->periods = excess(usage->periods, first->periods);
    throttling->throttled_periods = excess(usage->throttled_periods, first->throttled_periods);
}

/* The job's own groups count from its start. What the enclosing ones show at first sight is old, and a kill
 * that found no victim in time was a neighbour's. */
static void set_baseline(struct observer *observer, int64_t at_ms, const struct counters *now)
{
    if (!observer->has_counters && !observer->owns_container)
        observer->first.enclosing = observer->last.enclosing = now->enclosing;
    observer->has_counters = true;
    if (at_ms - observer->unclaimed_kill.at_ms > VICTIM_WAIT_MS)
        observer->unclaimed_kill.seen = false;
    if (!observer->unclaimed_kill.seen)
        observer->settled = observer->last;
}

static void take_counters(struct observer *observer, int64_t at_ms, const struct counters *now)
{
    look_for_refused_forks(observer, at_ms, now);
    note_throttling(observer, now);
    observer->last = *now;
}

static uint64_t shared_by_forking(const struct footprint *memory)
{
    return excess(memory->heap_apart, memory->heap);
}

static void take_memory(struct memory_history *history, int64_t at_ms, const struct footprint *memory)
{
    trend_add(&history->trend, at_ms, footprint_total(memory));
    history->latest = *memory;
    if (shared_by_forking(memory) > shared_by_forking(&history->most_shared))
        history->most_shared = *memory;
}

static void remember_processes(struct observer *observer, const struct processes *job)
{
    struct throttling *throttling = &observer->evidence.throttling;
    processes_free(&observer->job);
    for (size_t i = 0; i < job->count; i++) {
        LIST_APPEND(&observer->job, job->items[i]);
        throttling->most_threads = MAX(throttling->most_threads, job->items[i].threads);
    }
}

/* A call may need a few descriptors at once, and a job that is refused closes some. */
void observer_take_open_files(struct observer *observer, int64_t at_ms, const struct open_files *files)
{
    if (files->count > files->limit / 2 && files->limit > 0 &&
        files->count + 2 + files->limit / 100 >= files->limit)
        observer->evidence.files = (struct files_evidence){{true, at_ms}, *files};
}

void observer_take_sample(struct observer *observer, const struct sample *sample)
{
    set_baseline(observer, sample->at_ms, &sample->counters);
    observer->most_tasks = MAX(observer->most_tasks, count_tasks(&sample->job));
    observer->evidence.cpu_ms = MAX(observer->evidence.cpu_ms, sample->activity.cpu_ms);
    look_for_kills(observer, sample);
    take_counters(observer, sample->at_ms, &sample->counters);
    observer_take_open_files(observer, sample->at_ms, &sample->fullest);
    /* A job that is falling apart has nothing to add to the story of how it grew. */
    const bool shrank = footprint_total(&sample->memory) < footprint_total(&observer->memory.latest);
    if (!sample->main_alive || observer->evidence.oom.took_main || (observer->unclaimed_kill.seen && shrank))
        return;
    take_memory(&observer->memory, sample->at_ms, &sample->memory);
    observer->memory.ceiling =
        nearest_ceiling(observer->settings, &sample->counters, footprint_total(&sample->memory));
    remember_processes(observer, &sample->job);
    if (sample->job.count > trend_last(&observer->evidence.most_processes).value)
        trend_add(&observer->evidence.most_processes, sample->at_ms, sample->job.count);
}

void observer_take_memory_breach(struct observer *observer, int64_t at_ms, const struct footprint *memory)
{
    struct oom_evidence *oom = &observer->evidence.oom;
    *oom = (struct oom_evidence){.shortage = {true, at_ms}, .before = observer->memory};
    take_memory(&oom->before, at_ms, memory);
    oom->before.ceiling = (struct ceiling){OWN_LIMIT, observer->settings->memory, 0};
}

void observer_take_pids_breach(struct observer *observer, int64_t at_ms)
{
    observer->evidence.pids =
        (struct pids_evidence){{true, at_ms}, OWN_LIMIT, observer->settings->pids_limit};
}

static bool died_of_sigkill(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                    : WEXITSTATUS(wait_status) == STATUS_SIGNAL_BASE + SIGKILL;
}

/* Now that every process has vanished, a kill in an enclosing group is pinned on the job by its size. */
static bool ended_like_victim(const struct observer *observer, const struct counters *now,
                              const struct ending *ending)
{
    const uint64_t size = MAX(ending->largest_process, footprint_total(&observer->memory.latest));
    const uint64_t ceiling = fatal_ceiling(observer, now).size;
    return ending->wait_status != 0 && size >= ceiling / (died_of_sigkill(ending->wait_status) ? 5 : 2);
}

/* With several of about one size, any may have been the one. */
static struct process last_victim(const struct observer *observer)
{
    const struct process largest = find_victim(&observer->job, &(struct processes){0});
    for (size_t i = 0; i < observer->job.count; i++) {
        const struct process *other = &observer->job.items[i];
        if (other->pid != largest.pid && other->resident_pages > largest.resident_pages / 2)
            return (struct process){0};
    }
    const bool was_close = resident_bytes(&largest) >= observer->memory.ceiling.room;
    return was_close || observer->job.count == 1 ? largest : (struct process){0};
}

void observer_take_ending(struct observer *observer, const struct counters *counters,
                          const struct ending *ending)
{
    set_baseline(observer, ending->duration_ms, counters);
    if (new_kills(observer, counters) > 0 && ending->reason != END_MEMORY &&
        (counters->own.has_memory || ended_like_victim(observer, counters, ending)))
        record_kills(observer, ending->duration_ms, counters, last_victim(observer));
    take_counters(observer, ending->duration_ms, counters);
}

void observer_free(struct observer *observer)
{
    processes_free(&observer->job);
    tree_description_free(&observer->evidence.stall.tree);
}
