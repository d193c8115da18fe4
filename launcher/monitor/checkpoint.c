/* The thread that delivers --checkpoint-signal. Each trainer gets it once, and only when it has a handler,
 * because the default action of such a signal is to kill. Launchers and workers are passed over. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "init/deliver.h"
#include "monitor/shared.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum { SHORTEST_RETRY_MS = 50, LONGEST_RETRY_MS = 5000 };

/* One request for a checkpoint, until every trainer has had the signal. */
struct delivery {
    int64_t asked_at;
    bool may_guess, warned;
    bool begun;               /* somebody has had the signal */
    struct processes unready; /* from then on: the trainers that had no handler yet */
};

static bool is_trap(const struct member *member)
{
    return member->program == PROGRAM_SHELL && member->role == ROLE_LAUNCHER &&
           member->handler == HANDLER_PRESENT;
}

const struct member *checkpoint_mpi_launcher(const struct members *job, const struct member *trainer)
{
    const struct member *launcher = NULL;
    for (size_t i = 0; i < job->count; i++)
        if (job->items[i].role == ROLE_TRAINER && job->items[i].has_remote_ranks &&
            job->items[i].handler != HANDLER_PRESENT)
            return NULL;
    for (const struct member *above = trainer->parent; trainer->has_remote_ranks && above;
         above = above->parent) {
        if (above->handler != HANDLER_PRESENT ||
            (above->program != PROGRAM_OTHER && !above->has_remote_ranks))
            break;
        launcher = above->has_remote_ranks ? NULL : above;
    }
    return launcher;
}

/* A script that traps the signal and runs the trainer with `&` is there to pass it on. */
static bool is_left_to_trap(const struct member *trainer)
{
    for (const struct member *below = trainer; below->parent && below->handler == HANDLER_PRESENT;
         below = below->parent)
        if (is_trap(below->parent))
            return runs_in_background(&below->parent->process, &below->process);
    return false;
}

static void add_once(struct processes *list, const struct process *process)
{
    if (!processes_contain(list, process))
        LIST_APPEND(list, *process);
}

static void choose_recipients(const struct members *job, struct delivery *delivery,
                              struct processes *recipients)
{
    struct processes unready = {0};
    for (const struct member *member = job->items; member < job->items + job->count; member++) {
        if (delivery->begun && !processes_contain(&delivery->unready, &member->process))
            continue;
        if (is_trap(member))
            add_once(recipients, &member->process);
        if (member->role != ROLE_TRAINER)
            continue;
        const struct member *launcher = checkpoint_mpi_launcher(job, member);
        if (member->handler == HANDLER_NONE || (member->handler == HANDLER_UNKNOWN && !delivery->may_guess))
            LIST_APPEND(&unready, member->process);
        else if (!is_left_to_trap(member))
            add_once(recipients, launcher && !delivery->begun ? &launcher->process : &member->process);
    }
    processes_free(&delivery->unready);
    delivery->unready = unready;
}

static void warn_of_no_handler(const struct members *job)
{
    const struct label name = format_signal(job->signal);
    if (job->items[0].handler == HANDLER_UNKNOWN)
        log_warning(
            "this kernel does not show whether the job handles %s, so it was not sent on a mere forecast; "
            "if it does, send it to trainbox yourself: kill -%s %d",
            name.text, name.text + strlen("SIG"), getpid());
    else
        log_warning(
            "no trainer handles %s, the --checkpoint-signal, so it would kill the job; it will be sent "
            "once a trainer installs a handler",
            name.text);
}

/* Returns whether some trainer has yet to get the signal. */
static bool try_delivery(struct monitor *monitor, struct delivery *delivery)
{
    CLEANUP(members_free) struct members job = {.signal = monitor->settings.checkpoint_signal};
    CLEANUP(processes_free) struct processes recipients = {0};
    members_read(monitor->init, READ_ALL, &job);
    if (job.count == 0)
        return true;
    choose_recipients(&job, delivery, &recipients);
    if (!monitor_lock(monitor))
        return false;
    monitor->gatherer.evidence.checkpoint_sent |= recipients.count > 0;
    monitor_unlock(monitor);
    for (size_t i = 0; i < recipients.count; i++)
        process_signal(&recipients.items[i], job.signal);

    delivery->begun |= recipients.count > 0;
    if (!delivery->begun && !delivery->warned && !monitor->silenced) {
        delivery->warned = true;
        warn_of_no_handler(&job);
    }
    return !delivery->begun || delivery->unready.count > 0;
}

void checkpoint_run(void *argument)
{
    struct monitor *monitor = argument;
    struct delivery delivery = {0};
    enum { STOP, REQUEST };
    struct pollfd events[] = {
        [STOP] = {monitor->stop_event, POLLIN, 0}, [REQUEST] = {monitor->checkpoint_event, POLLIN, 0}};
    for (int64_t retry_at = NEVER;
         poll(events, COUNT_OF(events), ms_until(retry_at)), !events[STOP].revents;) {
        eventfd_t requests = 0;
        if (eventfd_read(monitor->checkpoint_event, &requests) == 0) {
            delivery.asked_at = now_ms();
            delivery.begun = false;
            delivery.may_guess = atomic_exchange(&monitor->checkpoint_may_guess, false);
        } else if (retry_at == NEVER) {
            continue;
        }
        const int64_t pause_ms =
            MIN(MAX((now_ms() - delivery.asked_at) / 8, SHORTEST_RETRY_MS), LONGEST_RETRY_MS);
        retry_at = try_delivery(monitor, &delivery) ? now_ms() + pause_ms : NEVER;
    }
    processes_free(&delivery.unready);
}
