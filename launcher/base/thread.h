#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

/* The stack has a size of its own, since the default follows `ulimit -s`, which may be tiny or vast. Without
 * `joinable`, the thread is detached. On failure errno says why. */
static inline bool thread_start(void *(*run)(void *), void *argument, pthread_t *joinable)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 << 10);
    pthread_attr_setdetachstate(&attributes, joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    pthread_t detached;
    const int errnum = pthread_create(joinable ? joinable : &detached, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = errnum;
    return errnum == 0;
}
