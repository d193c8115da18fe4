/* Nothing of a job outlives trainbox, and no orphan stays a zombie. */
#include "support/shell.h"

#include <signal.h>
#include <stdlib.h>

static pid_t first_child(pid_t parent, const char *name)
{
    const pid_t pid = (pid_t)strtol(sh("pgrep -o -P %d %s", parent, name).out, NULL, 10);
    cr_assert_gt(pid, 1);
    return pid;
}

static struct child start_litter(const char *level)
{
    struct child run = start("exec as-level %s trainbox run --stop-timeout 300ms -- litter.py", level);
    await_output(&run, "ready");
    return run;
}

Test(survivors, without_trainbox_they_stay)
{
    assert_status(sh("litter.py"), 0);
    cr_assert_geq(occurrences(survivors(), "\n"), 4, "%s", survivors());
}

AT_EACH_LEVEL(survivors, none_after_a_normal_exit)
{
    struct child run = start_litter(level);
    const struct outcome end = finish(&run);
    assert_text(survivors(), "");
    assert_status(end, 0);
    cr_assert_eq(occurrences(end.err, "that the job left running"), 1, "%s", end.err);
    assert_contains(end.err, "sleep) still there after --stop-timeout 300ms\n");
}

AT_EACH_LEVEL(survivors, none_after_the_job_is_killed)
{
    struct child run = start_litter(level);
    const pid_t init = first_child(run.pid, "trainbox-init");
    const bool has_own_parent = sh("pgrep -P %d trainbox-parent", init).status == 0;
    kill(first_child(has_own_parent ? first_child(init, "trainbox-parent") : init, "python3"), SIGKILL);
    cr_assert_eq(finish(&run).signal, SIGKILL);
    assert_text(survivors(), "");
}

AT_EACH_LEVEL(survivors, none_after_init_is_killed)
{
    struct child run = start_litter(level);
    kill(first_child(run.pid, "trainbox-init"), SIGKILL);
    cr_assert_eq(finish(&run).signal, SIGKILL);
    assert_text(survivors(), "");
}

AT_EACH_LEVEL(survivors, none_after_the_supervisors_group_is_killed)
{
    const struct child run = start_litter(level);
    kill(-run.pid, SIGKILL);
    await_no_survivors();
}

AT_EACH_LEVEL(survivors, none_of_a_tree_that_keeps_forking)
{
    assert_status(sh("as-level %s trainbox run --stop-timeout 100ms -- hopper", level), 0);
    assert_status(sh("flock --nonblock hopping true"), 0);
}

Test(survivors, children_that_came_with_exec_are_not_the_jobs)
{
    struct child run =
        start("sleep 600 & exec trainbox run --pid host --shm host -- sh -c 'echo ready; exec cat'");
    await_output(&run, "ready");
    kill(first_child(run.pid, "trainbox-init"), SIGKILL);
    finish(&run);
    assert_contains(survivors(), "sleep");
    assert_lacks(survivors(), "cat");
}

Test(survivors, a_logger_gets_time_to_drain)
{
    const struct outcome run =
        sh("trainbox run --shm host -- bash -c 'exec > >(sleep 0.3; cat >log); echo last words'");
    assert_text(run.err, "");
    assert_text(file_text("log"), "last words\n");
}

Test(survivors, parents_are_stopped_before_their_children)
{
    const struct outcome run = sh(
        "trainbox run --shm host -- sh -c 'checkpointer.py >log & until test -s log; do sleep 0.05; done'");
    assert_contains(file_text("log"), "saved after 1 signal with 2 workers");
    assert_contains(run.err, "sent SIGTERM to 1 process (python3) that the job left running\n");
}

Test(survivors, each_of_a_deep_chain_gets_the_stop_signal)
{
    assert_text(sh("trainbox run --shm host sleepers 300 nested").err,
                "trainbox: sent SIGTERM to 300 processes (sleepers) that the job left running\n");
    assert_text(survivors(), "");
}

static void assert_no_zombies(const char *level, int count)
{
    need_root();
    struct child run = start("exec as-level %s trainbox run -- orphans %d", level, count);
    await_output(&run, " orphans");
    await_success("test $(ps --no-headers --ppid %d | wc -l) = 1", first_child(run.pid, "trainbox-init"));
    assert_status(finish(&run), 0);
}

Test(survivors, twenty_thousand_orphans_leave_no_zombie)
{
    assert_no_zombies("root", 20000);
}

Test(survivors, a_subreaper_leaves_no_zombie)
{
    assert_no_zombies("unprivileged", 2000);
}

Test(survivors, a_pid_1_that_does_not_reap_does)
{
    need_root();
    struct child run = start("exec unshare -pf orphans 100");
    await_output(&run, " orphans");
    await_success("test $(ps -o stat= --ppid %d | grep -c Z) = 100", first_child(run.pid, "orphans"));
    finish(&run);
}

Test(survivors, all_that_were_killed_are_counted)
{
    assert_contains(sh("trainbox run --stop-timeout 0 sleepers 100").err, "killed 100 processes (sleepers) ");
}
