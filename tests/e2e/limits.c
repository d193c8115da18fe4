/* Limits by cgroups. The suite `limits` runs on this machine, and limits_guest.c runs it again on cgroup v2.
 */
#include "support/cases.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* With --strict, no weaker mechanism can pass for a cgroup. */
#define RUN "trainbox run --strict "
#define ALL_LIMITS "--memory 64m --pids-limit 40 --cpus 0.5 "

static bool on_v2(void)
{
    return access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
}

static void need_cgroups(void)
{
    need_root();
    const bool usable = on_v2() ? strcmp(file_text("/proc/self/cgroup"), "0::/\n") == 0 &&
                                      access("/sys/fs/cgroup/cgroup.type", F_OK) != 0
                                : access("/sys/fs/cgroup/memory", W_OK) == 0;
    if (!usable)
        skip("it needs cgroup v1, or v2's root group; the same tests run in the guest");
}

TestSuite(limits, .init = need_cgroups);

static const char *memory_file(void)
{
    return on_v2() ? "/sys/fs/cgroup/memory.max" : "/sys/fs/cgroup/memory/memory.limit_in_bytes";
}

static const char *quota_file(void)
{
    return on_v2() ? "/sys/fs/cgroup/cpu.max" : "/sys/fs/cgroup/cpu/cpu.cfs_quota_us";
}

static const char *pids_file(void)
{
    return on_v2() ? "/sys/fs/cgroup/pids.max" : "/sys/fs/cgroup/pids/pids.max";
}

/* A command that prints the job's memory limit and CPU quota, from where libraries read them. */
static const char *show_limits(void)
{
    return textf("cut -d' ' -f1 %s %s", memory_file(), quota_file());
}

static const char *groups_of(const struct child *run)
{
    return sh("find /sys/fs/cgroup -type d -name 'trainbox-%d-*'", run->pid).out;
}

static struct child start_waiting_job(const char *prefix)
{
    struct child run = start("exec %s " RUN ALL_LIMITS "-- sh -c 'echo ready; exec cat'", prefix);
    await_output(&run, "ready");
    return run;
}

Test(limits, a_memory_hog_ends_with_137)
{
    assert_text(sh(RUN "--memory 64m -- strain memory 32").out, "done\n");
    const struct outcome hog = sh(RUN "--memory 64m -- strain memory 100");
    assert_status(hog, 137);
    assert_text(hog.out, "");
}

/* Only v1 has that switch. */
Test(limits, a_hog_dies_where_the_callers_group_has_oom_kills_off)
{
    const char *turn_off = on_v2() ? "true" : "echo 1 >/sys/fs/cgroup/memory/memory.oom_control";
    assert_status(sh("in-cgroup --container plain sh -c '%s && exec " RUN
                     "--memory 32m --timeout 1m -- strain memory 64'",
                     turn_off),
                  137);
}

Test(limits, a_limit_in_which_nothing_can_start_is_refused)
{
    const struct outcome outcome = sh(RUN "--memory 4k -- true");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "--memory 4 KiB is too little");
}

Test(limits, shared_memory_counts)
{
    assert_status(sh(RUN "--memory 32m --shm 1g -- dd if=/dev/zero of=/dev/shm/big bs=1M count=64"), 137);
}

Test(limits, a_fork_bomb_is_held_and_then_removed)
{
    struct child run = start("exec " RUN "--pids-limit 20 --stop-timeout 100ms -- strain forks");
    await_output(&run, "refused");
    await_success("[ $(cat %.*s/cgroup.procs | wc -l) = 20 ]", (int)strcspn(groups_of(&run), "\n"),
                  groups_of(&run));
    cr_assert_eq(occurrences(survivors(), " strain\n"), 20, "%s", survivors());
    assert_status(finish(&run), 0);
    assert_text(survivors(), "");
    assert_text(groups_of(&run), "");
}

Test(limits, init_takes_none_of_the_jobs_pids)
{
    assert_text(sh(RUN "--pids-limit 1 -- echo one").out, "one\n");
}

