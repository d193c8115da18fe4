/* The broker's rules. An ordinary user who may not mount gets it as a container does, and starts sooner. */
#include "support/shell.h"

#include <stdlib.h>

#define UNPRIVILEGED "as-level unprivileged "
#define RUN "trainbox run -q --shm 2g -- "
#define BROKERED UNPRIVILEGED RUN

/* For a job's script: makes a segment, and names it $segment and its broker $broker. */
#define MAKE_SEGMENT                                                                                         \
    "segment=$(mktemp -p /dev/shm); echo intact >$segment; broker=$(readlink $segment | cut -d/ -f3); "

TestSuite(broker, .init = need_root);

Test(broker, is_announced_in_one_line)
{
    const struct outcome outcome = sh(UNPRIVILEGED "trainbox run --shm 2g -- df -h --output=size /dev/shm");
    assert_prints(outcome, " Size\n 2.0G\n");
    assert_contains(outcome.err, "broker");
    cr_assert_eq(occurrences(outcome.err, "\n"), 1, "%s", outcome.err);
}

Test(broker, segments_follow_the_rules_of_a_tmpfs)
{
    assert_prints(sh(UNPRIVILEGED "shm-rules.py"), "0 of 69 were memfds\n");
    assert_prints(sh(BROKERED "shm-rules.py"), "69 of 69 were memfds\n");
}

Test(broker, keeps_none_of_the_callers_descriptors_and_takes_no_signal)
{
    write_file("job", MAKE_SEGMENT "cat /proc/$broker/comm; ls -l /proc/$broker/fd | grep -c $SCRATCH; "
                                   "for name in TERM INT HUP TSTP; do kill -$name $broker; done; "
                                   "test $(ps -o pgid= $broker) = $broker && shm-load hold 1");
    assert_prints(sh(BROKERED "sh job 7<job"), "trainbox-shm\n0\n1 intact, 1 brokered\n");
}

Test(broker, sixty_four_processes_race_on_the_same_names)
{
    const struct outcome outcome = sh(BROKERED "shm-load race 200");
    assert_status(outcome, 0);
    char *rest = NULL;
    cr_assert(strtol(outcome.out, &rest, 10) > 0 && strtol(rest + strlen(" made,"), NULL, 10) > 0,
              "there was no race: %s", outcome.out);
}

Test(broker, holds_ten_thousand_segments_under_a_low_soft_limit)
{
    assert_prints(sh("prlimit --nofile=64:11000 " UNPRIVILEGED
                     "trainbox run -q --shm 2g --ulimit nofile=64 -- shm-load hold 10000"),
                  "10000 intact, 10000 brokered\n");
}

Test(broker, past_the_hard_limit_segments_go_to_the_real_tmpfs)
{
    const struct outcome end =
        sh("prlimit --nofile=256:256 " UNPRIVILEGED "trainbox run --shm 2g shm-load hold 10000");
    assert_prints(end, "10000 intact, 216 brokered\n");
    assert_contains(end.err, "Too many open files");
}

/* Each removal queues two events, and the queue holds 16,384 unless the machine says otherwise. */
Test(broker, frees_segments_whose_events_were_lost)
{
    write_file("job", MAKE_SEGMENT
               "shm-load hold 9000; kill -STOP $broker\n"
               "while grep -q '^State:.[RSD]' /proc/$broker/task/*/status; do :; done\n"
               "python3 -c 'import os\nfor n in range(9000): os.unlink(f\"/dev/shm/load-{n}\")'\n"
               "kill -CONT $broker\n"
               "while ls -l /proc/$broker/fd 2>&1 | grep -q load-; do :; done; cat $segment");
    assert_prints(sh("prlimit --nofile=11000:11000 " BROKERED "bash job"),
                  "9000 intact, 9000 brokered\nintact\n");
}

/* Each call is made with O_EXCL, so one that is restarted must not find its own first try. */
Test(broker, a_restarted_call_succeeds)
{
    assert_contains(sh(BROKERED "shm-load restart-shm 3000").out, "EINTR: 0 ");
    assert_contains(sh(UNPRIVILEGED "with-seccomp interruptible " RUN "shm-load restart-shm 1000").out,
                    "EINTR: 0 ");
}

