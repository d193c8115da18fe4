#include "monitor/progress.h"

#include "base/amount.h"
#include "base/clock.h"
#include "base/format.h"

#include <stdlib.h>

enum { SHORTEST_INTERVAL_MS = 50, STARVED_LOOKS = 3, EXAMINATIONS_NEEDED = 4 };

/* An amount counts if it is above `least`, and above `per_second` over the time that it took. */
struct rate {
    uint64_t least, per_second;
};

/* CPU time is in milliseconds. A stalled job still wakes now and then, and a poll takes a few percent. */
static const struct rate more_than_idle = {30, 10}, more_than_polling = {30, 100};
static const struct rate in_bulk = {256 * KIB, 100 * KIB}, more_than_logs = {4 * KIB, KIB};

static bool exceeds(uint64_t amount, int64_t span_ms, struct rate rate)
{
    return amount > MAX(rate.least, (uint64_t)span_ms * rate.per_second / SECOND_MS);
}

static bool meter_exceeds(struct rate_meter *meter, int64_t at_ms, uint64_t amount, struct rate rate)
{
    meter->amount += amount;
    const bool exceeded = exceeds(meter->amount, at_ms - meter->since_ms, rate);
    if (exceeded || at_ms - meter->since_ms > MINUTE_MS)
        *meter = (struct rate_meter){.since_ms = at_ms};
    return exceeded;
}

/* What happened between two looks. "Own" amounts leave out what is known to be polling. */
struct signs {
    int64_t span_ms;
    uint64_t cpu_ms, own_cpu_ms, bytes, own_bytes;
    bool has_traffic, has_own_traffic;
    bool new_state, computes, spins, starves, worker_moved;
    size_t trainers, unread, waiting, exiting, repls;
};

/* How a main thread compares with earlier looks. A polling loop only gives states that were SEEN_BEFORE. */
enum change { SAME_CALL, SEEN_BEFORE, NEW_STATE };

static enum change compare_states(struct tracked *tracked, const struct main_thread *now, bool is_busy)
{
    const struct main_thread *last = &tracked->last.main;
    /* A thread that has not run has not moved, whatever the others have done to its module's variables. */
    const bool has_slept = now->switches > 0 && now->switches == last->switches && !now->was_running &&
                           now->awaited != AWAITS_THREAD && now->awaited != AWAITS_EXIT;
    if (last->is_read && (has_slept || now->state == last->state))
        return now->written == last->written ? SAME_CALL : SEEN_BEFORE; /* a wait prints nothing */
    /* A polling loop that is caught awake can be anywhere. One that moves will show it while asleep too. */
    if (now->was_running && !is_busy && tracked->states_seen > 0)
        return SEEN_BEFORE;
    for (size_t i = 0; i < MIN(tracked->states_seen, STATES_KEPT); i++)
        if (tracked->states[i] == now->state)
            return SEEN_BEFORE;
    tracked->states[tracked->states_seen++ % STATES_KEPT] = now->state;
    return NEW_STATE;
}

static enum wait_proof find_proof(const struct observed *now, enum change change, bool is_busy)
{
    if (now->role != ROLE_TRAINER || change != SAME_CALL)
        return NOT_WAITING;
    if (now->main.awaited == AWAITS_PEERS || now->main.awaited == AWAITS_DEVICE)
        return WAITS_BY_STACK;
    return is_busy && now->main.may_spin ? MAY_BE_SPINNING : NOT_WAITING;
}

static void count_trainer(const struct main_thread *main, enum change change, enum wait_proof proof,
                          struct signs *signs)
{
    const bool is_exiting = change != NEW_STATE && main->awaited == AWAITS_EXIT;
    signs->trainers++;
    signs->unread += !main->is_read;
    signs->repls += main->is_repl;
    signs->exiting += is_exiting;
    signs->waiting +=
        proof != NOT_WAITING || is_exiting || (change == SAME_CALL && main->awaited == AWAITS_GRADIENTS);
}