/* Only the upper bound holds on a loaded machine. The first and last periods may add to it. */
Test(limits, half_a_cpu_halves_a_busy_loop)
{
    const struct outcome spun = sh(RUN "--cpus 0.5 -- strain cpu 1000");
    assert_status(spun, 0);
    const long percent = strtol(spun.out, NULL, 10);
    cr_assert(percent > 0 && percent <= 56, "it got %ld%% of a CPU", percent);
}

Test(limits, a_cpuset_cannot_be_widened)
{
    need("taskset -c 1 true && taskset -c 0 true", "it needs CPUs 0 and 1");
    assert_text(sh(RUN "--cpuset-cpus 1 -- taskset -c 0,1 grep Cpus_allowed_list /proc/self/status").out,
                "Cpus_allowed_list:\t1\n");
    const struct outcome outside = sh("taskset -c 0 " RUN "--cpuset-cpus 1 -- echo ran");
    assert_status(outside, 125);
    assert_contains(outside.err, "choose among 0");
}

Test(limits, threads_auto_fits_an_enclosing_quota)
{
    const char *show =
        "env -u OMP_NUM_THREADS in-cgroup --quota 100000 trainbox run %s printenv OMP_NUM_THREADS";
    assert_prints(sh(show, "--threads auto"), "1\n");
    assert_text(sh(show, "").out, "");
}

Test(limits, groups_go_at_exit)
{
    struct child run = start_waiting_job("");
    assert_contains(groups_of(&run), "trainbox-");
    const struct outcome outcome = finish(&run);
    assert_status(outcome, 0);
    assert_text(outcome.err, "");
    assert_text(groups_of(&run), "");
}

/* The sweeper is in another PID namespace, where neither run's pid means anything. */
Test(limits, a_dead_runs_groups_are_swept_and_a_live_ones_are_not)
{
    struct child dead = start_waiting_job("");
    struct child live = start_waiting_job("");
    const char *live_groups = groups_of(&live);
    assert_status(
        sh("for group in $(find /sys/fs/cgroup -name 'trainbox-%d-*'); do mkdir -p $group/a/b || exit; done; "
           "[ -n \"$group\" ]",
           dead.pid),
        0);
    kill(dead.pid, SIGKILL);
    finish(&dead);
    await_success("unshare --pid --fork --mount-proc " RUN "--pids-limit 5 -- true && "
                  "! find /sys/fs/cgroup -name 'trainbox-%d-*' | grep .",
                  dead.pid);
    assert_text(groups_of(&live), live_groups);
    assert_status(finish(&live), 0);
}

/* Each of them sweeps while the others are between making a group and entering it. */
Test(limits, many_runs_start_at_once)
{
    const struct outcome all =
        sh("for i in {1..24}; do " RUN ALL_LIMITS "-- cat %s & done; wait", pids_file());
    assert_text(all.err, "");
    cr_assert_eq(occurrences(all.out, "40\n"), 24, "%s", all.out);
}

Test(limits, the_job_sees_its_own_limits_at_the_top)
{
    assert_text(sh("umask 077; " RUN ALL_LIMITS "-u 4242 -- %s", show_limits()).out, "67108864\n50000\n");
    assert_text(sh(RUN ALL_LIMITS "-- cut -d: -f3 /proc/self/cgroup | sort -u").out, "/\n");
}

Test(limits, the_job_cannot_raise_its_limits)
{
    write_file("raise",
               textf("echo 1G >%s; echo 100000 >%s; echo 1000 >%s\n"
                     "for procs in $(find /sys/fs/cgroup -name cgroup.procs); do echo 0 >$procs; done\n"
                     "ls -l /proc/1/fd | grep cgroup\n"
                     "%s; cat %s\n",
                     memory_file(), quota_file(), pids_file(), show_limits(), pids_file()));
    const struct outcome outcome = sh(RUN ALL_LIMITS "-- sh raise");
    assert_text(outcome.out, "67108864\n50000\n40\n");
    cr_assert_geq(occurrences(outcome.err, "Read-only file system"), 4, "%s", outcome.err);
}

