#include "monitor/shared.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "proc/job.h"

#include <sys/resource.h>

/* Sampling normally takes 1/USUAL_SHARE of a CPU. If samples would then be too far apart, it takes more, up
 * to 1/LARGEST_SHARE. */
enum { USUAL_SHARE = 2500, LARGEST_SHARE = 200, SHORTEST_INTERVAL_MS = 20, LONGEST_INTERVAL_MS = 15000 };

/* How much of a sample's cost does not count against USUAL_SHARE. A small job is sampled closely while it is
 * young, so that a short life has a history too. */
static int64_t allowance_us(int64_t age_ms)
{
    if (age_ms < 10 * SECOND_MS)
        return 8000;
    return age_ms < 30 * SECOND_MS ? 1500 : 0;
}

int64_t sample_interval_ms(int64_t age_ms, int64_t cost_us)
{
    const int64_t wanted = MIN(MAX(age_ms / 16, SHORTEST_INTERVAL_MS), SECOND_MS);
    const int64_t usual = MAX(wanted, (cost_us - allowance_us(age_ms)) * USUAL_SHARE / 1000);
    return MAX(MAX(MIN(usual, LONGEST_INTERVAL_MS), SHORTEST_INTERVAL_MS), cost_us * LARGEST_SHARE / 1000);
}

/* Keeps the process with the fewest descriptors left. In a near tie the later one wins, since that is more
 * likely the trainer than its shell. */
static void keep_fuller(struct open_files *fullest, struct open_files other)
{
    enum { SHELL_DESCRIPTORS = 2 };
    if (other.limit > 0 &&
        (fullest->limit == 0 ||
         excess(other.limit, other.count) <= excess(fullest->limit, fullest->count) + SHELL_DESCRIPTORS))
        *fullest = other;
}

static struct footprint charged_memory(const struct usage *own, const struct footprint *estimate)
{
    return (struct footprint){.heap = own->anonymous,
                              .shared = own->shared,
                              .swap = own->swap,
                              .huge = own->huge,
                              .heap_apart = estimate->heap_apart};
}

void sample_processes(const struct sample_source *source, struct sample *sample)
{
    struct process init;
    uint64_t ticks = process_read(source->init, &init) ? init.reaped_cpu_ticks : 0;
    sample->main = source->main;
    job_processes(source->init, &sample->job);
    for (size_t i = 0; i < sample->job.count; i++) {
        const struct process *process = &sample->job.items[i];
        ticks += process->cpu_ticks + process->reaped_cpu_ticks;
        keep_fuller(&sample->fullest, open_files_read(process));
        if (process->pid == source->main)
            sample->main_alive = process->resident_pages > 0 || process->threads > 1;
    }
    sample->cpu_ms = ticks_to_ms(ticks);
    sample->memory = meter_estimate(&source->meter, &sample->job, source->brokered);
    sample->measured = footprint_total(&source->meter.measured);
    if (sample->counters.own.has_memory)
        sample->memory = charged_memory(&sample->counters.own, &sample->memory);
}

void sample_free(struct sample *sample)
{
    processes_free(&sample->job);
}
