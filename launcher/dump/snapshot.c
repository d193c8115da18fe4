#include "dump/snapshot.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/thread.h"

#include <semaphore.h>
#include <stdatomic.h>

enum { MOST_READERS = 32, TIMEOUT_SECONDS = 2 };

const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread)
{
    /* Early releases of 3.11 keep the parent's thread id in a forked child. */
    if (snapshot->threads.count == 1 && snapshot->stacks.count == 1)
        return &snapshot->stacks.items[0];
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (snapshot->stacks.items[i].thread == thread->own_id)
            return &snapshot->stacks.items[i];
    return NULL;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->threads.items);
    python_stacks_free(&snapshot->stacks);
    *snapshot = (struct snapshot){0};
}

static void read_snapshot(pid_t pid, bool with_stacks, struct snapshot *snapshot)
{
    threads_read(pid, &snapshot->threads);
    if (snapshot->threads.count == 0)
        return;
    /* Once the main thread has ended, the memory is found only through another. */
    const pid_t live = snapshot->threads.items[0].id;
    cleanup_close int memory = open(proc_path(live, "mem").text, O_RDONLY | O_CLOEXEC);
    if (memory < 0 && (errno == EACCES || errno == EPERM))
        snapshot->gap = GAP_NO_ACCESS;
    for (size_t i = 0; i < snapshot->threads.count; i++)
        thread_read_wait(&snapshot->threads.items[i], memory);
    if (with_stacks && memory >= 0 && python_read_process(live, memory, &snapshot->stacks) == UNKNOWN_PYTHON)
        snapshot->gap = GAP_UNKNOWN_PYTHON;
}

/* Reading a process's memory blocks for as long as a driver holds its lock, or a file server a page of it. So
 * a thread that can be abandoned does the reading, and whoever is the last to let go frees this. */
struct reading {
    pid_t pid;
    bool with_stacks;
    struct snapshot snapshot;
    sem_t done;
    atomic_int holders;
};

static atomic_int readings;

static void let_go(struct reading *reading)
{
    if (atomic_fetch_sub(&reading->holders, 1) > 1)
        return;
    snapshot_free(&reading->snapshot);
    sem_destroy(&reading->done);
    free(reading);
    atomic_fetch_sub(&readings, 1);
}

static void *run_reader(void *argument)
{
    struct reading *reading = argument;
    read_snapshot(reading->pid, reading->with_stacks, &reading->snapshot);
    sem_post(&reading->done);
    let_go(reading);
    return NULL;
}

static bool await_reader(struct reading *reading)
{
    struct timespec deadline = {0};
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += TIMEOUT_SECONDS;
    return TEMP_FAILURE_RETRY(sem_clockwait(&reading->done, CLOCK_MONOTONIC, &deadline)) == 0;
}

void snapshot_take(pid_t pid, bool with_stacks, struct snapshot *snapshot)
{
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = (struct reading){.pid = pid, .with_stacks = with_stacks, .holders = 2};
    sem_init(&reading->done, 0, 0);
    const bool started =
        atomic_fetch_add(&readings, 1) < MOST_READERS && thread_start(run_reader, reading, NULL);
    if (started && await_reader(reading)) {
        *snapshot = reading->snapshot;
        reading->snapshot = (struct snapshot){0};
    } else {
        *snapshot = (struct snapshot){.gap = GAP_NO_ANSWER};
        threads_read(pid, &snapshot->threads);
    }
    if (!started)
        reading->holders = 1;
    let_go(reading);
}
