#include "init/teardown.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "base/text.h"
#include "proc/job.h"

#include <search.h>
#include <signal.h>
#include <sys/param.h>

/* Time for a logger to drain its pipe. */
#define GRACE_MS (2 * SECOND_MS)
enum { RESCAN_MS = 50, MOST_NAMES = 5 };

static int compare_processes(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->start_ticks > b->start_ticks) - (a->start_ticks < b->start_ticks);
}

static bool was_asked(const struct teardown *teardown, const struct process *process)
{
    return tfind(process, &teardown->asked, compare_processes) != NULL;
}

/* Returns whether this is the first time. */
static bool mark_asked(struct teardown *teardown, const struct process *process)
{
    if (was_asked(teardown, process))
        return false;
    struct process *copy = xcalloc(1, sizeof *copy);
    *copy = *process;
    tsearch(copy, &teardown->asked, compare_processes);
    return true;
}

static void ask(struct teardown *teardown, const struct process *process, int signal)
{
    struct recipients recipients = {.left_to_trap = teardown->left_to_trap};
    CLEANUP(members_free) struct members job = {.signal = signal};
    deliver(process, &job, &recipients);
    teardown->left_to_trap = recipients.left_to_trap;
    teardown->trap_signal = signal;
    for (size_t i = 0; i < recipients.signalled.count; i++) {
        const struct process *asked = &recipients.signalled.items[i];
        if (process_disposition(asked, signal) != IGNORES && mark_asked(teardown, asked))
            LIST_APPEND(&teardown->saving, *asked);
    }
    processes_free(&recipients.signalled);
}

void teardown_ask(struct teardown *teardown, pid_t main, int signal)
{
    struct process process = {.pid = main};
    process_read(main, &process);
    ask(teardown, &process, signal);
}

void teardown_note_interrupt(struct teardown *teardown, pid_t group, int signal)
{
    CLEANUP(processes_free) struct processes topmost = {0};
    job_topmost(getpid(), &topmost);
    for (size_t i = 0; i < topmost.count; i++)
        if (topmost.items[i].group == group && process_disposition(&topmost.items[i], signal) == HANDLES)
            mark_asked(teardown, &topmost.items[i]);
}

static bool any_still_saving(struct teardown *teardown)
{
    struct processes *saving = &teardown->saving;
    while (saving->count > 0 && !process_is_alive(&saving->items[saving->count - 1]))
        saving->count--;
    return saving->count > 0;
}

bool teardown_forward(struct teardown *teardown, int signal)
{
    /* If a trainer outlived its shell and is still saving, it gets the signal in place of the main process.
     * If none is, the sender wants the run to end, so skip the grace. */
    if (!any_still_saving(teardown))
        teardown->quiet_until = now_ms();
    for (size_t i = 0; i < teardown->saving.count; i++)
        process_signal(&teardown->saving.items[i], signal);
    return teardown->saving.count > 0;
}

/* We cannot tell whether the shell's trap forwarded the signal, so send it again. A duplicate is safer than a
 * trainer that never saves, or one that is killed at a deadline. */
static void ask_those_left_to_trap(struct teardown *teardown)
{
    CLEANUP(processes_free) struct processes left_to_trap = teardown->left_to_trap;
    teardown->left_to_trap = (struct processes){0};
    for (size_t i = 0; i < left_to_trap.count; i++)
        if (!was_asked(teardown, &left_to_trap.items[i]) && process_is_alive(&left_to_trap.items[i]))
            ask(teardown, &left_to_trap.items[i], teardown->trap_signal);
}

void teardown_start_deadline(struct teardown *teardown)
{
    if (teardown->kill_at == NEVER)
        teardown->kill_at = now_ms() + teardown->stop_timeout_ms;
}

