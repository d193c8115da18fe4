#include "dump/snapshot.h"

#include "base/cleanup.h"
#include "base/format.h"

#include <sys/wait.h>

enum { FINDINGS_LIMIT = 2048 };

static const char *const advice[] = {
    [FINDING_ZOMBIES] = "",
    [FINDING_MAIN_ENDED] = "  Look above for the main thread's error. Start such a thread with daemon=True, "
                           "or stop it in a `finally`.\n",
    [FINDING_DEAD_WORKER] =
        "  Find out why the worker ended, and make its parent wait with a timeout, or check is_alive().\n",
    [FINDING_FORK_DEADLOCK] =
        "  fork() copies locks but not threads: the lock was probably held by a thread of the parent, or "
        "belongs\n"
        "  to a thread pool (OpenCV, OpenMP) that the child lacks. Start workers with \"spawn\" or "
        "\"forkserver\"\n"
        "  (DataLoader: multiprocessing_context=\"spawn\"), or turn such pools off with --threads 1.\n",
};

static const struct python_frame *main_frame(const struct subject *subject)
{
    return python_telling_frame(stack_of(&subject->snapshot, subject->snapshot.threads.items));
}

/* Python code waits on a lock with a timeout in order to sleep, through threading.py. Native code does so
 * only to complain now and then, as JAX does. */
static bool waits_for_sibling(const struct snapshot *snapshot, const struct thread *thread)
{
    const struct python_stack *stack = stack_of(snapshot, thread);
    return thread->needs_sibling &&
           (!thread->has_timeout || (stack && python_code_owner(stack->items) != CODE_OF_PYTHON));
}

/* Whether this is a forked child in which every thread waits on a private futex, which only another of its
 * own threads could wake. An idle worker does not match: its queue's lock is shared between processes. */
static bool is_deadlocked_fork(const struct process *process, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (!waits_for_sibling(snapshot, &snapshot->threads.items[i]))
            return false;
    return snapshot->threads.count > 0 && snapshot->threads.count == process->threads &&
           process->forked_without_exec;
}

static void set_location(const struct python_frame *frame, struct dump *dump)
{
    if (!frame)
        return;
    text_free(&dump->location);
    struct python_frame short_frame = *frame;
    short_frame.file = basename(frame->file);
    append_place(&dump->location, &short_frame);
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

/* "python (pid 7), a worker of rank 2," */
static void name_subject(const struct subject *subject, struct text *line)
{
    const struct member *member = subject->member;
    const bool has_rank = member && member->rank != NO_RANK;
    name_as_in_job(subject->process, line);
    if (has_rank && (member->role == ROLE_TRAINER || member->role == ROLE_WORKER))
        text_printf(line, ", %srank %d,", member->role == ROLE_WORKER ? "a worker of " : "", member->rank);
}

static void add_deadlock(const struct subject *subject, struct dump *dump)
{
    CLEANUP(text_free) struct text line = {0};
    name_subject(subject, &line);
    text_printf(
        &line,
        " is probably deadlocked: a forked child, it waits on a lock that no thread is left to release");
    record(FINDING_FORK_DEADLOCK, &line, main_frame(subject), dump);
}

/* The function that a thread was started with is its outermost one that is not Python's own. */
static const char *thread_function(const struct python_stack *stack)
{
    size_t depth = stack->count - 1;
    while (depth > 0 && python_code_owner(&stack->items[depth]) == CODE_OF_PYTHON)
        depth--;
    return stack->items[depth].function;
}

/* Whether a thread is a daemon cannot be seen. Libraries mostly make theirs so, which leaves the user's. */
static void add_ended_main(const struct subject *subject, const struct python_stack *main, struct dump *dump)
{
    const struct python_stacks *stacks = &subject->snapshot.stacks;
    const struct python_stack *keeper = NULL;
    for (const struct python_stack *stack = stacks->items; stack < stacks->items + stacks->count; stack++)
        if (stack != main && (!keeper || (python_user_frame(stack) && !python_user_frame(keeper))))
            keeper = stack;
    if (!keeper)
        return;
    CLEANUP(text_free) struct text line = {0};
    text_printf(&line, "the main thread of ");
    name_subject(subject, &line);
    text_printf(&line, " has ended; the process is %skept alive by the thread that runs ",
                stacks->count > 2 ? "probably " : "");
    text_append_printable(&line, thread_function(keeper));
    record(FINDING_MAIN_ENDED, &line, python_telling_frame(keeper), dump);
}

/* Whether the main thread waits on a lock, a pipe or a socket, as it would for a worker. A parent that
 * computes, sleeps or waits for its user may simply not have checked on its children yet. */
static bool waits_for_peer(const struct snapshot *snapshot)
{
    const struct thread *thread = snapshot->threads.items;
    return snapshot->threads.count > 0 && !thread_is_at_prompt(thread) &&
           (thread->wait == WAIT_LOCK || (thread->waits_on & (ON_PIPE | ON_SOCKET)));
}

static void add_dead_worker(const struct subject *parent, const struct process *worker, struct dump *dump)
{
    const int status = worker->wait_status;
    CLEANUP(text_free) struct text line = {0};
    name_as_in_job(worker, &line);
    if (WIFSIGNALED(status))
        text_printf(&line, " died of %s", format_signal(WTERMSIG(status)).text);
    else
        text_printf(&line, " exited with status %d", WEXITSTATUS(status));
    text_printf(&line, ", and its parent ");
    name_subject(parent, &line);
    text_printf(&line, " probably still waits for it");
    record(FINDING_DEAD_WORKER, &line, main_frame(parent), dump);
}

static void add_zombies(const struct subject *parent, size_t count, struct dump *dump)
{
    CLEANUP(text_free) struct text line = {0};
    name_subject(parent, &line);
    text_printf(&line,
                " has not collected %zu ended %s: a zombie holds no memory, and goes when its parent does",
                count, count == 1 ? "child" : "children");
    record(FINDING_ZOMBIES, &line, NULL, dump);
}

void findings_add(const struct subject *subject, struct processes children, struct dump *dump)
{
    const struct snapshot *snapshot = &subject->snapshot;
    const struct python_stack *main = stack_of(snapshot, snapshot->threads.items);
    if (dump->location.length == 0 && subject->member && subject->member->role != ROLE_LAUNCHER)
        set_location(main_frame(subject), dump);
    if (known_wait_of(main).awaited == AWAITS_EXIT)
        add_ended_main(subject, main, dump);
    if (is_deadlocked_fork(subject->process, snapshot))
        add_deadlock(subject, dump);
    size_t zombies = 0;
    for (const struct process *child = children.items; child < children.items + children.count; child++) {
        if (!process_is_dead(child))
            continue;
        if (child->wait_status != 0 && waits_for_peer(snapshot))
            add_dead_worker(subject, child, dump);
        else
            zombies++;
    }
    if (zombies > 0)
        add_zombies(subject, zombies, dump);
}
