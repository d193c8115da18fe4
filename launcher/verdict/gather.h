/* Samples → evidence. Pure: it makes no system call. */
#pragma once

#include "settings/settings.h"
#include "verdict/ending.h"
#include "verdict/sample.h"

/* Starts as {0}, but for the first two. */
struct observer {
    const struct settings *settings;
    bool owns_container; /* so that the enclosing groups' counters started with this job */

    struct evidence evidence;
    struct memory_history memory;
    bool has_counters;
    struct counters first, last;
    /* The kernel counts a kill before its victim shrinks, so it waits a while for one to show. */
    struct shortage unclaimed_kill;
    struct counters settled; /* the last without such a kill */
    struct processes job;    /* at the last sample */
    uint64_t most_tasks;
};

void observer_take_sample(struct observer *observer, const struct sample *sample);
void observer_take_open_files(struct observer *observer, int64_t at_ms, const struct open_files *files);

/* The watchdog found the job over a limit. */
void observer_take_memory_breach(struct observer *observer, int64_t at_ms, const struct footprint *memory);
void observer_take_pids_breach(struct observer *observer, int64_t at_ms);

/* Once the job is gone. */
void observer_take_ending(struct observer *observer, const struct counters *counters,
                          const struct ending *ending);

void observer_free(struct observer *observer);
