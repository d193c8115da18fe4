/* Reading what groups have used. */
#include "base/cleanup.h"
#include "base/file.h"
#include "cgroup/group.h"

#include <sys/sysinfo.h>

/* v1 shows "no limit" as the greatest multiple of the page size that fits into 63 bits. */
#define V1_UNLIMITED ((uint64_t)1 << 62)

/* Each of these gives 0 for what is missing, "max" or -1. */
static uint64_t number(int dir, const char *file)
{
    uint64_t value = 0;
    return read_number(dir, file, &value) ? value : 0;
}

static uint64_t field(const char *lines, const char *key)
{
    uint64_t value = 0;
    return find_field(lines, key, &value) ? value : 0;
}

static uint64_t field_in(int dir, const char *file, const char *key)
{
    char lines[8192];
    read_into(dir, file, lines, sizeof lines);
    return field(lines, key);
}

static uint64_t oom_kills(enum cgroup_version version, int dir)
{
    return field_in(dir, version == CGROUP_V1 ? "memory.oom_control" : "memory.events", "oom_kill");
}

static uint64_t v1_bytes(uint64_t limit)
{
    return limit < V1_UNLIMITED ? limit : 0;
}

static double cpu_limit(enum cgroup_version version, int dir)
{
    char pair[64] = "";
    char *rest = NULL;
    if (version == CGROUP_V2)
        read_into(dir, "cpu.max", pair, sizeof pair);
    const uint64_t quota = version == CGROUP_V1 ? number(dir, "cpu.cfs_quota_us") : strtoull(pair, &rest, 10);
    if (quota == 0)
        return 0;
    const uint64_t period = rest ? strtoull(rest, NULL, 10) : number(dir, "cpu.cfs_period_us");
    return period ? (double)quota / (double)period : 0;
}

static void read_memory_v1(int dir, struct usage *usage)
{
    char lines[8192];
    usage->has_memory = read_number(dir, "memory.usage_in_bytes", &usage->memory);
    usage->memory_peak = number(dir, "memory.max_usage_in_bytes");
    usage->limit_hits = number(dir, "memory.failcnt") + number(dir, "memory.memsw.failcnt");
    read_into(dir, "memory.stat", lines, sizeof lines);
    usage->memory_limit = v1_bytes(field(lines, "hierarchical_memory_limit"));
    usage->anonymous = field(lines, "total_rss");
    usage->shared = field(lines, "total_shmem");
    usage->huge = field(lines, "total_rss_huge");
    usage->swap = field(lines, "total_swap");
    usage->oom_kills = oom_kills(CGROUP_V1, dir);
}

static void read_memory_v2(int dir, struct usage *usage)
{
    char lines[8192];
    usage->has_memory = read_number(dir, "memory.current", &usage->memory);
    usage->memory_limit = number(dir, "memory.max");
    usage->memory_peak = number(dir, "memory.peak");
    usage->swap = number(dir, "memory.swap.current");
    read_into(dir, "memory.stat", lines, sizeof lines);
    usage->anonymous = field(lines, "anon");
    usage->shared = field(lines, "shmem");
    usage->huge = field(lines, "anon_thp") + field(lines, "shmem_thp");
    usage->oom_kills = oom_kills(CGROUP_V2, dir);
    usage->limit_hits = field_in(dir, "memory.events.local", "oom");
}

static void read_pids(int dir, struct usage *usage)
{
    usage->pids = number(dir, "pids.current");
    usage->pids_limit = number(dir, "pids.max");
    usage->forks_refused = field_in(dir, "pids.events", "max");
}

static void read_cpu(enum cgroup_version version, int dir, struct usage *usage)
{
    char lines[1024];
    read_into(dir, "cpu.stat", lines, sizeof lines);
    usage->has_cpu = find_field(lines, "nr_periods", &usage->periods);
    usage->cpu_limit = cpu_limit(version, dir);
    usage->throttled_periods = field(lines, "nr_throttled");
}

void usage_read(enum cgroup_version version, int dir, enum controller controller, struct usage *usage)
{
    if (controller == CONTROLLER_MEMORY)
        (version == CGROUP_V1 ? read_memory_v1 : read_memory_v2)(dir, usage);
    else if (controller == CONTROLLER_PIDS)
        read_pids(dir, usage);
    else if (controller == CONTROLLER_CPU)
        read_cpu(version, dir, usage);
}

/* The limit that this very group sets, in bytes, processes or CPUs. */
static double limit_set_by(enum cgroup_version version, int dir, enum controller controller)
{
    if (controller == CONTROLLER_CPU)
        return cpu_limit(version, dir);
    if (controller == CONTROLLER_PIDS)
        return (double)number(dir, "pids.max");
    return (double)v1_bytes(number(dir, version == CGROUP_V1 ? "memory.limit_in_bytes" : "memory.max"));
}

/* Opens the tightest of the caller's own group and its ancestors, or its own if none has a limit. */
static int open_tightest(enum controller controller, double *limit)
{
    struct place place = *own_place(controller);
    int tightest = -1;
    *limit = 0;
    for (bool more = place.version != CGROUP_NONE; more; more = place_ascend(&place)) {
        cleanup_close int dir = place_open(&place);
        const double here = limit_set_by(place.version, dir, controller);
        if (tightest < 0 || (here > 0 && (*limit == 0 || here < *limit))) {
            close_descriptor(&tightest);
            tightest = take_descriptor(&dir);
            *limit = here;
        }
    }
    return tightest;
}

double enclosing_limit(enum controller controller)
{
    double limit = 0;
    int dir = open_tightest(controller, &limit);
    close_descriptor(&dir);
    return limit;
}

void enclosing_usage(struct usage *usage)
{
    *usage = (struct usage){0};
    for (enum controller controller = 0; controller < CONTROLLER_CPUSET; controller++) {
        double limit = 0;
        cleanup_close int dir = open_tightest(controller, &limit);
        if (dir >= 0)
            usage_read(own_place(controller)->version, dir, controller, usage);
    }
    /* The count of kills comes from our own group, not the tightest. v1 counts a kill only in the victim's
     * own group, and on v2 an ancestor would count other jobs' kills too. */
    const struct place *own = own_place(CONTROLLER_MEMORY);
    cleanup_close int dir = place_open(own);
    if (dir >= 0)
        usage->oom_kills = oom_kills(own->version, dir);
    usage->forks_refused = enclosing_forks_refused();
}

/* Some kernels count a refused fork in the group that forked, and others in the one whose limit it hit. */
uint64_t enclosing_forks_refused(void)
{
    struct place place = *own_place(CONTROLLER_PIDS);
    uint64_t refused = 0;
    for (bool more = place.version != CGROUP_NONE, is_own = true; more;
         more = place_ascend(&place), is_own = false) {
        cleanup_close int dir = place_open(&place);
        if (is_own || number(dir, "pids.max") > 0)
            refused += field_in(dir, "pids.events", "max");
    }
    return refused;
}

uint64_t enclosing_memory(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    const uint64_t total = (uint64_t)host.totalram * host.mem_unit;
    const struct place *own = own_place(CONTROLLER_MEMORY);
    uint64_t limit = 0;
    if (own->version == CGROUP_V1) {
        /* v1 reports the tightest limit itself, even one set by an ancestor that is out of sight. */
        cleanup_close int dir = place_open(own);
        limit = field_in(dir, "memory.stat", "hierarchical_memory_limit");
    } else {
        limit = (uint64_t)enclosing_limit(CONTROLLER_MEMORY);
    }
    return limit > 0 && limit < total ? limit : total;
}
