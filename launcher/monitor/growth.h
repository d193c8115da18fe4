/* Looking at what the job is doing while its memory grows. Once it has been killed, that is too late. */
#pragma once

#include "verdict/evidence.h"

/* The process whose memory rose the most from one sample to the next; 0 if none did. */
pid_t growth_find_process(const struct processes *before, const struct processes *now);

/* Fills in all but `at_ms` and `used`. `probes_pages` also looks for wasted huge pages, which takes some
 * milliseconds. It fails if the process is gone, or is wedged for half a second. */
bool growth_look(pid_t init, pid_t pid, bool probes_pages, struct growth_mark *mark);