static void follow_process(struct tracked *tracked, const struct observed *now, struct signs *signs)
{
    const struct main_thread *main = &now->main;
    const uint64_t cpu_ms = excess(now->cpu_ms, tracked->last.cpu_ms);
    const uint64_t bytes = excess(now->bytes, tracked->last.bytes);
    /* A process that wants the CPU and hardly gets it is slow, not stalled. */
    tracked->runnable_looks = now->is_runnable ? tracked->runnable_looks + 1 : 0;
    const bool starves = tracked->runnable_looks >= STARVED_LOOKS;
    const bool is_busy =
        exceeds(cpu_ms, signs->span_ms, more_than_polling) || (starves && !now->starts_ranks);
    const enum change change = main->is_read ? compare_states(tracked, main, is_busy) : SEEN_BEFORE;
    const bool polls = now->starts_ranks || main->awaited == AWAITS_FILE_LOCK || main->awaited == AWAITS_DATA;
    /* A download that is one call still wakes its thread for each piece. */
    const bool receives = main->on_socket && main->awaited == AWAITS_UNKNOWN && signs->has_own_traffic &&
                          (main->switches == 0 || main->switches != tracked->last.main.switches);
    tracked->proof = find_proof(now, change, is_busy);

    signs->cpu_ms += cpu_ms;
    signs->bytes += bytes;
    signs->own_cpu_ms += polls || tracked->proof != NOT_WAITING ? 0 : cpu_ms;
    signs->own_bytes += now->starts_ranks ? 0 : bytes;
    signs->starves |= starves;
    signs->computes |= is_busy && tracked->proof == NOT_WAITING;
    signs->spins |= tracked->proof == MAY_BE_SPINNING;
    if (now->role == ROLE_WORKER) /* workers are read only in close looks, so the first state is no news */
        signs->worker_moved |= change == NEW_STATE && tracked->last.main.is_read;
    else
        signs->new_state |= change == NEW_STATE || receives;
    if (now->role == ROLE_TRAINER)
        count_trainer(main, change, tracked->proof, signs);
    tracked->last = *now;
}

/* Both lists are mostly in the same order, so the search starts at the same index. */
static struct tracked find_tracked(const struct progress *progress, const struct observed *now, size_t index)
{
    for (size_t i = 0; i < progress->processes.count; i++) {
        const struct tracked *tracked = &progress->processes.items[(index + i) % progress->processes.count];
        if (tracked->last.pid == now->pid && tracked->last.start_ticks == now->start_ticks)
            return *tracked;
    }
    return (struct tracked){0};
}

static bool follow_traffic(struct traffic *last, const struct traffic *now, uint64_t *bytes)
{
    const bool changed = now->bytes != last->bytes || now->connections != last->connections;
    *bytes += excess(now->bytes, last->bytes);
    *last = *now;
    return changed;
}

static struct signs follow_job(struct progress *progress, const struct look *look)
{
    struct signs signs = {.span_ms = look->at_ms - progress->at_ms};
    signs.has_traffic = follow_traffic(&progress->traffic, &look->traffic, &signs.bytes);
    signs.has_own_traffic = follow_traffic(&progress->own_traffic, &look->own_traffic, &signs.own_bytes);
    struct tracked *processes = xcalloc(look->processes.count, sizeof *processes);
    for (size_t i = 0; i < look->processes.count; i++) {
        processes[i] = find_tracked(progress, &look->processes.items[i], i);
        follow_process(&processes[i], &look->processes.items[i], &signs);
    }
    free(progress->processes.items);
    progress->processes.items = processes;
    progress->processes.count = look->processes.count;
    return signs;
}

static void note_movement(struct progress *progress, int64_t at_ms, int64_t span_ms)
{
    /* What the very first look finds is only the start of the job. */
    progress->moved_ms = progress->at_ms == 0 ? 0 : at_ms;
    progress->slack_ms = span_ms;
    progress->examinations = 0;
}

/* A look that comes very late means that trainbox was paused along with the job, by Ctrl-Z or `docker pause`.
 * That time is no stall. */
static void skip_pause(struct progress *progress, int64_t at_ms)
{
    const int64_t longest_ms = MAX(progress->stall_ms / 4, 2 * (int64_t)SHORTEST_INTERVAL_MS);
    const int64_t paused_ms = MAX(at_ms - progress->at_ms - longest_ms, 0);
    progress->moved_ms += paused_ms;
    progress->spun_ms += paused_ms;
    progress->stirred_ms += paused_ms;
    progress->active_ms += paused_ms;
    progress->slack_ms += paused_ms;
}

void progress_update(struct progress *progress, const struct look *look)
{
    const int64_t at_ms = look->at_ms;
    skip_pause(progress, at_ms);
    const struct signs signs = follow_job(progress, look);
    const bool uses_cpu = meter_exceeds(&progress->any_cpu, at_ms, signs.cpu_ms, more_than_idle);
    const bool uses_own_cpu = meter_exceeds(&progress->own_cpu, at_ms, signs.own_cpu_ms, more_than_idle);
    const bool moves_bulk = meter_exceeds(&progress->bulk_data, at_ms, signs.bytes, in_bulk);
    const bool moves_data = meter_exceeds(&progress->more_than_logs, at_ms, signs.own_bytes, more_than_logs);
    const bool is_prompt = look->prompt == PROMPT_OPEN;
    const bool is_active = uses_cpu || signs.starves || signs.bytes > 0 || signs.has_traffic || is_prompt;
    /* Without every trainer's stack, nothing tells work from polling. A shell or a REPL is at home at its
     * prompt. */
    const bool is_opaque = signs.trainers == 0 || signs.unread > 0;
    if (signs.new_state || signs.computes || moves_bulk || look->is_suspended || (is_opaque && is_active) ||
        (is_prompt && signs.repls > 0))
        note_movement(progress, at_ms, signs.span_ms);

    /* Once all trainers are in known waits, the rest of the job can only be logging. But at the exit, a
     * thread may be sending the results somewhere. */
    const bool stirs =
        signs.waiting < signs.trainers
            ? uses_own_cpu || signs.own_bytes > 0 || signs.has_own_traffic || signs.worker_moved
            : signs.exiting > 0 && (uses_own_cpu || moves_data || signs.worker_moved);
    if (stirs || is_prompt)
        progress->stirred_ms = at_ms;
    if (signs.spins)
        progress->spun_ms = at_ms;
    if (is_active)
        progress->active_ms = at_ms;
    progress->has_waiting_trainer = signs.waiting > signs.exiting;
    progress->peers = look->peers;
    progress->look_cpu_us = look->cpu_us;
    progress->at_ms = at_ms;
}

