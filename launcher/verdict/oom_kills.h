/* The part of the observer that decides whether a kill that the kernel counted was the job's, and whom it
 * hit. */
#pragma once

#include "verdict/gather.h"

/* Both compare with what the observer saw before, so they come before it takes in the rest. */
void oom_kills_take_sample(struct observer *observer, const struct sample *sample);
void oom_kills_take_ending(struct observer *observer, const struct counters *now,
                           const struct ending *ending);
