/* `trainbox exec`. Each `as-level` has mounts of its own, so a test's steps all run within one. */
#include "support/shell.h"

TestSuite(exec, .init = isolate);

/* All that a process can tell of its surroundings and its rights. */
static const char probe[] =
    "grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|Cpus_allowed|THP_enabled):' /proc/self/status\n"
    "readlink /proc/self/ns/{cgroup,ipc,mnt,net,pid,user,uts}\n"
    "cat /proc/self/cgroup /proc/self/limits\n"
    "df --output=size /dev/shm; pwd; ls /proc/self/fd\n"
    "env | grep -v '^\\(_\\|SHLVL\\|TERM\\)=' | sort\n"
    "try-calls native keyctl\n"
    "touch $SCRATCH/written 2>/dev/null && echo writable; echo end\n";

static void assert_sees_what_the_job_sees(const char *level, const char *flags)
{
    write_file("probe", probe);
    write_file("steps", textf("rm -f job; trainbox run -dq --name box --log job -e ONLY=inside %s "
                              "bash -c 'bash $SCRATCH/probe; exec sleep 600' >/dev/null\n"
                              "until grep -qx end job; do sleep 0.02; done; cat job >&2\n"
                              "OUTSIDE=secret trainbox exec box -- bash $SCRATCH/probe 7<steps\n"
                              "trainbox stop box\n",
                              flags));
    const struct outcome outcome = sh("as-level %s bash -e steps", level);
    assert_contains(outcome.err, "ONLY=inside\n");
    assert_prints(outcome, outcome.err);
}

AT_EACH_LEVEL(exec, sees_what_the_job_sees_and_has_its_rights)
{
    assert_sees_what_the_job_sees(level, "--shm host --ulimit nofile=777 --cpuset-cpus 0 --thp off -w /usr");
    if (strcmp(level, "unprivileged") != 0)
        assert_sees_what_the_job_sees(
            level, "--shm 200m --restart 1 --network none --read-only -v $SCRATCH:$SCRATCH:ro");
    if (strcmp(level, "root") == 0) {
        assert_sees_what_the_job_sees(level, "--shm 200m --memory 1g --pids-limit 99 --user 4242");
        assert_sees_what_the_job_sees(level, "--userns private --cap-drop ALL --cap-add CHOWN");
    }
}

AT_EACH_LEVEL(exec, ends_with_the_box_and_so_does_all_that_it_started)
{
    write_file("steps",
               "trainbox run -dq --name box --shm 32m sleep 600 >/dev/null\n"
               "trainbox exec box -- sh -c 'trap \"\" TERM; setsid sleep 600 & touch entered; wait' &\n"
               "until [ -e entered ]; do sleep 0.02; done\n"
               "trainbox stop -t 1 box; wait $!\n");
    const struct outcome outcome = sh("as-level %s bash steps", level);
    assert_status(outcome, 137);
    assert_contains(outcome.err, "the box has ended");
    await_no_survivors();
}

Test(exec, passes_on_input_and_status_and_leaves_the_job_alone)
{
    assert_status(sh("trainbox run -d --name box --shm 200m sleep 600"), 0);
    assert_prints(sh("trainbox exec box -- df -h --output=size /dev/shm | xargs"), "Size 200M\n");
    assert_prints(sh("echo hello | trainbox exec -it box cat"), "hello\n");
    assert_status(sh("trainbox exec box sh -c 'exit 7'"), 7);
    assert_status(sh("trainbox exec box sh -c 'kill -USR1 $$'"), 128 + 10);
    assert_status(sh("trainbox exec box no-such-program"), 127);
    assert_refused_with(sh("trainbox exec box"), "and a command");
    assert_refused_with(sh("trainbox exec -u root box id"), "unknown flag '-u'");
    assert_refused_with(sh("trainbox exec bxo id"), "did you mean 'box'?");
    assert_refused_with(sh("setpriv --reuid 4242 trainbox exec box id"), "none is running");
    assert_prints(sh("trainbox ps --json | jq '.[].processes'; trainbox stop box"), "1\n");
}

Test(exec, kill_9_of_a_visitor_at_any_moment_leaves_the_box_as_it_was)
{
    assert_status(sh("trainbox run -d --name box --shm 200m sleep 600"), 0);
    assert_status(sh("for i in {1..20}; do for visitor in 'exec box sleep 601' 'top box' 'report box'; do "
                     "trainbox $visitor & sleep 0.00$((RANDOM %% 4))$((RANDOM %% 10)); kill -9 $!; wait $!; "
                     "done; done; :"),
                  0);
    await_success("test $(trainbox exec box -- pgrep -c sleep) = 1");
    assert_status(sh("trainbox top box --for 1ms && trainbox stop box"), 0);
    await_no_survivors();
}

Test(exec, says_in_one_line_what_it_cannot_join)
{
    write_file("steps", "trainbox run -dq --name box --shm 1g --memory 1g sleep 600 >/dev/null\n"
                        "trainbox exec box echo ran; trainbox stop box\n");
    const struct outcome outcome = sh("as-level unprivileged bash -e steps");
    assert_prints(outcome, "ran\n");
    assert_contains(outcome.err, "the broker's filter");
    assert_contains(outcome.err, "the watchdog");
    cr_assert_eq(occurrences(outcome.err, "\n"), 1, "%s", outcome.err);
}

Test(exec, py_spy_reads_the_trainer_by_the_pid_in_its_log, HEAVY)
{
    need("test -x $TEST_TOOLS/torch/bin/py-spy", "needs py-spy from `make deps-all`");
    need("! grep -s [1-3] /proc/sys/kernel/yama/ptrace_scope", "Yama lets only an ancestor read the job");
    write_file("job.py", "import os, time\ndef train():\n    print(os.getpid()); time.sleep(600)\ntrain()\n");
    assert_status(
        sh("as-level user trainbox run -d --name box --shm 100m --log out sh -c 'python3 job.py; :'"), 0);
    await_success("test -s out");
    assert_contains(
        sh("as-level user trainbox exec box -- $TEST_TOOLS/torch/bin/py-spy dump --pid $(cat out)").out,
        "train (job.py:3)");
    assert_status(sh("as-level user trainbox stop box"), 0);
}
