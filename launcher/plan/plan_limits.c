/* What enforces each limit. */
#include "plan/planner.h"

/* Notes the mechanism in the plan, and returns it. */
static enum limit_mechanism choose(const struct planner *planner, enum limit limit, bool asked,
                                   enum limit_mechanism fallback)
{
    const bool by_cgroup = host_allows(planner->host, cgroup_ability(limit));
    return planner->plan->limits[limit] = !asked ? NOT_LIMITED : by_cgroup ? BY_CGROUP : fallback;
}

static bool decide_swap(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const bool limited = settings->swap != SWAP_UNLIMITED;
    if (!planner->host->has_swap && settings->swap > 0 && (limited || settings->memory > 0))
        strings_add(&planner->plan->warnings,
                    "--swap has no effect, because this machine has no swap; `swapon --show` lists none");
    if (planner->plan->limits[LIMIT_MEMORY] == BY_WATCHDOG) {
        planner->plan->limits[LIMIT_SWAP] = limited ? BY_WATCHDOG : NOT_LIMITED;
        return true;
    }
    if (choose(planner, LIMIT_SWAP, limited, NOT_LIMITED) == BY_CGROUP || !limited ||
        !planner->host->has_swap)
        return true;
    const char *refusal = planner->host->refusals[cgroup_ability(LIMIT_SWAP)];
    if (settings->memory == 0)
        return fail(planner->err, "--swap cannot be enforced here: %s", refusal);
    return weaken(planner, "the job may swap beyond its limit: %s", refusal);
}

bool decide_limits(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const bool memory = choose(planner, LIMIT_MEMORY, settings->memory > 0, BY_WATCHDOG) == BY_WATCHDOG;
    const bool pids = choose(planner, LIMIT_PIDS, settings->pids_limit > 0, BY_WATCHDOG) == BY_WATCHDOG;
    if (choose(planner, LIMIT_CPUS, settings->cpus > 0, NOT_LIMITED) == NOT_LIMITED && settings->cpus > 0)
        return fail(planner->err, "--cpus cannot be enforced here: %s; --cpuset-cpus works without a cgroup",
                    planner->host->refusals[cgroup_ability(LIMIT_CPUS)]);
    if (choose(planner, LIMIT_CPUSET, settings->cpuset_cpus, BY_AFFINITY) == BY_AFFINITY &&
        !weaken(planner, "no cgroup can be made for --cpuset-cpus, so it is set as CPU affinity, which "
                         "the job can change"))
        return false;
    const char *flags = memory && pids ? "--memory and --pids-limit" : memory ? "--memory" : "--pids-limit";
    if ((memory || pids) &&
        !weaken(planner,
                "no cgroup can be made for %s, so a watchdog samples the job instead, which is "
                "approximate; `trainbox doctor` says why",
                flags))
        return false;
    return decide_swap(planner);
}