void progress_update_by_heartbeat(struct progress *progress, int64_t at_ms, bool has_beaten)
{
    skip_pause(progress, at_ms);
    if (has_beaten)
        note_movement(progress, at_ms, at_ms - progress->at_ms);
    progress->at_ms = at_ms;
}

void progress_free(struct progress *progress)
{
    free(progress->processes.items);
}

/* Examinations are spread over --stall: after one, three, five and seven eighths of it. */
bool progress_wants_examination(const struct progress *progress)
{
    bool has_waiter = false;
    for (size_t i = 0; i < progress->processes.count; i++)
        has_waiter |= progress->processes.items[i].proof != NOT_WAITING;
    return has_waiter && (progress->at_ms - progress->moved_ms) / (1 + 2 * (int64_t)progress->examinations) >=
                             progress->stall_ms / 8;
}

void progress_add_examination(struct progress *progress, uint64_t spin_state)
{
    if (spin_state == 0 || (progress->examinations > 0 && spin_state != progress->spin_state))
        note_movement(progress, progress->at_ms, 0);
    else
        progress->examinations++;
    progress->spin_state = spin_state;
}

bool progress_wants_close_look(const struct progress *progress)
{
    return progress->at_ms - progress->moved_ms >= progress->stall_ms / 4;
}

/* Looks take a small share of a CPU, and a larger one once the job has stopped moving. The last of them comes
 * just as --stall runs out. However short --stall is, they never take more than that larger share. A job that
 * is costly to read is then judged late, and by no fewer than four looks: see skip_pause(). */
int64_t progress_next_look_ms(const struct progress *progress, int64_t cost_us)
{
    enum { MOVING_SHARE = 1500, STILL_SHARE = 20 };
    const int64_t unmoved_ms = progress->at_ms - progress->moved_ms, stall_ms = progress->stall_ms;
    const bool is_deciding = unmoved_ms > 0 && unmoved_ms < stall_ms;
    const int64_t paced_ms = cost_us * (is_deciding ? STILL_SHARE : MOVING_SHARE) / 1000;
    const int64_t interval_ms = MIN(MAX(paced_ms, stall_ms / 32), stall_ms / 8);
    const int64_t shortest_ms = MAX(progress->look_cpu_us * STILL_SHARE / 1000, SHORTEST_INTERVAL_MS);
    return progress->at_ms +
           MAX(is_deciding ? MIN(interval_ms, stall_ms - unmoved_ms) : interval_ms, shortest_ms);
}

struct stillness progress_stillness(const struct progress *progress)
{
    const bool only_waits = progress->examinations >= EXAMINATIONS_NEEDED;
    const int64_t moved_ms = only_waits ? progress->moved_ms : MAX(progress->moved_ms, progress->spun_ms);
    return (struct stillness){progress->at_ms - moved_ms,
                              progress->at_ms - MAX(moved_ms, progress->stirred_ms)};
}

enum progress_level progress_level(const struct progress *progress)
{
    const struct peers *peers = &progress->peers;
    const struct stillness own = progress_stillness(progress);
    const int64_t unmoved_ms = MIN(own.unmoved_ms, peers->are_seen ? peers->unmoved_ms : NEVER);
    const int64_t stuck_ms = MIN(own.stuck_ms, peers->are_seen ? peers->stuck_ms : NEVER);
    if (unmoved_ms < progress->stall_ms)
        return PROGRESS_MOVING;
    if (stuck_ms < progress->stall_ms)
        return stuck_ms <= progress->stall_ms / 2 ? PROGRESS_NOT_MOVING : PROGRESS_UNDECIDED;
    /* The ranks here may be waiting for one on another node that is hard at work. */
    const bool may_await_peer =
        progress->has_waiting_trainer || progress->at_ms - progress->active_ms < progress->stall_ms;
    return peers->are_missing && may_await_peer ? PROGRESS_NOT_MOVING : PROGRESS_STALLED;
}
