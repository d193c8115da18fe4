#pragma once

#include <errno.h>

/* Repeats a call whose loss would hang a run or falsify its status, should the kernel be short of memory for
 * a moment. `answer` is the one error that is no failure. */
#define RETRIED(call, answer)                                                                                \
    ({                                                                                                       \
        __typeof__(call) result;                                                                             \
        for (int tries = 3; (result = (call)) < 0 && errno != (answer) && --tries > 0;)                      \
            continue;                                                                                        \
        result;                                                                                              \
    })
