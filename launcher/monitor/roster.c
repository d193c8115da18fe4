#include "monitor/roster.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/format.h"
#include "proc/meminfo.h"
#include "proc/sparse.h"

#include <math.h>
#include <sys/resource.h>

enum { MOST_INTERPRETERS = 256, ATTEMPTS = 4 };

static void close_interpreter(struct entry *entry)
{
    python_stack_free(&entry->stack);
    if (!entry->interpreter)
        return;
    python_places_free(entry->interpreter->python.places);
    interpreter_close(entry->interpreter);
    free(entry->interpreter);
    entry->interpreter = NULL;
}

static void open_interpreter(struct roster *roster, struct entry *entry)
{
    entry->interpreter = xcalloc(1, sizeof *entry->interpreter);
    interpreter_open(entry->member.process.pid, entry->interpreter);
    roster->is_denied |= entry->interpreter->is_denied && entry->member.role == ROLE_TRAINER;
    images_free(&entry->interpreter->images);
    if (entry->interpreter->match == KNOWN_PYTHON)
        entry->interpreter->python.places = python_places_create();
    else
        close_interpreter(entry);
}

/* Each interpreter holds a descriptor, and the rest of the supervisor needs some too. Trainers come first. */
static void open_interpreters(struct roster *roster)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    size_t left = MIN(files.rlim_cur / 4, MOST_INTERPRETERS);
    for (enum role role = ROLE_TRAINER; role <= ROLE_WORKER; role++) {
        for (struct entry *entry = roster->entries; entry < roster->entries + roster->count; entry++) {
            if (entry->member.role != role || !roster->sightings[entry - roster->entries].trainer)
                continue;
            /* One that showed no stack may have been replaced by an exec. */
            if (left == 0 || entry->stack.count == 0)
                close_interpreter(entry);
            if (left > 0 && !entry->interpreter)
                open_interpreter(roster, entry);
            left -= left > 0;
        }
    }
}

/* Takes the entry of this process out of the earlier roster, or makes a new one. */
static struct entry carry_over(struct roster *earlier, const struct member *member)
{
    const struct process *now = &member->process;
    struct entry entry = {.cpus = NAN};
    for (struct entry *old = earlier->entries; old < earlier->entries + earlier->count; old++) {
        const struct process *then = &old->member.process;
        if (then->pid != now->pid || then->start_ticks != now->start_ticks)
            continue;
        entry = *old;
        entry.cpus = (double)ticks_to_ms(excess(now->cpu_ticks, then->cpu_ticks)) /
                     (double)MAX(now_ms() - earlier->refreshed_at, 1);
        entry.major_faults = excess(now->major_faults, then->major_faults);
        *old = (struct entry){0};
        break;
    }
    /* A worker whose trainer has died looks like a trainer itself. */
    entry.is_orphan |= entry.member.role == ROLE_WORKER && entry.member.process.parent != now->parent;
    entry.member = *member;
    entry.member.role = entry.is_orphan ? ROLE_WORKER : member->role;
    entry.member.parent = NULL;
    return entry;
}

static void read_status(struct entry *entry, struct strain *strain)
{
    const pid_t pid = entry->member.process.pid;
    CLEANUP(text_free) struct text status = {0};
    process_read_status(pid, &status);
    entry->own_pid = parse_inner_pid(pid, text_string(&status)).pid;
    entry->shares_much |= bytes_in_field(text_string(&status), "RssShmem") >= HUGE_PAGE_BYTES;
    const uint64_t swapped = bytes_in_field(text_string(&status), "VmSwap");
    /* Mapped files cause major faults too. Those of swap come with a change in what is swapped. */
    strain->major_faults += swapped != entry->swapped ? entry->major_faults : 0;
    strain->swapped += entry->swapped = swapped;
}

