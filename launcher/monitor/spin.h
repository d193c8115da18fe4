/* Telling one endless wait from a loop of many. A healthy GPU-bound loop is nearly always found at the same
 * line, spinning in the driver, and it may have no variable that changes. */
#pragma once

#include "monitor/progress.h"

/* Examines the trainers that seem to wait. Returns 0 if one of them moves or computes, or cannot be examined.
 * Otherwise it returns a digest, which stays the same for as long as they stay in the same calls. It takes a
 * CPU for up to a second, and briefly stops the running threads of those that MAY_BE_SPINNING. */
uint64_t spin_examine(const struct progress *progress);
