/* Gathering evidence from samples. Pure: it makes no system call. */
#pragma once

#include "settings/settings.h"
#include "verdict/evidence.h"
#include "verdict/sample.h"

/* The caller sets the first three fields, and leaves the rest 0. */
struct gatherer {
    const struct settings *settings;
    bool owns_container;           /* trainbox is PID 1, so the enclosing groups' counters are this job's */
    uint64_t forks_refused_before; /* in the enclosing groups, as the job started */

    struct evidence evidence;
    struct memory_history memory;
    bool has_counters;
    struct counters first, last;
    /* A kill that the kernel has counted, but whose victim is not yet known: the count rises before the
     * victim frees its memory. */
    struct shortage unclaimed_kill;
    struct counters settled; /* the last without such a kill */
    struct processes job;    /* at the last sample */
    uint64_t most_tasks;
    uint64_t measured;        /* as in the last sample */
    struct mappings mappings; /* at the last look */
};

void gather_sample(struct gatherer *gatherer, const struct sample *sample);
void gather_open_files(struct gatherer *gatherer, int64_t at_ms, const struct open_files *files);
void gather_mappings(struct gatherer *gatherer, int64_t at_ms, const struct mappings *most);
void gather_growth(struct gatherer *gatherer, const struct growth_mark *mark);

/* The watchdog found the job over a limit. */
void gather_memory_breach(struct gatherer *gatherer, int64_t at_ms, const struct footprint *memory);
void gather_pids_breach(struct gatherer *gatherer, int64_t at_ms);

/* Once the job is gone. */
void gather_ending(struct gatherer *gatherer, const struct counters *counters, const struct ending *ending);

void gatherer_free(struct gatherer *gatherer);

/* oom_kills.c: decides whether a kill that the kernel counted hit this job, and which process. */

/* Both compare with the gatherer's last sample, so they are called before it is replaced. */
void gather_oom_kills(struct gatherer *gatherer, const struct sample *sample);
void gather_last_oom_kill(struct gatherer *gatherer, const struct counters *now, const struct ending *ending);

/* ceiling.c: which memory limit matters to a job that uses `used` bytes. It is the job's own, an enclosing
 * one, or the size of the host. */

/* --memory, with as much of --swap as this host has. */
uint64_t memory_allowance(const struct settings *settings, const struct meminfo *host);

/* The limit that the job would reach first. */
struct ceiling ceiling_nearest(const struct settings *settings, const struct counters *counters,
                               uint64_t used);
/* The limit at which the kernel has just killed, with the room that was left under it at the time of
 * `before`. */
struct ceiling ceiling_hit(const struct settings *settings, const struct counters *before,
                           const struct counters *now, uint64_t used);
