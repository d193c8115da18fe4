#include "box/resources.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

/* Enough for PyTorch to pass a descriptor with every tensor. Far more slows the programs that close them all.
 */
enum { ROOMY_OPEN_FILES = 65536, MOST_CPUS = 8192 };

static bool raise_soft_limit(enum __rlimit_resource resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    if (wanted > limit.rlim_max)
        wanted = limit.rlim_max;
    return limit.rlim_cur >= wanted || setrlimit(resource, &(struct rlimit){wanted, limit.rlim_max}) == 0;
}

static bool set_ulimit(enum __rlimit_resource resource, const struct ulimit *ulimit, struct error *err)
{
    struct rlimit current;
    if (setrlimit(resource, &ulimit->value) == 0)
        return true;
    fail_errno(err, "cannot set --ulimit %s", ulimit->name);
    if (err->errnum == EPERM && getrlimit(resource, &current) == 0 &&
        ulimit->value.rlim_max > current.rlim_max)
        fail_advising(err, "ask for at most the hard limit here, which is %llu",
                      (unsigned long long)current.rlim_max);
    return false;
}

bool resources_set_ulimits(const struct settings *settings, struct error *err)
{
    if (!raise_soft_limit(RLIMIT_NOFILE, ROOMY_OPEN_FILES) ||
        !raise_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY))
        return fail_errno(err, "cannot raise the soft limits on open files and locked memory");
    for (enum __rlimit_resource resource = 0; resource < RLIM_NLIMITS; resource++)
        if (settings->ulimits[resource].name && !set_ulimit(resource, &settings->ulimits[resource], err))
            return false;
    return true;
}

bool resources_set_affinity(const char *list, struct error *err)
{
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE], wanted[MOST_CPUS / CPU_SETSIZE] = {0};
    if (sched_getaffinity(0, sizeof allowed, allowed) < 0)
        return fail_errno(err, "cannot read the CPU affinity");
    for (char *end = NULL; *list; list = end + (*end != '\0')) {
        const unsigned long first = strtoul(list, &end, 10);
        const unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long cpu = first; cpu <= last; cpu++) {
            if (!CPU_ISSET_S(cpu, sizeof allowed, allowed))
                return fail(
                    err,
                    "--cpuset-cpus: CPU %lu is not available here; `taskset -cp $$` lists those that are",
                    cpu);
            CPU_SET_S(cpu, sizeof wanted, wanted);
        }
    }
    return sched_setaffinity(0, sizeof wanted, wanted) == 0 || fail_errno(err, "cannot set the CPU affinity");
}
