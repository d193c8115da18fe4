/* Samples → evidence. Pure: it makes no system call. */
#pragma once

#include "settings/settings.h"
#include "verdict/evidence.h"
#include "verdict/sample.h"

/* Starts as {0}, but for the first two. */
struct gatherer {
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

void gather_sample(struct gatherer *gatherer, const struct sample *sample);
void gather_open_files(struct gatherer *gatherer, int64_t at_ms, const struct open_files *files);

/* The watchdog found the job over a limit. */
void gather_memory_breach(struct gatherer *gatherer, int64_t at_ms, const struct footprint *memory);
void gather_pids_breach(struct gatherer *gatherer, int64_t at_ms);

/* Once the job is gone. */
void gather_ending(struct gatherer *gatherer, const struct counters *counters, const struct ending *ending);

void gatherer_free(struct gatherer *gatherer);

/* The part of the gatherer that decides whether a kill that the kernel counted was the job's, and whom it
 * hit. */

/* Both compare with what the gatherer saw before, so they come before it takes in the rest. */
void gather_oom_kills(struct gatherer *gatherer, const struct sample *sample);
void gather_last_oom_kill(struct gatherer *gatherer, const struct counters *now, const struct ending *ending);

/* Which limit on memory matters to a job that has `used` so much: its own, an enclosing one, or the host's.
 */

/* --memory, with as much of --swap as this host has. */
uint64_t memory_allowance(const struct settings *settings, const struct meminfo *host);

/* The one that it would reachable_size first. */
struct ceiling ceiling_nearest(const struct settings *settings, const struct counters *counters,
                               uint64_t used);
/* The one at which the kernel has just killed, with the room that was left under it `before`. */
struct ceiling ceiling_hit(const struct settings *settings, const struct counters *before,
                           const struct counters *now, uint64_t used);
