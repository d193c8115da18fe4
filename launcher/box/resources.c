#include "box/resources.h"

#include "base/cpus.h"

#include <errno.h>
#include <sys/prctl.h>

/* Enough for PyTorch to pass a descriptor with every tensor. Far more slows the programs that close them all.
 */
enum { ROOMY_OPEN_FILES = 65536 };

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
    struct cpus cpus;
    return cpus_parse_allowed(list, &cpus, err) && (sched_setaffinity(0, sizeof cpus.bits, cpus.bits) == 0 ||
                                                    fail_errno(err, "cannot set the CPU affinity"));
}

bool resources_deny_huge_pages(struct error *err)
{
    /* EINVAL is from a kernel, such as gVisor, that has none to give. */
    return prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L) == 0 || errno == EINVAL ||
           fail_errno(err, "cannot turn huge pages off, so leave out --thp off");
}
