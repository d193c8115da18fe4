#include "base/thread.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <pthread.h>

/* The default size follows `ulimit -s`, which may be tiny or vast. */
enum { STACK_SIZE = 512 << 10 };

static bool start(pthread_t *thread, int detach_state, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, detach_state);
    const int errnum = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = errnum;
    return errnum == 0;
}

bool thread_start_detached(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    return start(&thread, PTHREAD_CREATE_DETACHED, run, argument);
}

struct async {
    struct async_kind *kind;
    void *context;
    pthread_t thread;
    bool joined;
    atomic_int references; /* the thread's and the caller's */
};

static void drop_reference(struct async *async)
{
    if (--async->references > 0)
        return;
    async->kind->release(async->context);
    async->kind->count--;
    free(async);
}

static void *run_async(void *argument)
{
    struct async *async = argument;
    async->kind->run(async->context);
    drop_reference(async);
    return NULL;
}

struct async *async_start(struct async_kind *kind, void *context)
{
    struct async *async = xcalloc(1, sizeof *async);
    *async = (struct async){.kind = kind, .context = context, .references = 2};
    if (++kind->count > kind->most && kind->most > 0)
        errno = EAGAIN;
    else if (start(&async->thread, PTHREAD_CREATE_JOINABLE, run_async, async))
        return async;
    kind->count--;
    free_pointer(&async);
    return NULL;
}

bool async_wait(struct async *async, int64_t deadline)
{
    const struct timespec until = {deadline / SECOND_MS, deadline % SECOND_MS * 1000000};
    if (async)
        async->joined = pthread_clockjoin_np(async->thread, NULL, CLOCK_MONOTONIC, &until) == 0;
    return async && async->joined;
}

void async_abandon(struct async *async)
{
    if (!async)
        return;
    if (!async->joined)
        pthread_detach(async->thread);
    drop_reference(async);
}

struct async *async_run(struct async_kind *kind, void *context, int64_t timeout_ms)
{
    struct async *async = async_start(kind, context);
    if (!async)
        kind->release(context);
    if (async_wait(async, now_ms() + timeout_ms))
        return async;
    async_abandon(async);
    return NULL;
}
