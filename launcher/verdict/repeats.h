/* --restart-on transient: telling a failure that may pass from one that will come again. Pure. */
#pragma once

#include "verdict/verdict.h"

/* How many attempts in a row failed at once in the same place. Starts as {0}. */
struct repeats {
    struct job_error error;
    unsigned count;
};

/* Call it after each attempt that could be followed by another. If that would be in vain, it clears the
 * verdict's `worth_retrying`, and adds a note that says why. */
void keep_only_transient(struct repeats *repeats, struct verdict *verdict);
