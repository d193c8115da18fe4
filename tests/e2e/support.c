/* The harness itself: other tests trust it to find survivors and to tell a signal from an exit. */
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
