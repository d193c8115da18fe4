/* Starting threads. Each inherits the signal mask of the thread that starts it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* For a thread that nobody waits for. On failure errno says why. */
bool thread_start_detached(void *(*run)(void *), void *argument);

/* Work that runs on its own thread because it may block for ever, as a read of a wedged process does. The
 * caller waits as long as it likes and then abandons it. */
struct async;

/* One static instance for each kind of work. */
struct async_kind {
    void (*run)(void *context);
    void (*release)(void *context); /* called once `run` has returned and the caller has abandoned it */
    int most;                       /* at a time, so that stuck threads cannot pile up; 0 for no limit */
    atomic_int count;
};

/* Returns NULL if no thread can be had. `context` then still belongs to the caller, and errno says why. */
struct async *async_start(struct async_kind *kind, void *context);
/* Whether `run` returned before `deadline`. Call it at most once. Like async_abandon(), it takes NULL. */
bool async_wait(struct async *async, int64_t deadline);
/* Ends the caller's use of `async` and its context, whether or not the work is done. */
void async_abandon(struct async *async);

/* Starts the work and waits for it. If it is not done in time, or no thread can be had, this gives up
 * `context` and returns NULL. Otherwise the caller takes the results out of `context`, and calls
 * async_abandon(). */
struct async *async_run(struct async_kind *kind, void *context, int64_t timeout_ms);
