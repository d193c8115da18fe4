/* The thread that watches the job's progress, and takes its stacks before they are lost. */
#include "monitor/shared.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "monitor/heartbeat.h"
#include "monitor/peers.h"
#include "monitor/spin.h"

#include <sys/param.h>

/* Stacks are taken this long before --timeout, so that the job still ends on time. */
#define BEFORE_TIMEOUT_MS (3 * SECOND_MS)

/* Times are since the job started. */
struct watch {
    struct monitor *monitor;
    struct progress progress;
    struct heartbeat heartbeat;
    struct positions peer_positions;
    struct numbers ranks_seen;
    const char *doubt;      /* see `struct look` */
    int64_t look_ms;        /* when to look next */
    int64_t last_stacks_ms; /* when to take the stacks for --timeout, or NEVER */

    /* Since the job last moved. */
    bool has_stacks;
    enum progress_level told;
};

static void look_at_heartbeat(struct watch *watch)
{
    const struct monitor *monitor = watch->monitor;
    struct process main;
    const bool is_suspended = process_read(monitor->main, &main) && (main.state == 'T' || main.state == 't');
    const bool has_beaten =
        heartbeat_has_beaten(&watch->heartbeat, monitor->settings.heartbeat, monitor->main);
    progress_update_by_heartbeat(&watch->progress, monitor_age_ms(monitor), has_beaten || is_suspended);
    watch->doubt = watch->heartbeat.doubt;
}

static void look_at_job(struct watch *watch)
{
    struct monitor *monitor = watch->monitor;
    const bool closely = progress_wants_close_look(&watch->progress);
    CLEANUP(look_free) struct look look = {0};
    look_take(monitor->init, monitor->main, closely, &look);
    positions_free(&watch->peer_positions);
    peers_note_ranks(&look.positions, &watch->ranks_seen);
    if (closely)
        peers_ask(&look, &watch->ranks_seen, &watch->peer_positions);
    look.at_ms = monitor_age_ms(monitor);
    progress_update(&watch->progress, &look);
    watch->doubt = look.doubt;
    if (progress_wants_examination(&watch->progress))
        progress_add_examination(&watch->progress, spin_examine(&watch->progress));
    json_auto_t *offer = peers_offer(&look, progress_stillness(&watch->progress));
    if (monitor_lock(monitor)) {
        control_publish_progress(monitor->borrowed.control, offer);
        monitor_unlock(monitor);
    }
}

/* Puts the job's stacks into the evidence. Returns false if the job has ended meanwhile. */
static bool take_stacks(struct watch *watch, enum progress_level level, bool is_still)
{
    struct monitor *monitor = watch->monitor;
    const struct progress *progress = &watch->progress;
    struct stall_evidence stall = {.stalled = level == PROGRESS_STALLED,
                                   .since_ms = progress->moved_ms,
                                   .noticed_ms = progress->at_ms,
                                   .slack_ms = progress->slack_ms,
                                   .is_still = is_still,
                                   .was_shown = level >= PROGRESS_NOT_MOVING,
                                   .lacks_heartbeat = !watch->heartbeat.has_existed,
                                   .lacks_peers = progress->peers.are_missing};
    dump_job(monitor->init, DUMP_BRIEF, &stall.dump);
    stall.own_positions = stall.dump.positions.count;
    positions_append(&stall.dump.positions, &watch->peer_positions);
    if (stall.dump.tree.length == 0 || !monitor_lock(monitor)) {
        dump_free(&stall.dump);
        return false;
    }
    dump_free(&monitor->gatherer.evidence.stall.dump);
    monitor->gatherer.evidence.stall = stall;
    monitor_unlock(monitor);
    return true;
}

/* The stacks stay, since a job that NCCL aborts moves once more as it dies. */
static void note_recovery(struct watch *watch)
{
    if (watch->has_stacks && monitor_lock(watch->monitor)) {
        watch->monitor->gatherer.evidence.stall.stalled = false;
        watch->monitor->gatherer.evidence.stall.moved_on_ms = watch->progress.at_ms;
        monitor_unlock(watch->monitor);
    }
    watch->has_stacks = false;
    watch->told = PROGRESS_MOVING;
}

static void judge(struct watch *watch)
{
    const struct progress *progress = &watch->progress;
    const enum progress_level level = progress_level(progress);
    if (progress->at_ms - progress->moved_ms < progress->stall_ms / 2) {
        note_recovery(watch);
    } else if (level >= PROGRESS_NOT_MOVING && level > watch->told) {
        watch->has_stacks = take_stacks(watch, level, true);
        watch->told = watch->has_stacks ? level : watch->told;
        if (watch->has_stacks)
            warn_of_stall(watch->monitor, watch->doubt);
    } else if (!watch->has_stacks) {
        /* NCCL gives up after ten minutes, just when the default --stall runs out. */
        watch->has_stacks = take_stacks(watch, PROGRESS_MOVING, true);
    }
}

static void look_and_judge(struct watch *watch)
{
    const int64_t before_ms = now_ms();
    if (watch->monitor->settings.heartbeat)
        look_at_heartbeat(watch);
    else
        look_at_job(watch);
    /* The cost is wall time, since other threads do the reading. */
    watch->look_ms = progress_next_look_ms(&watch->progress, (now_ms() - before_ms) * 1000);
    if (!watch->monitor->silenced)
        judge(watch);
}

void stalls_run(void *argument)
{
    struct monitor *monitor = argument;
    const struct settings *settings = &monitor->settings;
    struct watch watch = {.monitor = monitor,
                          .progress.stall_ms = settings->stall_ms,
                          .look_ms = settings->stall_ms > 0 ? 0 : NEVER,
                          .last_stacks_ms = NEVER};
    if (monitor->timeout_at != NEVER)
        watch.last_stacks_ms =
            monitor->timeout_at - monitor->started_at - MIN(BEFORE_TIMEOUT_MS, settings->timeout_ms / 4);
    for (int64_t next_ms; (next_ms = MIN(watch.look_ms, watch.last_stacks_ms)) != NEVER;) {
        if (!monitor_sleep(monitor, monitor->started_at + next_ms) || monitor->silenced)
            break;
        if (monitor_age_ms(monitor) >= watch.last_stacks_ms) {
            watch.last_stacks_ms = NEVER;
            take_stacks(&watch, watch.told, watch.has_stacks);
        } else if (monitor_age_ms(monitor) >= watch.look_ms) {
            look_and_judge(&watch);
        }
    }
    progress_free(&watch.progress);
    numbers_free(&watch.ranks_seen);
    positions_free(&watch.peer_positions);
}