/* Ranks may each be bound to CPUs of their own, so this takes those of all. */
static void count_cpus_and_threads(const struct roster *roster, struct strain *strain)
{
    struct cpus all = {0}, own;
    for (size_t i = 0; i < roster->count; i++) {
        const struct process *process = &roster->entries[i].member.process;
        if (!roster->entries[i].interpreter ||
            sched_getaffinity(process->pid, sizeof own.bits, own.bits) != 0)
            continue;
        CPU_OR_S(sizeof all.bits, all.bits, all.bits, own.bits);
        strain->pool_threads += process->threads > 1 ? count_running_siblings(process->pid) : 0;
        strain->readings = 1;
    }
    strain->cpus = CPU_COUNT_S(sizeof all.bits, all.bits);
}

static struct sighting introduce(const struct roster *roster, const struct members *job, size_t index)
{
    const struct member *member = &job->items[index], *trainer = member;
    while (trainer && trainer->role != ROLE_TRAINER)
        trainer = trainer->parent;
    const bool takes_part =
        trainer && !roster->entries[index].is_orphan && (member == trainer || member->role == ROLE_WORKER);
    return (struct sighting){.trainer = takes_part ? &roster->sightings[trainer - job->items] : NULL,
                             .rank = member->rank,
                             .pid = roster->entries[index].own_pid,
                             .situation = {.is_worker = member->role == ROLE_WORKER,
                                           .has_peers = member->in_collective || member->ranks > 1}};
}

uint64_t roster_refresh(struct roster *roster, pid_t init, struct strain *strain)
{
    CLEANUP(members_free) struct members job = {0};
    CLEANUP(roster_free) struct roster earlier = *roster;
    members_read(init, READ_ALL, &job);
    *roster = (struct roster){xcalloc(job.count + 1, sizeof *roster->entries),
                              xcalloc(job.count + 1, sizeof *roster->sightings), job.count, now_ms(), false};
    for (size_t i = 0; i < job.count; i++) {
        roster->entries[i] = carry_over(&earlier, &job.items[i]);
        read_status(&roster->entries[i], strain);
        roster->sightings[i] = introduce(roster, &job, i);
        if (!roster->sightings[i].trainer)
            close_interpreter(&roster->entries[i]);
    }
    open_interpreters(roster);
    count_cpus_and_threads(roster, strain);
    uint64_t ended = 0;
    for (size_t i = 0; i < earlier.count; i++)
        ended += earlier.entries[i].member.role == ROLE_WORKER;
    return ended;
}

void roster_add_gpus(struct roster *roster, const struct gpu_evidence *gpus)
{
    const struct gpu_holders *holders = &gpus->live.holders;
    for (size_t i = 0; i < roster->count; i++) {
        struct entry *entry = &roster->entries[i];
        roster->sightings[i].situation.has_gpu = gpus->was_opened;
        entry->gpu_memory = 0;
        for (size_t j = 0; j < holders->count; j++)
            if (holders->items[j].in_job && holders->items[j].pid == entry->member.process.pid)
                entry->gpu_memory += holders->items[j].memory;
    }
}

/* The work may be in another thread while the main one waits in a library. Ray trains in one, and a
 * DataLoader's worker sends its batches from one. */
static enum activity look_at_other_threads(struct python python, struct entry *entry)
{
    CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
    python_read_stacks(python, &stacks);
    for (struct python_stack *stack = stacks.items; stack < stacks.items + stacks.count; stack++) {
        const struct python_stack own = own_frames(stack);
        const enum activity activity = stack->cut_short ? ACTIVITY_UNKNOWN : activity_in(&own);
        if (activity > ACTIVITY_IDLE) {
            const struct python_stack main = entry->stack;
            entry->stack = *stack;
            *stack = main;
            return activity;
        }
    }
    return ACTIVITY_UNKNOWN;
}

