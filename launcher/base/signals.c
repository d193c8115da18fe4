#include "base/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool signals_block_all(struct caller_signals *caller, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, &caller->mask) < 0)
        return fail_errno(err, "cannot block signals");
    /* With SIGCHLD ignored the kernel reaps by itself, and exit statuses are lost. */
    const sighandler_t previous = signal(SIGCHLD, SIG_DFL);
    caller->ignores_children = previous == SIG_IGN;
    return previous != SIG_ERR || fail_errno(err, "cannot reset SIGCHLD");
}

void signals_restore(const struct caller_signals *caller)
{
    if (caller->ignores_children)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &caller->mask, NULL);
}

int signals_open(struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    const int fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        fail_errno(err, "cannot open a signalfd");
    return fd;
}

bool signal_is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void signal_take_default(pid_t target, int number)
{
    const sigset_t set = only(number);
    const sighandler_t previous = signal(number, SIG_DFL);
    kill(target, number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (previous != SIG_ERR)
        signal(number, previous);
}

static bool await_signal(int number, int timeout_ms)
{
    const sigset_t set = only(number);
    const struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    return sigtimedwait(&set, NULL, &timeout) == number;
}

bool signal_is_pending(int number)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, number) == 1;
}

bool signal_discard(int number)
{
    return await_signal(number, 0);
}

void signal_await_child(int timeout_ms)
{
    await_signal(SIGCHLD, timeout_ms);
}

int signal_die_of(int number)
{
    /* Setting RLIMIT_CORE to 0 is not enough: the kernel ignores it when core_pattern pipes cores to a
     * program. */
    prctl(PR_SET_DUMPABLE, 0);
    signal_take_default(getpid(), number);
    return STATUS_SIGNAL_BASE + number;
}
