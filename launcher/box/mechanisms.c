#include "box/box.h"

#include "base/format.h"
#include "base/log.h"

const char *feature_name(enum feature feature)
{
    static const char *const names[FEATURE_COUNT] = {
        [FEATURE_SHM] = "shm",         [FEATURE_MEMORY] = "memory", [FEATURE_SWAP] = "swap",
        [FEATURE_PIDS] = "pids",       [FEATURE_CPUS] = "cpus",     [FEATURE_CPUSET] = "cpuset",
        [FEATURE_REAPING] = "reaping", [FEATURE_IPC] = "ipc",       [FEATURE_USER] = "userns",
        [FEATURE_NETWORK] = "network",
    };
    return names[feature];
}

static const char *limit_mechanism(const struct box *box, enum limit limit)
{
    static const char *const names[] = {
        [NOT_LIMITED] = "none", [BY_WATCHDOG] = "watchdog", [BY_AFFINITY] = "affinity"};
    const enum limit_mechanism mechanism = box->plan.limits[limit];
    return mechanism == BY_CGROUP ? limits_mechanism(box->limits, limit) : names[mechanism];
}

const char *feature_mechanism(const struct box *box, enum feature feature)
{
    static const char *const shm[] = {
        [SHM_EXISTING] = "host", [SHM_TMPFS] = "tmpfs", [SHM_BROKER] = "broker"};
    const struct plan *plan = &box->plan;
    switch (feature) {
    case FEATURE_SHM:
        return shm[plan->shm.mechanism];
    case FEATURE_MEMORY:
        return limit_mechanism(box, LIMIT_MEMORY);
    case FEATURE_SWAP:
        return limit_mechanism(box, LIMIT_SWAP);
    case FEATURE_PIDS:
        return limit_mechanism(box, LIMIT_PIDS);
    case FEATURE_CPUS:
        return limit_mechanism(box, LIMIT_CPUS);
    case FEATURE_CPUSET:
        return limit_mechanism(box, LIMIT_CPUSET);
    case FEATURE_REAPING:
        return plan->namespaces.pid ? "pid namespace" : "subreaper";
    case FEATURE_IPC:
        return plan->namespaces.ipc ? "private" : "host";
    case FEATURE_USER:
        return plan->namespaces.user ? "private" : "host";
    default:
        return plan->namespaces.network ? "none" : "host";
    }
}

void mechanisms_log_verbose(const struct box *box)
{
    const struct plan *plan = &box->plan;
    log_verbose("shm: %s, %s%s", feature_mechanism(box, FEATURE_SHM), format_size(plan->shm.size).text,
                plan->shm.huge_pages ? ", huge pages" : "");
    for (enum feature feature = FEATURE_SHM + 1; feature < FEATURE_COUNT; feature++)
        log_verbose("%s: %s", feature_name(feature), feature_mechanism(box, feature));
    if (plan->threads > 0)
        log_verbose("threads: %u", plan->threads);
}