Test(limits, root_is_told_when_its_job_could_raise_its_limits)
{
    const char *command = "setpriv --bounding-set -sys_admin trainbox run --shm host --memory 64m %s -- true";
    const struct outcome outcome = sh(command, "");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "can change its own limits");
    cr_assert_eq(occurrences(outcome.err, "\n"), 1, "%s", outcome.err);
    assert_status(sh(command, "--strict"), 125);
    assert_status(sh(command, "--strict --user 4242"), 0);
    assert_status(sh(command, "--strict --userns private"), 0);
}

Test(limits, a_request_above_an_enclosing_limit_gets_that_limit)
{
    const struct outcome outcome =
        sh("in-cgroup --memory 100M --quota 70000 " RUN "--memory 200m --cpus 2 -- %s", show_limits());
    assert_status(outcome, 0);
    assert_text(outcome.out, "104857600\n70000\n");
}

Test(limits, works_in_a_container_with_or_without_a_cgroup_namespace)
{
    static const char *const kinds[] = {"plain", "namespace"};
    for (size_t i = 0; i < 2; i++) {
        const struct outcome outcome =
            sh("in-cgroup --container %s " RUN ALL_LIMITS "-- %s", kinds[i], show_limits());
        assert_status(outcome, 0);
        assert_text(outcome.out, "67108864\n50000\n");
    }
}

/* v1 refuses such a quota, and v2 takes it. */
Test(limits, a_quota_above_one_that_is_out_of_sight_works)
{
    const struct outcome outcome =
        sh("in-cgroup --quota 70000 --container namespace " RUN "--cpus 2 -- cut -d' ' -f1 %s", quota_file());
    assert_status(outcome, 0);
    assert_text(outcome.out, on_v2() ? "200000\n" : "70000\n");
}

/* The enclosing limit is the higher one, but /dev/shm has used most of it up. */
#define AFTER_USING_50M " sh -c 'head -c 50M /dev/zero >/dev/shm/full; exec \"$@\"' -"
#define IN_80M_WITH_50M_USED "in-cgroup --memory 80M --no-swap " AS_ROOT AFTER_USING_50M

Test(limits, our_oom_is_told_from_an_enclosing_one)
{
    CHECK_CASES({"in-cgroup --memory 100M", "--strict --memory 32m strain memory 80", "out-of-memory", 137,
                 "at the 32 MiB limit\n"},
                {IN_80M_WITH_50M_USED, "--strict --memory 64m strain memory 48", "out-of-memory", 137,
                 "at the 80 MiB limit of the container or cgroup around trainbox"},
                /* v1 limits swap only together with memory. */
                {"in-cgroup --memory 100M",
                 on_v2() ? "--strict --swap 0 strain memory 800" : "--strict --memory 200m strain memory 800",
                 "out-of-memory", 137, "100 MiB limit of the container"},
                {"in-cgroup --memory 64M --container namespace", "--strict --memory 200m strain memory 900",
                 "out-of-memory", 137,
                 on_v2() ? "probably an enclosing limit" : "64 MiB limit of the container"});
}

/* in-cgroup also checks that the caller's group is left as it was. */
Test(limits, each_attempt_is_limited)
{
    const struct outcome outcome =
        sh("in-cgroup " RUN ALL_LIMITS "--restart 1 -- sh -c 'cat %s; false'", pids_file());
    assert_status(outcome, 1);
    assert_text(outcome.out, "40\n40\n");
}

Test(limits, joins_without_clone3)
{
    assert_text(sh("strace -f -o /dev/null -e trace=clone3 -e inject=clone3:error=ENOSYS " RUN ALL_LIMITS
                   "-- %s",
                   show_limits())
                    .out,
                "67108864\n50000\n");
}

Test(limits, a_user_who_has_no_cgroup_is_told_what_would_help)
{
    const struct outcome outcome = sh("as-level user " RUN "--verbose --memory 64m -- echo ran");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "use sudo");
}
