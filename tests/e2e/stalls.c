/* Warnings while the job runs: they come when they should, once, and never for a healthy job. */
#include "support/cases.h"

#include <signal.h>
#include <unistd.h>

#define KILL_IF_STALLED "--stall 2s --on-stall kill "

TestSuite(stalls, .init = need_root);

Test(stalls, slow_work_is_no_stall)
{
    CHECK_CASES(
        {"mishaps.py serve-slowly 6 " AS_ROOT, KILL_IF_STALLED "mishaps.py download", "ok", 0, NULL},
        {"mishaps.py serve-slowly 6 " UNPRIVILEGED, KILL_IF_STALLED "mishaps.py download", "ok", 0, NULL},
        {AS_USER, KILL_IF_STALLED "mishaps.py write-slowly 6", "ok", 0, NULL},
        {UNPRIVILEGED, KILL_IF_STALLED "mishaps.py compute 5", "ok", 0, NULL});
}

Test(stalls, page_cache_and_a_ramp_that_levels_off_are_no_leaks)
{
    const char *reads = "--memory 60m --checkpoint-signal USR1 mishaps.py read-data-set 300 5";
    const char *loads = "--memory 140m --checkpoint-signal USR1 mishaps.py level-off 100 5";
    CHECK_CASES({AS_ROOT, reads, "ok", 0, NULL}, {UNPRIVILEGED, reads, "ok", 0, NULL},
                {AS_ROOT, loads, "ok", 0, NULL}, {UNPRIVILEGED, loads, "ok", 0, NULL});
}

Test(stalls, each_stall_is_warned_of_once)
{
    struct child box =
        start("mkfifo gate; exec trainbox run --stall 500ms sh -c 'cat gate; cat gate' </dev/null 2>&1");
    await_output(&box, "trainbox: stalled");
    assert_status(sh("sleep 1.5; echo >gate"), 0);
    await_output(&box, "trainbox: stalled");
    assert_status(sh("echo >gate"), 0);
    const struct outcome outcome = finish(&box);
    assert_status(outcome, 0);
    cr_assert_eq(count_messages(outcome.out), 2, "%s", outcome.out);
}

Test(stalls, a_prompt_and_a_suspended_job_are_no_stalls)
{
    struct child prompt = start("exec as-level unprivileged trainbox run --stall 1s --on-stall kill "
                                "sh -c 'echo ready; read answer'");
    const char *job = "trainbox run --stall 1s --on-stall kill mishaps.py write-slowly 3";
    struct child suspended = start("exec %s", job), paused = start("exec %s", job);
    await_output(&prompt, "ready");
    await_output(&suspended, "x");
    await_output(&paused, "x");
    /* One job is stopped alone, and the other along with its supervisor. */
    const char *stopped =
        textf("%d $(pgrep -P $(pgrep -d, -P %d,%d))", paused.pid, paused.pid, suspended.pid);
    assert_status(sh("pids=\"%s\"; kill -STOP $pids; sleep 3; kill -CONT $pids", stopped), 0);
    cr_assert(write(prompt.input, "\n", 1) == 1);
    struct child *boxes[] = {&prompt, &suspended, &paused};
    for (size_t i = 0; i < 3; i++) {
        const struct outcome outcome = finish(boxes[i]);
        assert_status(outcome, 0);
        cr_assert_eq(count_messages(outcome.err), 0, "%s", outcome.err);
    }
}

Test(stalls, an_event_loop_is_at_a_prompt_only_if_it_watches_stdin)
{
    write_file("loop.py", "import os, select, sys\n"
                          "events = select.epoll()\n"
                          "events.register(0 if sys.argv[1] == 'stdin' else os.pipe()[0], select.EPOLLIN)\n"
                          "print('ready', flush=True); events.poll()\n");
    struct child prompt = start("exec trainbox run --stall 1s --on-stall kill python3 loop.py stdin");
    await_output(&prompt, "ready");
    /* Its twin starts later and has longer, so the first would have been ended by then. */
    assert_status(sh("trainbox run " KILL_IF_STALLED "python3 loop.py pipe"), 124);
    assert_status(finish(&prompt), 0);
}

Test(stalls, a_heartbeat_catches_a_hang_that_spins)
{
    CHECK_CASES(
        {AS_ROOT, KILL_IF_STALLED "--heartbeat logs mishaps.py spin 12", "stalled", 124, "no heartbeat"},
        {UNPRIVILEGED, KILL_IF_STALLED "--heartbeat logs/beat mishaps.py spin 12", "stalled", 124, "in spin"},
        {AS_USER,
         KILL_IF_STALLED
         "--shm 1m --heartbeat /dev/shm/beat sh -c 'mishaps.py write-slowly 4 >/dev/shm/beat'",
         "ok", 0, NULL},
        {AS_USER, KILL_IF_STALLED "--timeout 4s mishaps.py spin 1", "timeout", 124, "timeout"});
    assert_status(sh("test -e case-0/last-beat && test -e case-1/last-beat"), 0);
}

Test(stalls, a_reader_of_stdin_does_not_hide_a_missing_heartbeat)
{
    struct child box = start("exec trainbox run --heartbeat beat --stall 1s --on-stall kill cat");
    await_error(&box, "no heartbeat");
    await_no_survivors();
    assert_status(finish(&box), 124);
}

Test(stalls, a_heartbeat_that_never_answers_holds_up_neither_signals_nor_the_exit)
{
    need("test -w /dev/fuse", "needs FUSE");
    struct child box = start("mkdir dead; exec unshare -m bash -c 'exec 7<>/dev/fuse; "
                             "mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 dead dead && "
                             "exec trainbox run --heartbeat $PWD/dead/beat sleep 1000'");
    await_success("grep -q fuse /proc/%d/task/*/wchan", box.pid);
    kill(box.pid, SIGTERM);
    const struct outcome outcome = finish(&box);
    cr_assert_eq(outcome.signal, SIGTERM);
    assert_text(outcome.err, "");
}

Test(stalls, the_checkpoint_signal_goes_once_before_the_timeout)
{
    const struct outcome outcome =
        sh("trainbox run --timeout 3s --checkpoint-signal USR1 sh -c 'mishaps.py leak 1; true'");
    assert_status(outcome, 124);
    assert_text(outcome.out, "checkpoint\n");
}
