/* Clocks. Times are in milliseconds. A name that ends in `_at` is a reading of now_ms(), unless a comment
 * says otherwise. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define SECOND_MS ((int64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define NEVER INT64_MAX

static inline int64_t clock_ms(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

/* For deadlines and durations: setting the date does not move this clock. */
static inline int64_t now_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

/* Milliseconds since 1970. */
static inline int64_t wall_clock_ms(void)
{
    return clock_ms(CLOCK_REALTIME);
}

/* The timeout for a poll() that should end at `deadline`. */
static inline int ms_until(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    const int64_t left = deadline - now_ms();
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

/* The CPU time that the calling thread has used. Sampling is paced by it. */
static inline int64_t thread_cpu_us(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}
