/* --restart: what is tried again, and what never is. */
#include "support/cases.h"

#include <signal.h>
#include <unistd.h>

#define ATTEMPTS "[.attempts[].cause] | join(\" \")"

Test(restarts, a_job_that_hangs_at_random_finishes_unattended)
{
    need_root();
    const char *levels[] = {"root", "user", "unprivileged"};
    struct child boxes[3];
    for (size_t i = 0; i < 3; i++)
        boxes[i] =
            start("mkdir -m 777 %1$s; cd %1$s; exec as-level %1$s trainbox run --stall 5s --on-stall kill "
                  "--restart 5 --report report.json mishaps.py resume 10 %2$zu </dev/null",
                  levels[i], i);
    for (size_t i = 0; i < 3; i++) {
        const struct outcome outcome = finish(&boxes[i]);
        assert_status(outcome, 0);
        assert_text(outcome.out, sh("seq -f 'epoch %%g' 0 9").out);
        assert_text(report_field(textf("%s/report.json", levels[i]), ATTEMPTS), "stalled stalled ok");
    }
    assert_text(survivors(), "");
}

Test(restarts, each_attempt_gets_a_fresh_box_until_they_run_out)
{
    need_root();
    const struct outcome outcome =
        sh("trainbox run --restart 2 --shm 10m --memory 50m --report report.json sh -c "
           "'echo $TRAINBOX_ATTEMPT $(ls /dev/shm); touch /dev/shm/old; "
           "[ $TRAINBOX_ATTEMPT != 1 ] || exec strain memory 100; exit 3'");
    assert_status(outcome, 3);
    assert_text(outcome.out, "1\n2\n3\n");
    assert_contains(outcome.err, "attempt 1 of 3 ended with status 137 (out-of-memory); restarting in 1s");
    assert_contains(outcome.err, "attempt 2 of 3 ended with status 3 (failed); restarting in 2s");
    assert_text(report_field("report.json", ATTEMPTS), "out-of-memory failed failed");
}

Test(restarts, success_a_stop_a_timeout_and_a_failed_start_are_final)
{
    CHECK_CASES(
        {"", "--restart 3 true", "ok", 0, NULL}, {"", "--restart 3 ./missing", "not-started", 127, "missing"},
        {"", "--restart 3 --timeout 200ms sleep 100", "timeout", 124, "timeout"},
        {"", "--restart 3 sh -c 'exit 130'", "stopped", 130, NULL},
        {"", "--restart 3 sh -c 'kill -PIPE $$'", "failed", 141, NULL},
        {"", "--restart 3 --timeout 900ms false", "failed", 1, NULL},
        {"timeout --preserve-status --foreground 2",
         "--restart 3 sh -c 'trap \"exit 1\" TERM; while :; do sleep 0.1; done'", "stopped", 1, NULL});
    assert_text(sh("jq -j '.attempts | length' case-*/report.json").out, "1111111");
}

Test(restarts, the_timeout_spans_all_attempts)
{
    const struct outcome outcome = sh("trainbox run --restart 9 --timeout 4s --report report.json "
                                      "sh -c '[ $TRAINBOX_ATTEMPT = 2 ] && sleep 3.5'");
    assert_status(outcome, 124);
    assert_text(report_field("report.json", ATTEMPTS), "failed timeout");
}

Test(restarts, a_stop_interrupts_the_back_off)
{
    struct child signalled = start("exec trainbox run --restart 99 --report signalled.json false");
    struct child stopped =
        start("exec trainbox run --restart 99 --report stopped.json --name restarts-%d false", getpid());
    await_error(&signalled, "restarting in 2s");
    kill(signalled.pid, SIGTERM);
    await_error(&stopped, "restarting in 2s");
    assert_status(sh("trainbox stop restarts-%d", getpid()), 0);
    cr_assert_eq(finish(&signalled).signal, SIGTERM);
    assert_status(finish(&stopped), 1);
    assert_text(report_field("signalled.json", "\"\\(.cause) \\(.exit_code)\""), "stopped 143");
    assert_text(report_field("stopped.json", ".cause"), "stopped");
}

#define TRANSIENT "--restart 3 --restart-on transient "

Test(restarts, transient_stops_at_what_is_bound_to_recur)
{
    need_root();
    CHECK_CASES(
        {"", TRANSIENT "python3 -c 'pirnt(1)'", "failed", 1, "asks: the job raised NameError"},
        {"", TRANSIENT "errors.py load-cut-checkpoint", "failed", 1, "would fail in the same way"},
        {"unshare -m sh -c 'mkdir out; mount -t tmpfs -o size=1m disk out; exec \"$@\"' -",
         TRANSIENT "errors.py write-files out 9 500000", "disk-full", 1, "the disk is still full"},
        {"", TRANSIENT "errors.py look-up", "failed", 1, "3 attempts in a row failed at once at errors.py"},
        {"", TRANSIENT "errors.py fail 'Address already in use'", "failed", 1, "attempt 3 of 4"},
        {"", TRANSIENT "sh -c '[ $TRAINBOX_ATTEMPT = 4 ] || exit 1'", "ok", 0, "attempt 3 of 4"},
        {"", "--restart 1 python3 -c 'pirnt(1)'", "failed", 1, "attempt 1 of 2"});
    assert_text(sh("jq -j '.attempts | length' case-*/report.json").out, "1113442");
}
