#include "verdict/gather.h"

#include "base/amount.h"
#include "base/clock.h"
#include "base/format.h"

#include <signal.h>
#include <sys/wait.h>

enum { OWN_VICTIM_WAIT_MS = 200 };

static struct ceiling fatal_ceiling(const struct gatherer *gatherer, const struct counters *now)
{
    const struct counters *before = gatherer->settled.host.total > 0 ? &gatherer->settled : now;
    return ceiling_hit(gatherer->settings, before, now, footprint_total(&gatherer->memory.latest));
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

static uint64_t new_kills(const struct gatherer *gatherer, const struct counters *now)
{
    return now->own.has_memory ? excess(now->own.oom_kills, gatherer->settled.own.oom_kills)
                               : excess(now->enclosing.oom_kills, gatherer->settled.enclosing.oom_kills);
}

/* Whether a process that vanished was large enough to be a victim. A small one may have exited by itself. */
static bool is_sizeable(const struct process *victim, const struct ceiling *ceiling)
{
    return process_resident_bytes(victim) >= ceiling->size / 20;
}

/* The kernel counts a kill before the victim exits. If we sampled the victim in between, we know its real
 * size, so a higher bar applies than in is_sizeable(). */
static bool is_large(const struct process *victim, const struct ceiling *ceiling)
{
    return process_resident_bytes(victim) >= ceiling->size / 5;
}

/* Kills within ten seconds of each other are one event. The explanation uses the history before the first. */
static void record_kills(struct gatherer *gatherer, int64_t at_ms, const struct counters *now,
                         struct process victim)
{
    struct oom_evidence *oom = &gatherer->evidence.oom;
    if (!oom->shortage.seen || at_ms - oom->shortage.at_ms > 10 * SECOND_MS) {
        oom->before = gatherer->memory;
        oom->before.ceiling = fatal_ceiling(gatherer, now);
        oom->victim = is_sizeable(&victim, &oom->before.ceiling) ? victim : (struct process){0};
    }
    oom->shortage = (struct shortage){true, at_ms};
    oom->kills += new_kills(gatherer, now);
    oom->inferred = !now->own.has_memory;
    gatherer->unclaimed_kill.seen = false;
}

/* Without a cgroup of its own, the job shares the count of kills with others. The kernel kills the largest
 * process, so the kill is the job's only if it lost one that could have been the largest: a large one, or any
 * sizeable one if the others held almost no memory. */
static bool could_be_victim(const struct gatherer *gatherer, const struct process *victim,
                            const struct ceiling *ceiling)
{
    const uint64_t neighbours =
        excess(ceiling->size, ceiling->room + footprint_total(&gatherer->memory.latest));
    return is_large(victim, ceiling) ||
           (!gatherer->unclaimed_kill.seen && process_resident_bytes(victim) >= 4 * MIB &&
            neighbours < ceiling->size / 10);
}

void gather_oom_kills(struct gatherer *gatherer, const struct sample *sample)
{
    const struct counters *now = &sample->counters;
    if (new_kills(gatherer, now) == 0)
        return;
    const struct process victim = find_victim(&gatherer->job, &sample->job);
    const struct ceiling ceiling = fatal_ceiling(gatherer, now);
    const int64_t counted_ms = gatherer->unclaimed_kill.seen ? gatherer->unclaimed_kill.at_ms : sample->at_ms;
    /* The kernel counts a kill before its victim dies. A kill in the job's own group is certainly the job's,
     * so wait only briefly for the victim to show: it may have started and died between two samples. */
    const bool found = !now->own.has_memory            ? could_be_victim(gatherer, &victim, &ceiling)
                       : gatherer->unclaimed_kill.seen ? is_large(&victim, &ceiling)
                                                       : is_sizeable(&victim, &ceiling);
    if (!found && (!now->own.has_memory || sample->at_ms - counted_ms < OWN_VICTIM_WAIT_MS)) {
        gatherer->unclaimed_kill = (struct shortage){true, counted_ms};
        return;
    }
    record_kills(gatherer, now->own.has_memory ? counted_ms : sample->at_ms, now,
                 found ? victim : (struct process){0});
    gatherer->evidence.oom.took_main |= !sample->main_alive || victim.pid == sample->main;
}

static bool died_of_sigkill(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                    : WEXITSTATUS(wait_status) == STATUS_SIGNAL_BASE + SIGKILL;
}

/* After the job has ended we cannot see which process vanished. A kill in an enclosing group then counts as
 * the job's if the job failed and was large enough. Files in /dev/shm add to no process's size, so where they
 * hold most of the limit, a job of any size can be the victim. */
static bool ended_like_victim(const struct gatherer *gatherer, const struct counters *now,
                              const struct ending *ending)
{
    const uint64_t size = MAX(ending->largest_process, footprint_total(&gatherer->memory.latest));
    const uint64_t ceiling = fatal_ceiling(gatherer, now).size;
    if (died_of_sigkill(ending->wait_status) && now->enclosing.shared > ceiling / 2)
        return true;
    return ending->wait_status != 0 && size >= ceiling / (died_of_sigkill(ending->wait_status) ? 5 : 2);
}

/* Names the victim after the job has ended, if that is certain enough. Among several processes of similar
 * size it could be any. If there was only the main process, its exit status shows whether it was killed. */
static struct process last_victim(const struct gatherer *gatherer, const struct ending *ending)
{
    const struct process largest = find_victim(&gatherer->job, &(struct processes){0});
    if (gatherer->job.count == 1)
        return died_of_sigkill(ending->wait_status) ? largest : (struct process){0};
    for (size_t i = 0; i < gatherer->job.count; i++) {
        const struct process *other = &gatherer->job.items[i];
        if (other->pid != largest.pid && other->resident_pages > largest.resident_pages / 2)
            return (struct process){0};
    }
    const bool was_close = process_resident_bytes(&largest) >= gatherer->memory.ceiling.room;
    return was_close ? largest : (struct process){0};
}

void gather_last_oom_kill(struct gatherer *gatherer, const struct counters *now, const struct ending *ending)
{
    if (new_kills(gatherer, now) > 0 && ending->reason != END_MEMORY &&
        (now->own.has_memory || ended_like_victim(gatherer, now, ending)))
        record_kills(gatherer, ending->duration_ms, now, last_victim(gatherer, ending));
}
