/* The harness itself: other tests trust it to find survivors, to tell a signal from an exit and to skip. */
#include "support/shell.h"

#include <signal.h>

Test(support, finds_a_process_that_left_its_session)
{
    assert_text(survivors(), "");
    sh("setsid -f sleep 300");
    await_success("grep -qszx SCRATCH=$SCRATCH $(pgrep -x sleep | sed 's,.*,/proc/&/environ,') /dev/null");
    assert_contains(survivors(), "sleep");
}

Test(support, tells_a_signal_from_an_exit)
{
    cr_assert_eq(sh("kill -TERM $$").signal, SIGTERM);
    cr_assert_eq(sh("exit 143").signal, 0);
}

Test(support, a_skip_gives_its_reason_and_fails_only_in_ci)
{
    /* Criterion's variables would make the inner runner take itself for a worker. */
    const char *without_a_guest =
        "env -i PATH=\"$PATH\" STAGE=$STAGE TEST_TOOLS=/none %s e2e-tests --filter 'limits_guest/a_hybrid*'";
    const struct outcome skipped = sh(without_a_guest, "");
    assert_status(skipped, 0);
    assert_contains(skipped.err, "the QEMU guest from `make deps-all`");
    const struct outcome failed = sh(without_a_guest, "CI=1");
    assert_status(failed, 1);
    assert_contains(failed.err, "a skip fails in CI");
}

/* Runs one test that needs Docker, on a stage of its own whose dockerd ends at once. */
Test(support, a_docker_daemon_that_cannot_start_is_a_skip, HEAVY)
{
    need_docker_engine();
    assert_status(sh("mkdir -p stage/{bin,at-exit,scratch} && ln -s /bin/false stage/bin/dockerd"), 0);
    const struct outcome run = sh("env -i PATH=\"$PWD/stage/bin:$PATH\" STAGE=$PWD/stage TEST_TOOLS=/none "
                                  "e2e-tests --filter sandbox/works_in_stock_docker");
    assert_status(run, 0);
    assert_contains(run.err, "skipping sandbox/works_in_stock_docker: Docker cannot run a container here");
}

/* Returns what the runner says about two tests in one set: a light one, and a heavy one that skips. */
static const char *run_set(const char *set)
{
    const struct outcome run = sh("env -i PATH=\"$PATH\" STAGE=$STAGE TEST_TOOLS=/none TEST_SET=%s e2e-tests "
                                  "--filter '@(support/tells_a_signal*|limits_guest/a_hybrid*)'",
                                  set);
    assert_status(run, 0);
    return run.err;
}

Test(support, a_test_runs_in_one_set_only)
{
    const char *light = run_set("light");
    assert_contains(light, "Passing: 1 ");
    assert_lacks(light, "skipping");
    assert_contains(light, "Left out: 1 heavy ");
    const char *heavy = run_set("heavy");
    assert_contains(heavy, "Passing: 0 ");
    assert_contains(heavy, "skipping limits_guest/a_hybrid");
    assert_lacks(heavy, "Left out");
}
