#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "cgroup/group.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define V1_MOUNT(root, name) "1 1 0:1 " root " /cg/" name " rw - cgroup cgroup rw," name "\n"
#define V2_MOUNT(root, point) "1 1 0:2 " root " " point " rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static struct place find(const char *mountinfo, const char *membership, enum controller controller)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};
    text_printf(&mounts.storage, "%s", mountinfo);
    mounts_parse(&mounts);
    struct place place;
    place_find(&mounts, membership, controller, &place);
    return place;
}

Test(limits, finds_the_callers_group)
{
    static const struct {
        const char *host, *mountinfo, *membership;
        enum controller controller;
        enum cgroup_version version;
        const char *folder;
    } cases[] = {
        {"v2", V2_MOUNT("/", "/cg"), "0::/a/b\n", CONTROLLER_PIDS, CGROUP_V2, "/cg/a/b"},
        {"the root group", V2_MOUNT("/", "/cg"), "0::/\n", CONTROLLER_PIDS, CGROUP_V2, "/cg"},
        {"a colon in the name", V2_MOUNT("/", "/cg"), "0::/a:cri:b\n", CONTROLLER_PIDS, CGROUP_V2,
         "/cg/a:cri:b"},
        {"the leaf", V2_MOUNT("/", "/cg"), "0::/a/" LEAF_NAME "\n", CONTROLLER_PIDS, CGROUP_V2, "/cg/a"},
        {"hybrid, on v1", V2_MOUNT("/", "/cg/unified") V1_MOUNT("/", "memory"), "4:memory:/m\n0::/u\n",
         CONTROLLER_MEMORY, CGROUP_V1, "/cg/memory/m"},
        {"hybrid, on v2", V2_MOUNT("/", "/cg/unified") V1_MOUNT("/", "memory"), "4:memory:/m\n0::/u\n",
         CONTROLLER_PIDS, CGROUP_V2, "/cg/unified/u"},
        {"mounted together", V1_MOUNT("/", "cpuset") V1_MOUNT("/", "cpu,cpuacct"),
         "3:cpuset:/s\n2:cpu,cpuacct:/c\n", CONTROLLER_CPU, CGROUP_V1, "/cg/cpu,cpuacct/c"},
        {"no cgroup namespace", V1_MOUNT("/docker/1", "pids"), "8:pids:/docker/1/x\n", CONTROLLER_PIDS,
         CGROUP_V1, "/cg/pids/x"},
        {"a covered mount", V2_MOUNT("/", "/cg") V2_MOUNT("/a", "/cg"), "0::/a\n", CONTROLLER_PIDS, CGROUP_V2,
         "/cg"},
        {"a neighbour's mount", V1_MOUNT("/docker/1", "pids"), "8:pids:/docker/12\n", CONTROLLER_PIDS,
         CGROUP_NONE, ""},
        {"a mount from outside the namespace", V2_MOUNT("/..", "/cg"), "0::/\n", CONTROLLER_PIDS, CGROUP_NONE,
         ""},
        {"a group outside the namespace", V2_MOUNT("/", "/cg"), "0::/../b\n", CONTROLLER_PIDS, CGROUP_NONE,
         ""},
        {"no mount", "", "0::/\n", CONTROLLER_PIDS, CGROUP_NONE, ""},
        {"no membership", V2_MOUNT("/", "/cg"), "0:", CONTROLLER_PIDS, CGROUP_NONE, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct place place = find(cases[i].mountinfo, cases[i].membership, cases[i].controller);
        cr_expect_eq(place.version, cases[i].version, "%s", cases[i].host);
        cr_expect_str_eq(place.folder, cases[i].folder, "%s: %s", cases[i].host, place.folder);
    }
}

Test(limits, ascends_no_further_than_the_mount)
{
    struct place place = find(V2_MOUNT("/", "/sys/cg"), "0::/a/b\n", CONTROLLER_CPU);
    cr_assert(place_ascend(&place) && equal(place_group(&place), "/a"));
    cr_assert(place_ascend(&place) && equal(place.folder, "/sys/cg"));
    cr_assert_not(place_ascend(&place));
}

Test(limits, a_cpuset_must_lie_within_the_callers)
{
    const int cpu = sched_getcpu();
    cpu_set_t only = {0};
    CPU_SET(cpu, &only);
    cr_assert_eq(sched_setaffinity(0, sizeof only, &only), 0);
    cleanup_free char *own = xasprintf("%d,%d-%d", cpu, cpu, cpu);
    cleanup_free char *wider = xasprintf("%d-%d", cpu, cpu + 1);
    cleanup_free char *expected =
        xasprintf("names CPU %d, which this process may not use; choose among %d", cpu + 1, cpu);
    struct error err;
    struct cpus cpus;
    cr_assert(cpus_parse_allowed(own, &cpus, &err), "%s", err.message);
    cr_assert_not(cpus_parse_allowed(wider, &cpus, &err));
    cr_assert(strstr(err.message, expected), "%s", err.message);
    static const char *const wrong[] = {"", ",", "0-", "-1", "1-0", "x", "99999999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_not(cpus_parse_allowed(wrong[i], &cpus, &err), "%s", wrong[i]);
}

static struct place fixture = {.folder = "/tmp/trainbox-limits.XXXXXX"};
static int dir;

static void make_fixture(void)
{
    cr_assert(mkdtemp(fixture.folder));
    dir = place_open(&fixture);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

static void remove_fixture(void)
{
    nftw(fixture.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *content)
{
    cleanup_close int fd = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cr_assert(write_all(fd, content, strlen(content)));
}

static struct usage read_fixture(enum cgroup_version version)
{
    struct usage usage = {0};
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        usage_read(version, dir, controller, &usage);
    return usage;
}

TestSuite(limits_files, .init = make_fixture, .fini = remove_fixture);

Test(limits_files, usage_on_v1)
{
    put("memory.usage_in_bytes", "100\n");
    put("memory.max_usage_in_bytes", "200\n");
    put("memory.stat",
        "rss 9\nhierarchical_memory_limit 300\ntotal_rss_huge 4\ntotal_rss 5\ntotal_shmem 6\ntotal_swap 7\n");
    put("memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 2\n");
    put("cpu.cfs_quota_us", "25000\n");
    put("cpu.cfs_period_us", "50000\n");
    put("cpu.stat", "nr_periods 10\nnr_throttled 8\nthrottled_time 3000000\n");
    struct usage usage = read_fixture(CGROUP_V1);
    cr_assert(usage.has_memory && usage.has_cpu && usage.pids == 0);
    cr_assert(usage.memory == 100 && usage.memory_peak == 200 && usage.memory_limit == 300 &&
              usage.oom_kills == 2);
    cr_assert(usage.huge == 4 && usage.anonymous == 5 && usage.shared == 6 && usage.swap == 7);
    cr_assert(usage.cpu_limit == 0.5 && usage.periods == 10 && usage.throttled_periods == 8);

    put("memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    put("cpu.cfs_quota_us", "-1\n");
    usage = read_fixture(CGROUP_V1);
    cr_assert(usage.memory_limit == 0 && usage.cpu_limit == 0);
}

Test(limits_files, usage_on_v2)
{
    put("memory.current", "100\n");
    put("memory.max", "300\n");
    put("memory.stat", "anon_thp 4\nanon 5\nshmem_thp 10\nshmem 6\n");
    put("memory.events", "max 90\noom 9\noom_kill 2\n");
    put("memory.events.local", "max 80\noom_kill 2\noom 1\n");
    put("pids.current", "3\n");
    put("pids.max", "max\n");
    put("pids.events", "max 11\n");
    put("cpu.max", "150000 100000\n");
    put("cpu.stat", "usage_usec 1\nnr_periods 10\nnr_throttled 8\nthrottled_usec 3000\n");
    struct usage usage = read_fixture(CGROUP_V2);
    cr_assert(usage.memory == 100 && usage.memory_peak == 0 && usage.memory_limit == 300);
    cr_assert(usage.huge == 14 && usage.anonymous == 5 && usage.shared == 6);
    cr_assert(usage.oom_kills == 2 && usage.limit_hits == 1);
    cr_assert(usage.pids == 3 && usage.pids_limit == 0 && usage.forks_refused == 11);
    cr_assert(usage.has_cpu && usage.cpu_limit == 1.5 && usage.throttled_periods == 8);

    put("cpu.max", "max 100000\n");
    cr_assert(read_fixture(CGROUP_V2).cpu_limit == 0);
}

Test(limits_files, the_sweep_takes_only_our_unlocked_groups)
{
    static const char *const names[] = {
        GROUP_PREFIX "1-00000000dead", GROUP_PREFIX "2-0000000011fe", "other", LEAF_NAME,
        GROUP_PREFIX "users-own",      GROUP_PREFIX "3-4.scope"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        cr_assert_eq(mkdirat(dir, names[i], 0700), 0);
    cleanup_close int live = openat(dir, names[1], O_RDONLY | O_CLOEXEC);
    cr_assert_eq(flock(live, LOCK_EX), 0);
    sweep_dead_groups(&fixture);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        cr_expect_eq(faccessat(dir, names[i], F_OK, 0) == 0, i > 0, "%s", names[i]);
}
