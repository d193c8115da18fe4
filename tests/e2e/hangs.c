/* Hangs that CPU time and bytes alone would miss, and healthy jobs that those would take for hangs. */
#include "support/cases.h"

#include <signal.h>
#include <unistd.h>

#define KILL_IF_STALLED "--stall 3s --on-stall kill "
#define WITH_LIBRARIES "env LD_LIBRARY_PATH=.. "
#define TOOLS_PYTHON "$TEST_TOOLS/tools/bin/python $STAGE/bin/"

TestSuite(hangs, .init = need_root);

static const char *place(const char *mark)
{
    return marked_place("hangs.py", mark);
}

Test(hangs, a_spin_in_the_driver_or_in_a_collective_is_a_stall)
{
    build_spinning_libraries(".");
    const char *device = KILL_IF_STALLED WITH_LIBRARIES "hangs.py device-hang";
    const char *frame = "[native] libcuda.so.1 in cuStreamSynchronize\n";
    CHECK_CASES({AS_ROOT, device, "stalled", 124, place("device")}, {AS_USER, device, "stalled", 124, frame});
    CHECK_CASES({UNPRIVILEGED, device, "stalled", 124, frame},
                {AS_ROOT, KILL_IF_STALLED WITH_LIBRARIES "hangs.py collective-hang", "stalled", 124,
                 "[native] libnccl.so.2 in ncclCommFinalize\n"});
}

Test(hangs, a_gpu_bound_loop_and_a_long_native_call_are_left_alone)
{
    build_spinning_libraries(".");
    CHECK_CASES(
        {AS_ROOT, KILL_IF_STALLED WITH_LIBRARIES "hangs.py gpu-bound 6", "ok", 0, NULL},
        {AS_USER, KILL_IF_STALLED WITH_LIBRARIES "hangs.py gpu-bound-in-native-code 6", "ok", 0, NULL},
        {UNPRIVILEGED, KILL_IF_STALLED WITH_LIBRARIES "hangs.py long-native-call 6", "ok", 0, NULL});
    /* Only watching its frame shows this one to move, and from this --stall on the watch has its full length.
     */
    CHECK_CASES({AS_ROOT,
                 "--stall 10s --on-stall kill " WITH_LIBRARIES "hangs.py gpu-bound-without-variables 13",
                 "ok", 0, NULL});
    CHECK_CASES(
        {AS_ROOT, KILL_IF_STALLED WITH_LIBRARIES "hangs.py gpu-bound-that-only-prints 7", "ok", 0, NULL});
}

Test(hangs, a_thread_that_outlives_the_main_one_is_named_unless_it_works)
{
    CHECK_CASES({AS_ROOT, KILL_IF_STALLED "hangs.py fail-with-logger", "stalled", 124,
                 "has ended; the process is kept alive by the thread that runs log_for_ever"},
                {UNPRIVILEGED, KILL_IF_STALLED "hangs.py steps-in-a-thread 6", "ok", 0, NULL},
                {AS_USER, KILL_IF_STALLED "hangs.py program-at-the-exit 6", "ok", 0, ""});
    assert_contains(report_field("case-0/report.json", ".summary"), "the main thread has ended");
}

Test(hangs, each_python_shows_steps_in_variables_globals_and_attributes, HEAVY)
{
    static const char *const versions[] = {"3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"};
    write_file("globals.py", "import time\nfor step in range(8): time.sleep(0.5)\n");
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        const char *run = textf("--stall 2s --on-stall kill %s", need_python(versions[i]));
        CHECK_CASES(
            {AS_ROOT, textf("%s ../globals.py", run), "ok", 0, NULL},
            {AS_ROOT, textf("%s $STAGE/bin/hangs.py quiet-steps 4", run), "ok", 0, NULL},
            {AS_ROOT, textf("%s $STAGE/bin/hangs.py steps-in-an-attribute 4", run), "ok", 0, NULL},
            {AS_ROOT, textf("%s $STAGE/bin/hangs.py fail-with-logger", run), "stalled", 124, "has ended"});
    }
}

/* Unlike Gloo, NCCL does not notice that a peer has gone. */
Test(hangs, a_rank_that_has_ended_is_not_taken_for_one_on_another_node)
{
    build_spinning_libraries(".");
    const char *job = KILL_IF_STALLED
        "%s WORLD_SIZE=%d sh -c 'RANK=1 hangs.py quiet-steps 1 & RANK=0 hangs.py collective-hang'";
    CHECK_CASES(
        {AS_ROOT, textf(job, WITH_LIBRARIES, 2), "stalled", 124, "rank 0 waits in ncclCommFinalize"},
        {AS_ROOT, textf(job, "--timeout 8s " WITH_LIBRARIES, 3), "timeout", 124, "cannot be seen from here"});
}

Test(hangs, a_deadlock_while_python_exits_is_a_stall_whatever_else_logs)
{
    CHECK_CASES({AS_ROOT,
                 KILL_IF_STALLED
                 "bash -c 'hangs.py deadlock-at-the-exit | while echo .; do read -t 0.2; done'",
                 "stalled", 124, "waiting for a signal"});
}

