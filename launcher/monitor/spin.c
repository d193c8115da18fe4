#include "monitor/spin.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/thread.h"

#include <sched.h>
#include <sys/param.h>

enum { MOST_EXAMINERS = 2, TIMEOUT_MS = 20000, SIDESTEP_MS = 10 };

/* On the trainer's own CPU this thread would only ever see it paused. If no other is allowed, that has to do.
 */
static void avoid_cpu_of(pid_t pid, cpu_set_t allowed)
{
    struct process trainer;
    if (process_read(pid, &trainer) && trainer.last_cpu < CPU_SETSIZE) {
        CPU_CLR(trainer.last_cpu, &allowed);
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
}

/* Between two calls a loop spends microseconds in Python. Reading the frame's place without a pause catches
 * that. */
static bool frame_stands_still(const struct observed *trainer, int64_t watch_ms)
{
    cleanup_close int fd = memory_open(trainer->pid);
    const int64_t until = now_ms() + watch_ms;
    int64_t sidestep_at = 0;
    cpu_set_t allowed = {0};
    sched_getaffinity(getpid(), sizeof allowed, &allowed);
    uint64_t first = 0;
    for (bool is_first = true; is_first || now_ms() < until; is_first = false) {
        if (now_ms() >= sidestep_at) {
            avoid_cpu_of(trainer->pid, allowed);
            sidestep_at = now_ms() + SIDESTEP_MS;
        }
        struct memory memory = memory_of(&fd);
        uint64_t place = 0;
        if (!MEMORY_GET(&memory, trainer->main.instruction_address, &place) || (!is_first && place != first))
            return false;
        first = place;
    }
    return true;
}

/* A loop in native code keeps its counter in one of the frames that called the library. A thread that the
 * library started has no such frames, and is left out: it may not be running next time. */
static bool digest_callers(const struct native_stack *stack, bool is_main, uint64_t *digest)
{
    const struct native_frame *call = spinning_call_of(stack), *end = stack->items + stack->count;
    if (!call || call + 1 == end)
        return false;
    uint64_t callers = 0;
    bool matters = is_main;
    for (const struct native_frame *frame = call + 1; frame < end; frame++) {
        digest_add(&callers, frame->offset);
        digest_add(&callers, frame->state);
        matters |= !frame->is_plumbing;
    }
    if (matters)
        digest_add(digest, callers);
    return true;
}

/* Whether the main thread, and every other that runs, is in a library that spins. In a backward pass the main
 * thread sleeps, and PyTorch's own thread calls the driver. */
static bool digest_native_waits(const struct observed *trainer, uint64_t *digest)
{
    struct threads threads = {0};
    threads_read(trainer->pid, &threads);
    size_t kept = 0;
    for (size_t i = 0; i < threads.count; i++) {
        const struct thread *thread = &threads.items[i];
        if (thread->state == 'R' || (thread->id == trainer->pid && trainer->main.awaited != AWAITS_GRADIENTS))
            threads.items[kept++] = *thread;
    }
    threads.count = kept;
    CLEANUP(native_stacks_free) struct native_stacks stacks = {0};
    native_stacks_read(&threads, &stacks);
    free(threads.items);
    bool waits = kept > 0 && stacks.count == kept;
    for (size_t i = 0; i < stacks.count && waits; i++)
        waits = digest_callers(&stacks.items[i], stacks.items[i].thread == trainer->pid, digest);
    return waits;
}

struct examination {
    struct tracked *items;
    size_t count;
    int64_t watch_ms; /* for all of them together */
    uint64_t digest;
};

static void run_examination(void *context)
{
    struct examination *examination = context;
    uint64_t digest = 1;
    for (size_t i = 0; i < examination->count; i++) {
        const struct tracked *trainer = &examination->items[i];
        if (!frame_stands_still(&trainer->last, examination->watch_ms / (int64_t)examination->count) ||
            (trainer->proof == MAY_BE_SPINNING && !digest_native_waits(&trainer->last, &digest)))
            return;
    }
    examination->digest = digest;
}

static void free_examination(void *context)
{
    free(((struct examination *)context)->items);
    free(context);
}

uint64_t spin_examine(const struct progress *progress)
{
    static struct async_kind examinations = {
        .run = run_examination, .release = free_examination, .most = MOST_EXAMINERS};
    struct examination *examination = xcalloc(1, sizeof *examination);
    examination->watch_ms = MIN(progress->stall_ms / 10, SECOND_MS);
    for (size_t i = 0; i < progress->processes.count; i++)
        if (progress->processes.items[i].proof != NOT_WAITING)
            LIST_APPEND(examination, progress->processes.items[i]);
    struct async *examiner = async_run(&examinations, examination, TIMEOUT_MS);
    const uint64_t digest = examiner ? examination->digest : 0;
    async_abandon(examiner);
    return digest;
}
