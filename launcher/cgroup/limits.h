/* The job's cgroups: one interface over v1, v2 and hybrid hosts. Groups are made beneath the caller's own.
 * Every function takes NULL for `limits`, which stands for a job that has no group. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

enum limit { LIMIT_MEMORY, LIMIT_SWAP, LIMIT_PIDS, LIMIT_CPUS, LIMIT_CPUSET, LIMIT_COUNT };

struct limit_request {
    bool wanted[LIMIT_COUNT];
    uint64_t memory;
    uint64_t swap; /* on top of `memory` */
    uint64_t pids;
    double cpus; /* 0.01 or more */
    const char *cpuset;
};

struct limits;

/* In the supervisor, before it has a child: on v2 it may have to be alone in its group. Sweeps the groups of
 * dead runs too. With nothing wanted, `*limits` is NULL. On failure nothing is left. `*refused` then names
 * the limit that this host cannot give, or is LIMIT_COUNT if the request itself is wrong. The message says
 * why, and what would unlock it. */
bool limits_create(const struct limit_request *request, struct limits **limits, enum limit *refused,
                   struct error *err);

/* Removes the groups that dead runs left beneath the caller's own. */
void limits_sweep(void);

/* "cgroup v1", "cgroup v2" or "systemd scope". */
const char *limits_mechanism(const struct limits *limits, enum limit limit);

/* Called in init: like fork(), but the child is inside the groups. It uses descriptors and no path, so it
 * works in any namespace. Both processes then close those descriptors. Returns -1 on failure, in the parent
 * or in the child. */
pid_t limits_fork(struct limits *limits, struct error *err);

/* In the job, inside a mount namespace of its own and before it drops capabilities: shows its groups at the
 * top of /sys/fs/cgroup, where libraries look for their quota, and makes every cgroup mount read-only.
 * A job with no group keeps the view that it has. */
bool limits_confine(const struct limits *limits, struct error *err);

/* For `trainbox exec`: moves this process into the groups that `job` is in. Returns false if one that
 * trainbox made could not be joined; the others, such as a login session's, are joined where that is allowed.
 */
bool limits_join(pid_t job);

/* In the supervisor, once the job is gone. A group that still holds a process stays for a later sweep. */
void limits_destroy(struct limits *limits);

/* On v2, limits_destroy() also restores the caller's own group, but it cannot while the supervisor has a
 * child. Call this to try again once the last child is gone. */
void limits_restore_own_group(void);

/* What a set of groups has used. What cannot be read is 0. */
struct usage {
    bool has_memory;
    uint64_t memory_limit; /* the tightest that applies, or 0 */
    uint64_t memory;       /* as the kernel charges it, page cache included */
    uint64_t memory_peak;  /* 0 on a kernel that keeps none */
    uint64_t anonymous, shared, huge, swap;
    uint64_t oom_kills;  /* of processes in the group, whichever limit caused them */
    uint64_t limit_hits; /* how often memory ran out at this group's own limit, and not an enclosing one */

    uint64_t pids_limit, pids, forks_refused;

    bool has_cpu;
    double cpu_limit; /* in CPUs, or 0 */
    uint64_t periods, throttled_periods;
};

void limits_usage(const struct limits *limits, struct usage *usage);

/* Polls as POLLIN or POLLPRI when memory may have run out; -1 without a memory group. It is only a hint to
 * look at `oom_kills`: on v1 it also fires for a neighbour, and comes just before the kill is counted; on v2
 * it also fires, up to 100 times a second, while the page cache is trimmed. limits_clear_event() rearms it.
 */
int limits_event_fd(const struct limits *limits);
void limits_clear_event(const struct limits *limits);

/* The same figures for the groups that the caller was started in: its container, service or Slurm job. */
void enclosing_usage(struct usage *usage);
/* Only `forks_refused` of enclosing_usage(), which is cheap to read. */
uint64_t enclosing_forks_refused(void);
/* The host's memory, or the enclosing limit if that is lower. */
uint64_t enclosing_memory(void);