Test(broker, outlives_callers_that_are_killed_in_mid_call)
{
    write_file("job", "for round in $(seq 30); do timeout --foreground -s KILL 0.02 shm-load churn 1000000; "
                      "rm -f /dev/shm/load-*; done 2>/dev/null; shm-load hold 10");
    assert_prints(sh(BROKERED "sh job"), "10 intact, 10 brokered\n");
}

/* A FUSE mount with no server never answers. The broker looks there because the path ends in "shm". */
Test(broker, a_call_that_hangs_holds_up_no_other)
{
    need("test -w /dev/fuse", "needs /dev/fuse");
    write_file("job", MAKE_SEGMENT "python3 -c 'import os; os.statvfs(\"dead/shm\")' &\n"
                                   "until grep -q fuse /proc/$broker/task/*/wchan; do sleep 0.01; done\n"
                                   "shm-load hold 10; kill -KILL $!");
    assert_prints(
        sh("mkdir dead; unshare --mount sh -c 'exec 5<>/dev/fuse; "
           "mount -i -t fuse -o fd=5,rootmode=40000,user_id=0,group_id=0,allow_other dead dead && " BROKERED
           "sh job'"),
        "10 intact, 10 brokered\n");
}

Test(broker, a_move_that_cannot_be_copied_fails_and_keeps_the_segment)
{
    write_file("job", MAKE_SEGMENT
               "head -c 2M /dev/zero >>$segment; mv $segment small/; ls small; head -1 $segment");
    const struct outcome outcome = sh(
        "mkdir small; unshare --mount sh -c 'mount -t tmpfs -o size=1m small small && " BROKERED "sh job'");
    assert_prints(outcome, "intact\n");
    assert_contains(outcome.err, "No space left on device");
}

Test(broker, removes_its_links_and_nothing_else)
{
    write_file(
        "job",
        "cd /dev/shm; mkdir folder; echo >file; ln -s /etc/passwd link; shm-load hold 3; mv load-0 folder/");
    assert_prints(sh(UNPRIVILEGED "sh -c '" RUN "sh job; cd /dev/shm; find . | sort'"),
                  "3 intact, 3 brokered\n.\n./file\n./folder\n./link\n");
    assert_text(survivors(), "");
}

Test(broker, cleans_up_when_the_supervisor_is_killed)
{
    write_file("job", MAKE_SEGMENT "echo ready; exec sleep 1000");
    struct child run = start("exec " UNPRIVILEGED "sh -c '" RUN "sh job & read go; kill -KILL $!; "
                             "while [ -n \"$(ls -A /dev/shm)\" ]; do sleep 0.01; done'");
    await_output(&run, "ready");
    assert_status(finish(&run), 0);
    await_success(
        "! grep -qsxz SCRATCH=$SCRATCH /dev/null $(pgrep -x trainbox-shm | sed 's|.*|/proc/&/environ|')");
}

Test(broker, its_death_ends_the_job_and_leaves_no_link)
{
    write_file("job", MAKE_SEGMENT "kill -KILL $broker; exec sleep 1000");
    const struct outcome outcome = sh(UNPRIVILEGED "sh -c '" RUN "sh job; echo $?; ls -A /dev/shm'");
    assert_prints(outcome, "125\n");
    assert_contains(outcome.err, "broker");
}

