/* Which limit on memory matters to a job that has `used` so much: its own, an enclosing one, or the host's.
 */
#pragma once

#include "settings/settings.h"
#include "verdict/sample.h"

/* --memory, with as much of --swap as this host has. */
uint64_t memory_allowance(const struct settings *settings, const struct meminfo *host);

/* The one that it would reach first. */
struct ceiling ceiling_nearest(const struct settings *settings, const struct counters *counters,
                               uint64_t used);
/* The one at which the kernel has just killed, with the room that was left under it `before`. */
struct ceiling ceiling_struck(const struct settings *settings, const struct counters *before,
                              const struct counters *now, uint64_t used);
