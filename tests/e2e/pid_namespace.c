/* What depends on pids, or on /proc, works in a PID namespace as it does without one. */
#include "support/cases.h"

#include <signal.h>
#include <stdlib.h>

#define RUN "trainbox run --pid private "
#define USERS "$TEST_TOOLS/tools/bin/python $STAGE/bin/pid-users.py "
/* A plain PID namespace, in which the command is the child of PID 1. */
#define PLAIN_NAMESPACE "unshare -pf --mount-proc --kill-child tini -- "

/* The third level can have no PID namespace. */
#define AS_ROOT_AND_USER(name, ...)                                                                          \
    static void pid_namespace_##name(const char *level);                                                     \
    AT_LEVEL(pid_namespace, name, root, ##__VA_ARGS__)                                                       \
    AT_LEVEL(pid_namespace, name, user, ##__VA_ARGS__)                                                       \
    static void pid_namespace_##name(const char *level)

static void need_libraries(void)
{
    need_root();
    need("test -x $TEST_TOOLS/tools/bin/python", "needs ipykernel, LMDB and filelock from `make deps-all`");
}

AT_EACH_LEVEL(pid_namespace, a_jupyter_kernel_runs, HEAVY)
{
    need_libraries();
    assert_prints(sh("as-level %s " USERS "kernel trainbox run --profile notebook --", level), "42\n");
}

Test(pid_namespace, a_jupyter_kernel_exits_as_the_child_of_pid_1, HEAVY)
{
    need_libraries();
    assert_prints(sh(USERS "kernel"), "42\n");
    assert_contains(sh(USERS "kernel " PLAIN_NAMESPACE).err, "Parent appears to have exited");
}

AS_ROOT_AND_USER(the_job_has_trainboxs_pid_and_a_parent_that_is_not_1)
{
    static const char *const flags[] = {"", "--read-only", "--restart 1"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        struct child run = start("exec as-level %s " RUN "%s sh -c 'echo $$ $((PPID > 1))'", level, flags[i]);
        assert_prints(finish(&run), textf("%d 1\n", run.pid));
    }
}

AS_ROOT_AND_USER(the_parent_is_not_counted_as_the_jobs)
{
    struct child run = start("exec as-level %s " RUN "--name parent-$$ --pids-limit 3 --report report.json "
                             "sh -c '(sleep 600 &); echo ready; exec cat'",
                             level);
    await_output(&run, "ready");
    assert_prints(
        sh("as-level %s trainbox ps --json | jq '.[] | select(.name == \"parent-%d\") | .processes'", level,
           run.pid),
        "2\n");
    const struct outcome dump = sh("as-level %s trainbox dump parent-%d", level, run.pid);
    assert_contains(dump.out, "sleep");
    assert_lacks(dump.out, "trainbox-parent");
    const struct outcome end = finish(&run);
    assert_status(end, 0);
    assert_contains(end.err, "sent SIGTERM to 1 process (sleep) ");
}

Test(pid_namespace, the_status_is_kept_whatever_the_job_does_to_its_parent)
{
    need_root();
    CHECK_CASES({AS_ROOT, "sh -c 'kill -TERM $PPID; exit 3'", "failed", 3, NULL},
                {AS_ROOT, "sh -c 'kill -STOP $PPID; exit 3'", "failed", 3, NULL},
                {AS_ROOT, "sh -c 'kill -KILL $PPID; while test -e /proc/$PPID; do sleep 0.01; done; exit 3'",
                 "failed", 3, NULL});
}

/* Starts two commands together, and returns how many readers got in while both were there. */
static long count_readers(const char *wrapper)
{
    struct child runs[2];
    long readers = 0;
    for (size_t i = 0; i < 2; i++)
        runs[i] = start("exec %s " USERS "lmdb-readers", wrapper);
    for (size_t i = 0; i < 2; i++)
        await_output(&runs[i], "readers");
    for (size_t i = 0; i < 2; i++)
        readers += strtol(finish(&runs[i]).out, NULL, 10);
    return readers;
}

AS_ROOT_AND_USER(two_boxes_read_one_lmdb, HEAVY)
{
    need_libraries();
    cr_assert_eq(count_readers(textf("as-level %s", level)), 16);
    cr_assert_eq(count_readers(textf("as-level %s " RUN, level)), 16);
    cr_assert_lt(count_readers(PLAIN_NAMESPACE), 16);
}

AS_ROOT_AND_USER(boxes_that_start_together_count_far_apart)
{
    const struct outcome closest =
        sh("for i in 1 2 3 4; do as-level %s " RUN "sh -c 'readlink /proc/self; true' & done | sort -n | "
           "awk 'NR > 1 { print $1 - last } { last = $1 }' | sort -n",
           level);
    cr_assert_eq(occurrences(closest.out, "\n"), 3);
    cr_assert_geq(strtol(closest.out, NULL, 10), 50, "%s", closest.out);
}

AT_EACH_LEVEL(pid_namespace, a_restart_breaks_the_soft_lock_of_its_last_attempt, HEAVY)
{
    need_libraries();
    assert_prints(sh("as-level %s trainbox run --shm 1g --restart 1 " USERS "soft-lock 1", level),
                  "locked\n");
}

/* The first namespace is kept open, since the kernel could give its number to the second. */
Test(pid_namespace, a_soft_lock_is_broken_only_from_its_own_namespace, HEAVY)
{
    need_libraries();
    assert_prints(sh(USERS "soft-lock 1; " USERS "soft-lock 0"), "locked\n");
    struct child first = start("exec " PLAIN_NAMESPACE "sh -c '" USERS "soft-lock 1; echo died; cat'");
    await_output(&first, "died");
    assert_contains(sh(PLAIN_NAMESPACE USERS "soft-lock 0").err, "Timeout");
    finish(&first);
}

AS_ROOT_AND_USER(attempts_share_a_namespace_but_no_pid_and_no_process)
{
    write_file("job", "readlink /proc/self/ns/pid >>namespaces; echo $$ >>pids; pgrep -c sleep; ls /dev/shm\n"
                      "sleep 600 & touch /dev/shm/old; test $TRAINBOX_ATTEMPT = 2\n");
    assert_prints(sh("as-level %s " RUN "--shm 1g --restart 5 --stop-timeout 0 sh job", level), "0\n0\n");
    assert_text(survivors(), "");
    assert_prints(sh("uniq namespaces | wc -l; uniq pids | wc -l"), "1\n2\n");
}

AS_ROOT_AND_USER(the_keeper_is_no_way_out_of_the_box)
{
    const char *probe = "sh -c 'touch /proc/1/root$PWD/written; grep -c : /proc/1/net/dev'";
    assert_prints(sh("as-level %s " RUN "--restart 1 --read-only --network none %s", level, probe),
                  sh("unshare -n grep -c : /proc/net/dev").out);
    assert_status(sh("test -e written"), 1);
}

AS_ROOT_AND_USER(nothing_outlives_a_killed_keeper_init_or_supervisor)
{
    /* Until its exec, the sleep would be counted as a second shell. */
    const char *job = "sleep 600 & until grep -q sleep /proc/$!/comm; do :; done; echo ready; wait";
    struct child run = start("exec as-level %s " RUN "--restart 5 sh -c '%s'", level, job);
    await_output(&run, "ready");
    assert_status(sh("kill -9 $(pgrep -P %d -x trainbox-pid1)", run.pid), 0);
    await_output(&run, "ready");
    await_error(&run, "PID namespace could not be kept");
    assert_status(sh("kill -9 $(pgrep -P %d -x trainbox-init)", run.pid), 0);
    await_output(&run, "ready");
    cr_assert_eq(occurrences(survivors(), " sh\n"), 1, "%s", survivors());
    kill(run.pid, SIGKILL);
    await_no_survivors();
}

/* Whether a second run sees, by the pid in a file, that the first is alive. */
static bool sees_owner(const char *wrapper)
{
    struct child owner =
        start("rm -f run.pid; exec %s sh -c 'echo $$ >run.pid; echo ready; exec cat'", wrapper);
    await_output(&owner, "ready");
    const bool seen = sh("%s sh -c 'kill -0 $(cat run.pid)'", wrapper).status == 0;
    assert_status(finish(&owner), 0);
    return seen;
}

AS_ROOT_AND_USER(a_pid_file_needs_pid_host)
{
    cr_assert(sees_owner(textf("as-level %s", level)));
    cr_assert_not(sees_owner(textf("as-level %s trainbox run --shm 1g", level)));
    cr_assert(sees_owner(textf("as-level %s trainbox run --shm 1g --pid host", level)));
}

/* For an ordinary user the kernel refuses a fresh /proc here, and the box keeps the old one. */
AT_EACH_LEVEL(pid_namespace, mounts_on_proc_are_kept)
{
    write_file("meminfo", "from lxcfs\n");
    write_file("container", "mount --bind meminfo /proc/meminfo\n"
                            "mount -t tmpfs mask /proc/driver && touch /proc/driver/masked\n"
                            "mount --bind -o ro /proc/sys /proc/sys\n"
                            "mount -t tmpfs inner /proc/sys/vm && touch /proc/sys/vm/inner\n"
                            "exec \"$@\"\n");
    write_file("probe", "head -n 1 /proc/meminfo; echo /proc/driver/* /proc/sys/vm/*\n"
                        "findmnt -no OPTIONS -T /proc/sys/kernel | tail -n 1 | cut -c 1-2\n");
    const char *expected = "from lxcfs\n/proc/driver/masked /proc/sys/vm/inner\nro\n";
    const char *command = "unshare -m sh -e container as-level %s %s sh probe";
    assert_prints(sh(command, level, ""), expected);
    assert_prints(sh(command, level, "trainbox run --shm 1g"), expected);
    if (strcmp(level, "root") != 0)
        return;
    assert_prints(sh(command, level, RUN "--cap-add ALL --seccomp off " RUN), expected);
    assert_prints(sh(command, level, RUN "--read-only"), expected);
    assert_lacks(sh(command, level, PLAIN_NAMESPACE).out, "lxcfs");
}

Test(pid_namespace, the_settings_of_a_read_only_proc_stay_read_only)
{
    need_root();
    const char *command = "unshare -m sh -c 'mount -o remount,bind,%s /proc && " RUN
                          "findmnt -no OPTIONS -T /proc/sys/kernel | tail -n 1 | cut -c 1-2'";
    assert_prints(sh(command, "ro"), "ro\n");
    assert_prints(sh(command, "rw"), "rw\n");
}
