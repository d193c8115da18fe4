#include "dump/snapshot.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

enum { MOST_READERS = 32, READ_TIMEOUT_MS = 2000 };

const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread)
{
    /* Early releases of 3.11 keep the parent's thread id in a forked child. */
    if (snapshot->threads.count == 1 && snapshot->stacks.count == 1)
        return &snapshot->stacks.items[0];
    return python_stack_of(&snapshot->stacks, thread->own_id);
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->threads.items);
    python_stacks_free(&snapshot->stacks);
    *snapshot = (struct snapshot){0};
}

static void read_stacks(pid_t pid, int fd, struct snapshot *snapshot)
{
    struct memory memory = memory_of(&fd);
    CLEANUP(images_free) struct images images = {0};
    images_read(pid, &images);
    struct python_layout layout;
    const enum python_match match = python_find(pid, &memory, &images, &layout);
    if (match == KNOWN_PYTHON)
        python_read_stacks((struct python){&memory, &layout}, &snapshot->stacks);
    if (match == UNKNOWN_PYTHON)
        snapshot->gap = GAP_UNKNOWN_PYTHON;
}

static void read_snapshot(pid_t pid, bool with_stacks, struct snapshot *snapshot)
{
    threads_read(pid, &snapshot->threads);
    if (snapshot->threads.count == 0)
        return;
    /* Once the main thread has ended, the memory is found only through another. */
    const pid_t live = snapshot->threads.items[0].id;
    cleanup_close int memory = memory_open(live);
    if (memory < 0 && (errno == EACCES || errno == EPERM))
        snapshot->gap = GAP_NO_ACCESS;
    for (size_t i = 0; i < snapshot->threads.count; i++)
        thread_read_wait(&snapshot->threads.items[i], memory);
    if (with_stacks && memory >= 0)
        read_stacks(live, memory, snapshot);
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
