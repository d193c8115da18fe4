#include "verdict/gather.h"

#include "base/alloc.h"
#include "base/amount.h"
#include "base/clock.h"
#include "monitor/watchdog.h"

#define VICTIM_WAIT_MS SECOND_MS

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
 * in them that found no victim in time was a neighbour's. */
static void set_baseline(struct observer *observer, int64_t at_ms, const struct counters *now)
{
    if (!observer->has_counters && !observer->owns_container)
        observer->first.enclosing = observer->last.enclosing = now->enclosing;
    observer->has_counters = true;
    if (!now->own.has_memory && at_ms - observer->unclaimed_kill.at_ms > VICTIM_WAIT_MS)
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
    oom_kills_take_sample(observer, sample);
    take_counters(observer, sample->at_ms, &sample->counters);
    observer_take_open_files(observer, sample->at_ms, &sample->fullest);
    /* A job that is falling apart has nothing to add to the story of how it grew. */
    const bool shrank = footprint_total(&sample->memory) < footprint_total(&observer->memory.latest);
    if (!sample->main_alive || observer->evidence.oom.took_main || (observer->unclaimed_kill.seen && shrank))
        return;
    take_memory(&observer->memory, sample->at_ms, &sample->memory);
    observer->memory.ceiling =
        ceiling_nearest(observer->settings, &sample->counters, footprint_total(&sample->memory));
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

void observer_take_ending(struct observer *observer, const struct counters *counters,
                          const struct ending *ending)
{
    set_baseline(observer, ending->duration_ms, counters);
    oom_kills_take_ending(observer, counters, ending);
    take_counters(observer, ending->duration_ms, counters);
}

void observer_free(struct observer *observer)
{
    processes_free(&observer->job);
    tree_description_free(&observer->evidence.stall.tree);
}
