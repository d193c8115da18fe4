#include "base/cpus.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

bool cpus_parse(const char *list, struct cpus *cpus, struct error *err)
{
    cleanup_free char *copy = xstrdup(list);
    *cpus = (struct cpus){0};
    for (char *rest = copy; rest;) {
        char *end = strsep(&rest, ",");
        const char *start = strsep(&end, "-");
        uint64_t first = 0, last = 0;
        if (!parse_uint64(start, &first) || !parse_uint64(end ? end : start, &last) || first > last ||
            last >= MOST_CPUS)
            return fail(err, "'%.80s' is not a list of CPUs from 0 to %d, such as 0-3,8", list,
                        MOST_CPUS - 1);
        for (size_t cpu = first; cpu <= last; cpu++)
            CPU_SET_S(cpu, sizeof cpus->bits, cpus->bits);
    }
    return true;
}

static bool refuse_cpu(size_t cpu, struct error *err)
{
    static const char key[] = "Cpus_allowed_list:\t";
    char status[16384];
    const char *line =
        read_into(AT_FDCWD, "/proc/self/status", status, sizeof status) ? strstr(status, key) : NULL;
    fail(err, "--cpuset-cpus names CPU %zu, which this process may not use", cpu);
    if (line)
        fail_advising(err, "choose among %.*s", (int)strcspn(line + strlen(key), "\n"), line + strlen(key));
    return false;
}

bool cpus_parse_allowed(const char *list, struct cpus *cpus, struct error *err)
{
    struct cpus allowed;
    if (!cpus_parse(list, cpus, err))
        return false;
    if (sched_getaffinity(0, sizeof allowed.bits, allowed.bits) != 0)
        return fail_errno(err, "cannot read this process's CPUs");
    for (size_t cpu = 0; cpu < MOST_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof cpus->bits, cpus->bits) &&
            !CPU_ISSET_S(cpu, sizeof allowed.bits, allowed.bits))
            return refuse_cpu(cpu, err);
    return true;
}