static void stop_topmost(struct teardown *teardown)
{
    CLEANUP(processes_free) struct processes topmost = {0};
    CLEANUP(processes_free) struct processes readers = {0};
    const size_t known = teardown->stopped.signalled.count;
    CLEANUP(members_free) struct members job = {.signal = teardown->stop_signal};
    job_topmost(getpid(), &topmost);
    /* Backwards, so that the end of a pipeline gets the signal before its input ends. */
    for (size_t i = topmost.count; i-- > 0;) {
        const struct process *process = &topmost.items[i];
        const bool asked = was_asked(teardown, process);
        if (process_is_dead(process))
            continue;
        if (!asked && only_reads_job_output(process, &job)) {
            LIST_APPEND(&readers, *process);
            continue;
        }
        teardown->readers_until = now_ms() + GRACE_MS;
        if (!asked)
            deliver(process, &job, &teardown->stopped);
    }
    for (size_t i = 0; i < readers.count && now_ms() >= teardown->readers_until; i++)
        deliver(&readers.items[i], &job, &teardown->stopped);
    for (size_t i = known; i < teardown->stopped.signalled.count; i++)
        mark_asked(teardown, &teardown->stopped.signalled.items[i]);
}

static bool grace_is_over(struct teardown *teardown)
{
    if (any_still_saving(teardown))
        return false;
    if (teardown->quiet_until == 0)
        teardown->quiet_until = now_ms() + MIN(teardown->stop_timeout_ms, GRACE_MS);
    if (now_ms() < teardown->quiet_until)
        return false;
    ask_those_left_to_trap(teardown);
    return !any_still_saving(teardown);
}

void teardown_step(struct teardown *teardown)
{
    const int64_t before_us = thread_cpu_us();
    if (grace_is_over(teardown)) {
        teardown_start_deadline(teardown);
        if (now_ms() < teardown->kill_at)
            stop_topmost(teardown);
    }
    teardown->last_step = (struct teardown_step){.ended_at = now_ms(), .cpu_us = thread_cpu_us() - before_us};
}

/* A child's exit makes orphans of its own children, so look for them at once, or each generation would cost a
 * whole rescan. Resting for as long as the last step took keeps thousands of exits from filling a CPU. An
 * orphan from deeper in the tree is adopted without any event, and only a rescan finds it. */
int64_t teardown_next_step_at(const struct teardown_step *last)
{
    return last->ended_at + (last->child_exited_since ? MIN(last->cpu_us / 1000, RESCAN_MS) : RESCAN_MS);
}

/* "3 processes (python3, sleep)" */
static void describe(struct text *line, const struct processes *processes, size_t total)
{
    const char *names[MOST_NAMES + 1];
    size_t count = 0;
    for (size_t i = 0; i < processes->count && count < COUNT_OF(names); i++) {
        size_t at = 0;
        while (at < count && !equal(names[at], processes->items[i].name))
            at++;
        if (at == count)
            names[count++] = processes->items[i].name;
    }
    text_printf(line, "%zu process%s (", total, total == 1 ? "" : "es");
    for (size_t i = 0; i < count; i++)
        text_printf(line, "%s%s", i > 0 ? ", " : "", i < MOST_NAMES ? names[i] : "...");
    text_printf(line, ")");
}

void teardown_log(const struct teardown *teardown, const struct processes *killed, size_t killed_count)
{
    CLEANUP(text_free) struct text line = {0};
    if (teardown->stopped.signalled.count > 0) {
        text_printf(&line, "sent %s to ", format_signal(teardown->stop_signal).text);
        describe(&line, &teardown->stopped.signalled, teardown->stopped.signalled.count);
        text_printf(&line, " that the job left running%s", killed->count > 0 ? "; " : "");
    }
    if (killed->count > 0) {
        text_printf(&line, "killed ");
        describe(&line, killed, killed_count);
        text_printf(&line, " still there after --stop-timeout %s",
                    format_duration(teardown->stop_timeout_ms).text);
    }
    if (line.length > 0)
        log_warning("%s", line.data);
}
