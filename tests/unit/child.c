/* Children with a deadline. */
#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/eventfd.h>

/* Exits at once, and leaves a child that holds the pipe. That one cancels the wait once its parent is reaped.
 */
static void leave_an_orphan(const void *cancel, int output)
{
    (void)output;
    const pid_t parent = getpid();
    if (fork() != 0)
        return;
    while (kill(parent, 0) == 0)
        sched_yield();
    eventfd_write(*(const int *)cancel, 1);
}

/* The filter makes the test crash if it sends SIGKILL. */
Test(child, a_pid_that_was_already_reaped_is_not_killed)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    cr_assert_eq(seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(kill), 1, SCMP_A1(SCMP_CMP_EQ, SIGKILL)),
                 0);
    cr_assert_eq(seccomp_load(filter), 0);
    seccomp_release(filter);

    CLEANUP(text_free) struct text output = {0};
    cleanup_close int cancel = eventfd(0, 0);
    signal(SIGCHLD, SIG_IGN);
    const enum child_result result = child_run_unless(cancel, leave_an_orphan, &cancel, MINUTE_MS, &output);
    signal(SIGCHLD, SIG_DFL);
    cr_assert_eq(result, CHILD_KILLED);
}
