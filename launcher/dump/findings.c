#include "dump/snapshot.h"

#include "base/cleanup.h"
#include "base/format.h"

#include <sys/wait.h>

enum { FINDINGS_LIMIT = 2048 };

static const char *const advice[] = {
    [FINDING_ZOMBIES] = "",
    [FINDING_DEAD_WORKER] =
        "  Find out why the worker ended, and make its parent wait with a timeout, or check is_alive().\n",
    [FINDING_FORK_DEADLOCK] =
        "  fork() copies locks but not threads: the lock was probably held by a thread of the parent, or "
        "belongs\n"
        "  to a thread pool (OpenCV, OpenMP) that the child lacks. Start workers with \"spawn\" or "
        "\"forkserver\"\n"
        "  (DataLoader: multiprocessing_context=\"spawn\"), or turn such pools off with --threads 1.\n",
};

/* The main thread's innermost frame in the user's own code, else its innermost; or NULL. */
static const struct python_frame *most_relevant_frame(const struct snapshot *snapshot)
{
    const struct python_stack *stack =
        snapshot->threads.count > 0 ? stack_of(snapshot, snapshot->threads.items) : NULL;
    return python_user_frame(stack) ?: stack ? stack->items : NULL;
}

/* Whether this is a forked child in which every thread waits on a private futex, which only another of its
 * own threads could wake. An idle worker does not match: its queue's lock is shared between processes. */
static bool is_deadlocked_fork(const struct process *process, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (!snapshot->threads.items[i].needs_sibling || snapshot->threads.items[i].has_timeout)
            return false;
    return snapshot->threads.count == process->threads && process->forked_without_exec;
}

static void set_location(const struct python_frame *frame, struct dump *dump)
{
    if (!frame)
        return;
    text_free(&dump->location);
    append_place(&dump->location, frame);
}

/* Adds `line` to the findings, with the frame's place. Past FINDINGS_LIMIT a line is added only if it is of a
 * more serious kind than all before it. */
static void record(enum finding_kind finding, const struct text *line, const struct python_frame *frame,
                   struct dump *dump)
{
    if (finding <= dump->finding && dump->findings.length > FINDINGS_LIMIT)
        return;
    text_printf(&dump->findings, "  %s", text_string(line));
    if (frame) {
        text_printf(&dump->findings, ", at ");
        append_place(&dump->findings, frame);
    }
    text_printf(&dump->findings, "\n");
    if (finding <= dump->finding)
        return;
    dump->finding = finding;
    text_free(&dump->advice);
    text_printf(&dump->advice, "%s", advice[finding]);
    set_location(frame, dump);
}

static void add_deadlock(const struct process *process, const struct snapshot *snapshot, struct dump *dump)
{
    CLEANUP(text_free) struct text line = {0};
    name_process(process, &line);
    text_printf(
        &line,
        " is probably deadlocked: a forked child, it waits on a lock that no thread is left to release");
    record(FINDING_FORK_DEADLOCK, &line, most_relevant_frame(snapshot), dump);
}

/* Whether the main thread waits on a lock, a pipe or a socket, as it would for a worker. A parent that
 * computes, sleeps or waits for its user may simply not have checked on its children yet. */
static bool waits_for_peer(const struct snapshot *snapshot)
{
    const struct thread *thread = snapshot->threads.items;
    return snapshot->threads.count > 0 && !thread_is_at_prompt(thread) &&
           (thread->wait == WAIT_LOCK || (thread->waits_on & (ON_PIPE | ON_SOCKET)));
}

static void add_dead_worker(const struct process *parent, const struct snapshot *snapshot,
                            const struct process *worker, struct dump *dump)
{
    const int status = worker->wait_status;
    CLEANUP(text_free) struct text line = {0};
    name_process(worker, &line);
    if (WIFSIGNALED(status))
        text_printf(&line, " died of %s", format_signal(WTERMSIG(status)).text);
    else
        text_printf(&line, " exited with status %d", WEXITSTATUS(status));
    text_printf(&line, ", and its parent ");
    name_process(parent, &line);
    text_printf(&line, " probably still waits for it");
    record(FINDING_DEAD_WORKER, &line, most_relevant_frame(snapshot), dump);
}

static void add_zombies(const struct process *parent, size_t count, struct dump *dump)
{
    CLEANUP(text_free) struct text line = {0};
    name_process(parent, &line);
    text_printf(&line,
                " has not collected %zu ended %s: a zombie holds no memory, and goes when its parent does",
                count, count == 1 ? "child" : "children");
    record(FINDING_ZOMBIES, &line, NULL, dump);
}

void findings_add(const struct process *process, const struct snapshot *snapshot, struct processes children,
                  struct dump *dump)
{
    if (dump->location.length == 0)
        set_location(most_relevant_frame(snapshot), dump);
    if (is_deadlocked_fork(process, snapshot))
        add_deadlock(process, snapshot, dump);
    size_t zombies = 0;
    for (const struct process *child = children.items; child < children.items + children.count; child++) {
        if (!process_is_dead(child))
            continue;
        if (child->wait_status != 0 && waits_for_peer(snapshot))
            add_dead_worker(process, snapshot, child, dump);
        else
            zombies++;
    }
    if (zombies > 0)
        add_zombies(process, zombies, dump);
}
