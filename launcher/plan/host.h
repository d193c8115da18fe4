/* What this machine has and allows.
 *
 * Nothing is guessed from a uid or a file. Every ability counts as present until the real call is refused;
 * the refusal is then noted here, and the plan is made again. */
#pragma once

#include "base/error.h"
#include "cgroup/limits.h"
#include "plan/gpus.h"
#include "plan/rank.h"
#include "settings/settings.h"

enum ability {
    ABILITY_MOUNT,  /* a mount namespace, with the caller's own privilege */
    ABILITY_USERNS, /* a user namespace, and mounts in it */
    ABILITY_PID,    /* a PID namespace with a fresh /proc */
    ABILITY_IPC,
    ABILITY_NETWORK,
    ABILITY_TMPFS,
    ABILITY_HUGE_TMPFS,
    ABILITY_BROKER,
    ABILITY_CGROUP, /* the first of LIMIT_COUNT, one for each enum limit */
    ABILITY_COUNT = ABILITY_CGROUP + LIMIT_COUNT,
    ABILITY_NONE = ABILITY_COUNT, /* for a failure that no other mechanism would avoid */
};

/* The job's capabilities that would stop working in a user namespace. Bit N stands for capability N. */
struct voided_capabilities {
    uint64_t stock;   /* those that root has in any container */
    uint64_t granted; /* the others: somebody chose to give them, so the job probably needs them */
};

struct host {
    char *refusals[ABILITY_COUNT]; /* why not; NULL while the ability counts as present */

    uint64_t shm_size, shm_free; /* of the existing /dev/shm; 0 if it is missing or read-only */
    bool inside_broker;
    bool has_mps_daemon; /* NVIDIA's Multi-Process Service; looked for only if /dev/shm may be replaced */
    uint64_t total_memory;
    uint64_t usable_memory; /* lower under an enclosing limit */
    bool has_swap;
    uint32_t cpus;    /* that the caller may run on */
    double cpu_quota; /* the enclosing one, or 0 */
    struct rank rank;
    struct gpu_choice gpus;
    struct voided_capabilities voided; /* host_read() leaves this to voided_find() */
};

/* Reads only the facts that these settings can need. */
bool host_read(const struct settings *settings, struct host *host, struct error *err);
void host_free(struct host *host);

/* The value that the job will see, or NULL. */
const char *job_variable(const struct settings *settings, const char *name);

/* Who can change a limit of this machine. It is guessed from files and variables, which is good enough for
 * advice alone. */
enum privilege { AS_USER, AS_ROOT, IN_CONTAINER };

enum privilege host_privilege(void);

static inline bool host_allows(const struct host *host, enum ability ability)
{
    return !host->refusals[ability];
}

static inline enum ability cgroup_ability(enum limit limit)
{
    return (enum ability)(ABILITY_CGROUP + limit);
}
