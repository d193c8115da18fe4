#include "verdict/gather.h"

#include "base/alloc.h"
#include "base/amount.h"
#include "base/clock.h"

#define VICTIM_WAIT_MS SECOND_MS

/* The enclosing groups count the neighbours' refusals too. One was probably the job's if the job had half of
 * the limit, or if the others have less than half, so that only a burst can have reached it. */
static bool may_have_reached(const struct gatherer *gatherer, const struct usage *enclosing)
{
    const uint64_t half = enclosing->pids_limit / 2;
    return gatherer->owns_container || gatherer->most_tasks >= half ||
           excess(enclosing->pids, count_tasks(&gatherer->job)) < half;
}

static void look_for_refused_forks(struct gatherer *gatherer, int64_t at_ms, const struct counters *now)
{
    const struct usage *own = &now->own, *enclosing = &now->enclosing;
    const struct shortage shortage = {true, at_ms};
    if (own->forks_refused > gatherer->last.own.forks_refused)
        gatherer->evidence.pids = (struct pids_evidence){
            shortage, own->pids_limit < gatherer->settings->pids_limit ? ENCLOSING_LIMIT : OWN_LIMIT,
            own->pids_limit};
    else if (enclosing->forks_refused > gatherer->last.enclosing.forks_refused && enclosing->pids_limit > 0 &&
             may_have_reached(gatherer, enclosing))
        gatherer->evidence.pids = (struct pids_evidence){shortage, ENCLOSING_LIMIT, enclosing->pids_limit};
}

static void note_throttling(struct gatherer *gatherer, const struct counters *now)
{
    const bool own = now->own.cpu_limit > 0;
    const struct usage *usage = own ? &now->own : &now->enclosing;
    const struct usage *first = own ? &gatherer->first.own : &gatherer->first.enclosing;
    struct throttling *throttling = &gatherer->evidence.throttling;
    throttling->quota = usage->cpu_limit;
    throttling->periods = excess(usage->periods, first->periods);
    throttling->throttled_periods = excess(usage->throttled_periods, first->throttled_periods);
}

/* Sets the counters that new kills and refusals are compared with. The job's own groups start at 0. The
 * enclosing groups' first values are from before the job, and a kill there for which no victim showed in time
 * was another job's. */
static void set_baseline(struct gatherer *gatherer, int64_t at_ms, const struct counters *now)
{
    if (!gatherer->has_counters && !gatherer->owns_container) {
        gatherer->first.enclosing = gatherer->last.enclosing = now->enclosing;
        gatherer->last.enclosing.forks_refused = gatherer->forks_refused_before;
    }
    gatherer->has_counters = true;
    if (!now->own.has_memory && at_ms - gatherer->unclaimed_kill.at_ms > VICTIM_WAIT_MS)
        gatherer->unclaimed_kill.seen = false;
    if (!gatherer->unclaimed_kill.seen)
        gatherer->settled = gatherer->last;
}

