/* Arithmetic on sizes and counts that were read at slightly different moments. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

/* How far `amount` is above `base`; 0 if it is not. */
static inline uint64_t excess(uint64_t amount, uint64_t base)
{
    return amount > base ? amount - base : 0;
}

/* How long to wait before checking a resource again, if it has `room` left and can lose at most `per_ms` of
 * it each millisecond. The result lies between `shortest_ms` and `longest_ms`. */
static inline int64_t pace_ms(uint64_t room, uint64_t per_ms, int64_t shortest_ms, int64_t longest_ms)
{
    return MAX(shortest_ms, (int64_t)MIN(room / per_ms, (uint64_t)longest_ms));
}
