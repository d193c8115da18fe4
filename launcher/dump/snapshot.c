#include "dump/snapshot.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/thread.h"

enum { MOST_READERS = 32, READ_TIMEOUT_MS = 2000, MOST_AWAITED = 32 };

const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread)
{
    /* Early releases of 3.11 keep the parent's thread id in a forked child. */
    if (snapshot->threads.count == 1 && snapshot->stacks.count == 1)
        return &snapshot->stacks.items[0];
    return thread ? python_stack_of(&snapshot->stacks, thread->own_id) : NULL;
}

const struct native_stack *native_stack_of(const struct snapshot *snapshot, const struct thread *thread)
{
    for (size_t i = 0; thread && i < snapshot->native.count; i++)
        if (snapshot->native.items[i].thread == thread->id)
            return &snapshot->native.items[i];
    return NULL;
}

const char *awaited_by(const struct snapshot *snapshot, const struct thread *thread)
{
    const size_t index = thread ? (size_t)(thread - snapshot->threads.items) : SIZE_MAX;
    return index < snapshot->awaited.count && snapshot->awaited.items[index][0]
               ? snapshot->awaited.items[index]
               : NULL;
}

pid_t own_pid_of(pid_t pid)
{
    struct inner_pid inner;
    return process_inner_pid(pid, &inner) ? inner.pid : pid;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->threads.items);
    python_stacks_free(&snapshot->stacks);
    native_stacks_free(&snapshot->native);
    strings_free(&snapshot->awaited);
    *snapshot = (struct snapshot){0};
}

static void read_snapshot(pid_t pid, bool with_stacks, struct snapshot *snapshot)
{
    struct threads *threads = &snapshot->threads;
    threads_read(pid, threads);
    if (threads->count == 0)
        return;
    CLEANUP(interpreter_close) struct interpreter interpreter;
    interpreter_open(threads->items[0].id, &interpreter);
    snapshot->gap = interpreter.is_denied                 ? GAP_NO_ACCESS
                    : interpreter.match == UNKNOWN_PYTHON ? GAP_UNKNOWN_PYTHON
                    : threads->count == MOST_THREADS      ? GAP_TOO_MANY
                                                          : GAP_NONE;
    for (size_t i = 0; i < threads->count; i++)
        thread_read_wait(&threads->items[i], interpreter.fd);
    if (with_stacks && interpreter.match == KNOWN_PYTHON)
        python_read_stacks(interpreter.python, &snapshot->stacks);
    for (size_t i = 0; with_stacks && i < threads->count && i < MOST_AWAITED; i++) {
        CLEANUP(text_free) struct text awaited = {0};
        const struct python_stack *stack = stack_of(snapshot, &threads->items[i]);
        if (i == 0 || stack)
            describe_awaited(pid, &threads->items[i], stack, &interpreter, &awaited);
        strings_add(&snapshot->awaited, text_string(&awaited));
    }
}

struct reading {
    pid_t pid;
    bool with_stacks;
    struct snapshot snapshot;
};

static void run_reading(void *context)
{
    struct reading *reading = context;
    read_snapshot(reading->pid, reading->with_stacks, &reading->snapshot);
}

static void free_reading(void *context)
{
    struct reading *reading = context;
    snapshot_free(&reading->snapshot);
    free(reading);
}

/* Reading a process's memory blocks for as long as a driver holds its lock, or a file server holds up one of
 * its pages. So the reading is done on a thread that can be abandoned. */
void snapshot_take(pid_t pid, bool with_stacks, struct snapshot *snapshot)
{
    static struct async_kind readings = {.run = run_reading, .release = free_reading, .most = MOST_READERS};
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = (struct reading){.pid = pid, .with_stacks = with_stacks};
    struct async *reader = async_run(&readings, reading, READ_TIMEOUT_MS);
    if (reader) {
        *snapshot = reading->snapshot;
        reading->snapshot = (struct snapshot){0};
    } else {
        *snapshot = (struct snapshot){.gap = GAP_NO_ANSWER};
        threads_read(pid, &snapshot->threads);
    }
    async_abandon(reader);
}

void snapshot_add_native(enum dump_form form, struct snapshot *snapshot)
{
    if (snapshot->gap == GAP_NO_ACCESS || snapshot->gap == GAP_NO_ANSWER)
        return;
    /* The main thread and those that run come first, in case there are too many. */
    struct threads chosen = {0};
    const struct thread *first = snapshot->threads.items;
    for (size_t i = 0; i < snapshot->threads.count; i++)
        if (i == 0 || first[i].state == 'R')
            LIST_APPEND(&chosen, first[i]);
    for (size_t i = 1; i < snapshot->threads.count; i++)
        if (first[i].state != 'R' && (form != DUMP_BRIEF || stack_of(snapshot, &first[i])))
            LIST_APPEND(&chosen, first[i]);
    native_stacks_read(&chosen, &snapshot->native);
    free(chosen.items);
}
