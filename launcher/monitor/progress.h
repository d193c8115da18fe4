/* Telling a job that has stalled from one that is slow, suspended or waiting for its user. */
#pragma once

#include "settings/settings.h"
#include "verdict/sample.h"

/* Starts as {0}. */
struct progress {
    int64_t progress_ms; /* when progress was last seen */
    bool stalled;
    const char *doubt; /* why the stall is not certain enough to end the job for; or NULL */

    int64_t cpu_since_ms;
    uint64_t cpu_ms, io, heartbeat;
    uint32_t runnable_streak;
    bool traffic_known;
    uint64_t traffic;
};

/* Takes in a sample, which came `late_ms` after it was due. It may block, on the heartbeat's file system. */
void progress_update(struct progress *progress, const struct settings *settings, const struct sample *sample,
                     int64_t late_ms);
