/* Numbers for names that must differ from those of other runs. They are not fit for secrets. */
#pragma once

#include "base/clock.h"

#include <sys/random.h>
#include <unistd.h>

/* Where the kernel gives none, the time and the pid stand in. */
static inline uint64_t random_number(void)
{
    uint64_t number = 0;
    return getrandom(&number, sizeof number, GRND_NONBLOCK) == sizeof number
               ? number
               : (uint64_t)wall_clock_ms() << 22 | (uint64_t)getpid();
}
