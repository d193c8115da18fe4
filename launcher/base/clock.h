/* Time, in milliseconds on a clock that nobody can step. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define SECOND_MS ((int64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define NEVER INT64_MAX

static inline int64_t now_ms(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

/* The timeout for a poll() that should end at `deadline`. */
static inline int ms_until(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    const int64_t left = deadline - now_ms();
    return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}