Test(hangs, quiet_steps_and_polled_downloads_are_progress)
{
    CHECK_CASES({AS_ROOT, KILL_IF_STALLED "hangs.py quiet-steps 6", "ok", 0, NULL},
                {"hangs.py serve-http " UNPRIVILEGED, KILL_IF_STALLED "hangs.py poll-http 6", "ok", 0, NULL});
}

/* Returns all that trainbox said. The timeout leaves room for a second note, or a kill. */
static const char *assert_one_note_and_no_kill(const char *job)
{
    struct child box = start("exec trainbox run --stall 2s --on-stall kill --timeout 8s %s", job);
    await_error(&box, "trainbox: timeout after 8s");
    const struct outcome outcome = finish(&box);
    cr_assert_eq(occurrences(outcome.err, "trainbox: not moving"), 1, "%s", outcome.err);
    assert_lacks(outcome.err, "stalled");
    return outcome.err;
}

Test(hangs, a_deadlock_behind_a_logger_gets_one_note)
{
    assert_contains(assert_one_note_and_no_kill("hangs.py logged-deadlock"), place("deadlock"));
}

Test(hangs, an_unanswered_prompt_gets_one_note)
{
    assert_contains(assert_one_note_and_no_kill("hangs.py ask"),
                    "waits for an answer to \"Which account? \"");
}

Test(hangs, a_held_file_lock_is_named_with_its_holder, HEAVY)
{
    need("test -x $TEST_TOOLS/tools/bin/python", "needs filelock from `make deps-all`");
    struct child holder = start("exec flock model.lock sh -c 'echo held; cat'");
    await_output(&holder, "held");
    const char *waits = textf("model.lock, held by flock (pid %d)", holder.pid);
    assert_contains(assert_one_note_and_no_kill(TOOLS_PYTHON "hangs.py wait-for-file-lock model.lock 0.5"),
                    waits);
    const char *silent = KILL_IF_STALLED TOOLS_PYTHON "hangs.py wait-for-file-lock ../model.lock";
    CHECK_CASES({AS_ROOT, silent, "stalled", 124, place("file lock")});
    finish(&holder);
    CHECK_CASES({AS_ROOT, silent, "ok", 0, NULL});
}

Test(hangs, a_fork_that_waits_with_a_timeout_is_deadlocked_unless_it_naps)
{
    CHECK_CASES(
        {AS_ROOT, KILL_IF_STALLED "hangs.py timed-fork-deadlock", "stalled", 124, "probably deadlocked"},
        {AS_ROOT, KILL_IF_STALLED "hangs.py fork-that-naps", "stalled", 124, "in fork_that_naps"});
    assert_lacks(report_field("case-1/report.json", ".evidence"), "deadlocked");
}

Test(hangs, the_stacks_outlast_a_timeout_and_an_abort)
{
    CHECK_CASES({AS_ROOT, "--stall off --timeout 4s hangs.py deadlock", "timeout", 124, place("deadlock")},
                {UNPRIVILEGED, "--stall 8s hangs.py abort-in-deadlock 7", "failed", 1, place("deadlock")},
                {AS_USER, "--stall 8s hangs.py abort-in-deadlock 1", "failed", 1, NULL});
    assert_contains(report_field("case-1/report.json", ".summary"), "before that it made no progress for");
    assert_contains(report_field("case-1/report.json", ".positions[0] | \"\\(.file):\\(.line)\""),
                    place("deadlock"));
}

Test(hangs, a_heartbeat_is_found_in_subfolders_and_a_missing_one_is_named)
{
    const char *writes = "sh -c 'mkdir -p logs/a/b; mishaps.py write-slowly 6 >logs/a/b/metrics'";
    CHECK_CASES({AS_ROOT, textf(KILL_IF_STALLED "--heartbeat logs %s", writes), "ok", 0, NULL},
                {AS_ROOT, textf(KILL_IF_STALLED "--heartbeat lgos %s", writes), "stalled", 124,
                 "/lgos never existed)"},
                {AS_USER,
                 KILL_IF_STALLED "--heartbeat logs sh -c 'mkdir -p logs/a; ln -s .. logs/a/up; sleep 100'",
                 "stalled", 124, "/logs did not change)"});
    assert_contains(report_field("case-1/report.json", ".summary"),
                    "stalled from the start: no heartbeat for 3");
}

Test(hangs, a_spin_is_found_under_yama, HEAVY)
{
    need_guest();
    build_spinning_libraries(".");
    const struct outcome outcome =
        sh("guest sh -c 'echo 1 >/proc/sys/kernel/yama/ptrace_scope && as-level unprivileged trainbox run "
           "--stall 12s --on-stall kill env LD_LIBRARY_PATH=. hangs.py collective-hang' 2>&1");
    assert_status(outcome, 124);
    assert_contains(outcome.out, "[native] libnccl.so.2 in ncclCommFinalize");
}
