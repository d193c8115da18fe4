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