/* As in a Kubernetes pod: two PID namespaces, which give both brokers the same pid, and one /dev/shm. */
Test(broker, sweeps_stale_links_and_spares_those_of_another_container)
{
    write_file("first",
               MAKE_SEGMENT "mv $segment /dev/shm/live; echo $broker >pid; read go <gate; cat /dev/shm/live");
    write_file("second",
               MAKE_SEGMENT "test $broker = $(cat pid) && rm $segment && ls /dev/shm; "
                            "shm-load hold 5 >/dev/null; cat /dev/shm/live 2>/dev/null || echo unreachable");
    write_file("pod", "contained='unshare --pid --fork --mount-proc setpriv --bounding-set -sys_admin "
                      "trainbox run -q --userns host --shm 2g -- sh'\n"
                      "mkfifo gate; $contained first &\n"
                      "until [ -s pid ]; do sleep 0.01; done; ln -s /proc/99/fd/7/9 /dev/shm/stale\n"
                      "$contained second; echo >gate; wait");
    assert_prints(sh("as-level root sh pod"), "live\nunreachable\nintact\n");
}

Test(broker, two_brokers_side_by_side_serve_each_others_segments)
{
    write_file("first", MAKE_SEGMENT "mv $segment /dev/shm/shared; read go <gate");
    write_file("both",
               "mkfifo gate; " RUN "sh first &\nuntil [ -e /dev/shm/shared ]; do sleep 0.01; done\n" RUN
               "dd status=none iflag=nofollow if=/dev/shm/shared; echo >gate; wait");
    assert_prints(sh(UNPRIVILEGED "sh both"), "intact\n");
}

Test(broker, does_not_follow_another_users_link)
{
    write_file("job",
               MAKE_SEGMENT "ln -P $segment /dev/shm/planted; "
                            "dd status=none iflag=nofollow if=/dev/shm/planted; chown -h 1000 $segment; "
                            "dd status=none iflag=nofollow if=/dev/shm/planted || echo refused");
    assert_prints(sh("as-level root setpriv --bounding-set -sys_admin trainbox run -q --userns host --shm 2g "
                     "-- sh job"),
                  "intact\nrefused\n");
}

Test(broker, a_job_with_a_dev_shm_of_its_own_is_left_alone)
{
    assert_prints(
        sh("as-level user trainbox run -q --userns host --shm 2g -- sh -c 'shm-load hold 1; unshare -Urm "
           "sh -c \"mount -t tmpfs -o size=1m own /dev/shm; shm-load hold 1; df -h --output=size "
           "/dev/shm\"'"),
        "1 intact, 1 brokered\n1 intact, 0 brokered\n Size\n 1.0M\n");
}

Test(broker, without_a_listener_a_size_is_refused_and_auto_warns)
{
    const char *const kinds[] = {"taken", "no-listener", "no-injection"};
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        const struct outcome refused =
            sh(UNPRIVILEGED "with-seccomp %s trainbox run --shm 2g -- echo ran", kinds[i]);
        assert_status(refused, 125);
        assert_text(refused.out, "");
        assert_contains(refused.err, "listener");
        assert_contains(refused.err, "--shm-size 2g");
        assert_contains(refused.err, "emptyDir");

        const struct outcome warned =
            sh(UNPRIVILEGED "with-seccomp %s trainbox run -- shm-load hold 1", kinds[i]);
        assert_prints(warned, "1 intact, 0 brokered\n");
        assert_contains(warned.err, "--shm-size");
        cr_assert_eq(occurrences(warned.err, "\n"), 1, "%s", warned.err);
    }
    assert_text(survivors(), "");
}

/* Scope 1 lets only an ancestor read a process, and scope 2 no ordinary user at all. */
Test(broker, serves_a_whole_tree_under_yama_or_says_why_not, HEAVY)
{
    need_guest();
    write_file("steps",
               "scope=/proc/sys/kernel/yama/ptrace_scope; echo 1 >$scope\n" BROKERED
               "sh -c 'shm-load hold 3; true'\n"
               "as-level root setpriv --bounding-set -sys_admin,-sys_ptrace "
               "trainbox run -q --userns host -u 1000:1000 --shm 2g -- sh -c 'shm-load hold 4; true'\n"
               "echo 2 >$scope; " BROKERED "true; echo $?");
    const struct outcome outcome = sh("guest sh steps");
    assert_prints(outcome, "3 intact, 3 brokered\n4 intact, 4 brokered\n125\n");
    assert_contains(outcome.err, "ptrace_scope");
}