static void look_at(struct entry *entry, struct sighting *sighting)
{
    struct cached_memory cached;
    struct python python = entry->interpreter->python;
    python.memory = &cached.memory;
    /* A stack that changes as it is read breaks off. Dropping those would slight the code that calls most. */
    for (int attempt = 0; attempt == 0 || (attempt < ATTEMPTS && entry->stack.cut_short); attempt++) {
        python_stack_free(&entry->stack);
        cached_memory_init(&cached, &entry->interpreter->fd);
        python_read_main_stack(python, &entry->stack);
    }
    if (entry->stack.count == 0 || entry->stack.cut_short)
        return;
    struct python_stack own = own_frames(&entry->stack);
    enum activity known = activity_in(&own);
    if (known <= ACTIVITY_IDLE && !sighting->situation.is_running &&
        python_code_owner(entry->stack.items) != CODE_OF_USER) {
        const enum activity elsewhere = look_at_other_threads(python, entry);
        sighting->situation.is_running = elsewhere != ACTIVITY_UNKNOWN;
        known = MAX(known, elsewhere);
        own = own_frames(&entry->stack);
    }
    if (known == ACTIVITY_SHARING && !entry->shares_much && sighting->situation.is_worker)
        read_status(entry, &(struct strain){0});
    sighting->situation.shares_much = entry->shares_much;
    sighting->is_known_call = known > ACTIVITY_IDLE;
    sighting->activity = activity_settle(known, sighting->situation);
    sighting->frame = python_telling_frame(&own);
    entry->is_ready |= sighting->activity == ACTIVITY_IDLE || part_of(sighting->activity) == PART_DATA;
    entry->busy_history = (uint16_t)(entry->busy_history << 1 | (sighting->activity != ACTIVITY_IDLE));
    sighting->was_busy_lately = entry->busy_history != 0;
}

/* A trainer that waits for a batch really waits for its workers to start, if none of them loads yet and some
 * are not ready to. Returns false if it has no workers at all. */
static bool tell_starting_from_awaiting(struct roster *roster, struct sighting *trainer)
{
    bool has_worker = false, is_loading = false, is_starting = false;
    for (const struct sighting *worker = trainer + 1; worker < roster->sightings + roster->count; worker++) {
        if (worker->trainer != trainer)
            continue;
        has_worker = true;
        is_loading |= part_of(worker->activity) == PART_DATA;
        is_starting |=
            worker->activity != ACTIVITY_UNKNOWN && !roster->entries[worker - roster->sightings].is_ready;
    }
    if (is_starting && !is_loading)
        trainer->activity = ACTIVITY_STARTING_WORKERS;
    return has_worker;
}

enum roster_state roster_sample(struct roster *roster)
{
    bool is_outdated = false, is_changing = false;
    for (size_t i = 0; i < roster->count; i++) {
        struct sighting *sighting = &roster->sightings[i];
        struct entry *entry = &roster->entries[i];
        struct process thread;
        sighting->activity = ACTIVITY_UNKNOWN;
        sighting->frame = NULL;
        if (!entry->interpreter)
            continue;
        if (process_read_thread(entry->member.process.pid, entry->member.process.pid, &thread) &&
            !process_is_dead(&thread)) {
            sighting->situation.is_running = thread.state == 'R';
            /* The time for which a job is suspended is not its own. */
            if (thread.state != 'T' && thread.state != 't')
                look_at(entry, sighting);
        } else {
            is_outdated = true;
        }
    }
    for (struct sighting *sighting = roster->sightings; sighting < roster->sightings + roster->count;
         sighting++) {
        is_changing |= sighting->activity == ACTIVITY_STARTING_WORKERS;
        if (sighting->activity == ACTIVITY_AWAITING_WORKERS)
            is_outdated |= !tell_starting_from_awaiting(roster, sighting);
    }
    return is_outdated ? ROSTER_OUTDATED : is_changing ? ROSTER_CHANGING : ROSTER_CURRENT;
}

void roster_forget_code(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->entries[i].interpreter)
            python_places_clear(roster->entries[i].interpreter->python.places);
}

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        close_interpreter(&roster->entries[i]);
    free(roster->entries);
    free(roster->sightings);
    *roster = (struct roster){0};
}