static void take_counters(struct gatherer *gatherer, int64_t at_ms, const struct counters *now)
{
    look_for_refused_forks(gatherer, at_ms, now);
    note_throttling(gatherer, now);
    gatherer->last = *now;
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

/* From PyTorch 2.4 its agent has the first name, also when `accelerate launch` runs it. */
static bool is_torchrun(const struct process *process)
{
    return equal(process->name, "pt_elastic") || equal(process->name, "torchrun");
}

static void remember_processes(struct gatherer *gatherer, const struct processes *job)
{
    struct throttling *throttling = &gatherer->evidence.throttling;
    processes_free(&gatherer->job);
    for (size_t i = 0; i < job->count; i++) {
        LIST_APPEND(&gatherer->job, job->items[i]);
        gatherer->evidence.has_torchrun |= is_torchrun(&job->items[i]);
        throttling->most_threads = MAX(throttling->most_threads, job->items[i].threads);
    }
}

/* Counts as a shortage slightly below the limit, because a call may need several descriptors at once, and a
 * job that was refused one closes some. */
void gather_open_files(struct gatherer *gatherer, int64_t at_ms, const struct open_files *files)
{
    if (files->count > files->limit / 2 && files->limit > 0 &&
        files->count + 2 + files->limit / 100 >= files->limit)
        gatherer->evidence.files = (struct files_evidence){{true, at_ms}, *files};
}

/* Mappings are counted seldom, so a count that would reach the limit within two more looks is a shortage. */
void gather_mappings(struct gatherer *gatherer, int64_t at_ms, const struct mappings *most)
{
    const uint64_t foreseen = most->count + 2 * excess(most->count, gatherer->mappings.count);
    if (most->limit > 0 && most->count > most->limit / 2 && foreseen >= most->limit - most->limit / 50)
        gatherer->evidence.maps = (struct maps_evidence){{true, at_ms}, *most};
    gatherer->mappings = *most;
}

void gather_growth(struct gatherer *gatherer, const struct growth_mark *mark)
{
    struct memory_history *history = &gatherer->memory;
    if (history->mark_count == MARKS_KEPT)
        memmove(history->marks, history->marks + 1, --history->mark_count * sizeof *mark);
    history->marks[history->mark_count++] = *mark;
    history->has_trained |= mark->phase == PHASE_TRAINING;
}

/* An estimate misses the pages that forked workers have copied since the last exact measurement. So only a
 * fresh measurement shows that the rest is the neighbours', and only as much of it as was there before. */
static void note_neighbours(struct gatherer *gatherer, const struct sample *sample)
{
    const struct usage *before = &gatherer->last.enclosing;
    if (gatherer->memory.trend.count == 0 || sample->measured != gatherer->measured ||
        sample->counters.own.has_memory)
        gatherer->memory.neighbours =
            excess(before->anonymous + before->shared, footprint_total(&sample->memory));
    gatherer->measured = sample->measured;
}

void gather_sample(struct gatherer *gatherer, const struct sample *sample)
{
    set_baseline(gatherer, sample->at_ms, &sample->counters);
    gatherer->most_tasks = MAX(gatherer->most_tasks, count_tasks(&sample->job));
    gatherer->evidence.cpu_ms = MAX(gatherer->evidence.cpu_ms, sample->cpu_ms);
    gather_oom_kills(gatherer, sample);
    if (!gatherer->unclaimed_kill.seen)
        note_neighbours(gatherer, sample);
    take_counters(gatherer, sample->at_ms, &sample->counters);
    gather_open_files(gatherer, sample->at_ms, &sample->fullest);
    /* Once the job is dying, its shrinking would spoil the history that shows how it grew. */
    const bool shrank = footprint_total(&sample->memory) < footprint_total(&gatherer->memory.latest);
    if (!sample->main_alive || gatherer->evidence.oom.took_main || (gatherer->unclaimed_kill.seen && shrank))
        return;
    take_memory(&gatherer->memory, sample->at_ms, &sample->memory);
    gatherer->memory.ceiling =
        ceiling_nearest(gatherer->settings, &sample->counters, footprint_total(&sample->memory));
    remember_processes(gatherer, &sample->job);
    if (sample->job.count > trend_last(&gatherer->evidence.most_processes).value)
        trend_add(&gatherer->evidence.most_processes, sample->at_ms, sample->job.count);
}

void gather_memory_breach(struct gatherer *gatherer, int64_t at_ms, const struct footprint *memory)
{
    struct oom_evidence *oom = &gatherer->evidence.oom;
    *oom = (struct oom_evidence){.shortage = {true, at_ms}, .before = gatherer->memory};
    take_memory(&oom->before, at_ms, memory);
    oom->before.ceiling = (struct ceiling){OWN_LIMIT, gatherer->settings->memory, 0};
}

void gather_pids_breach(struct gatherer *gatherer, int64_t at_ms)
{
    gatherer->evidence.pids =
        (struct pids_evidence){{true, at_ms}, OWN_LIMIT, gatherer->settings->pids_limit};
}

void gather_ending(struct gatherer *gatherer, const struct counters *counters, const struct ending *ending)
{
    set_baseline(gatherer, ending->duration_ms, counters);
    gather_last_oom_kill(gatherer, counters, ending);
    take_counters(gatherer, ending->duration_ms, counters);
}

void gatherer_free(struct gatherer *gatherer)
{
    processes_free(&gatherer->job);
    dump_free(&gatherer->evidence.stall.dump);
    gpu_evidence_free(&gatherer->evidence.gpus);
}
