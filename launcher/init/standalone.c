#include "init/standalone.h"

#include "base/format.h"
#include "base/log.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the child needs to know of how things stood. */
struct inheritance {
    sigset_t mask;
    bool ignores_children;
    bool in_foreground;
};

static void discard_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigtimedwait(&set, NULL, &(struct timespec){0});
}

/* Frees the terminal for the child's session. The kernel answers with SIGHUP and SIGCONT, which are not meant
 * for the child. */
static void release_terminal(void)
{
    if (getsid(0) == getpid() && ioctl(STDIN_FILENO, TIOCNOTTY) == 0) {
        discard_signal(SIGHUP);
        discard_signal(SIGCONT);
    }
}

/* Returns only if the exec fails. Without a terminal the calls on it fail, harmlessly. */
static void become_child(const struct standalone *init, const struct inheritance *caller)
{
    if (init->placement == OWN_SESSION && setsid() > 0)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    if (init->placement == OWN_GROUP && setpgid(0, 0) == 0 && caller->in_foreground)
        tcsetpgrp(STDIN_FILENO, getpid()); /* allowed from the background while SIGTTOU is blocked */

    sigset_t mask = caller->mask;
    if (init->resets_signals) {
        sigemptyset(&mask);
        for (int number = 1; number <= SIGSYS; number++)
            signal(number, SIG_DFL);
    } else if (caller->ignores_children) {
        signal(SIGCHLD, SIG_IGN);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    execvp(init->command[0], init->command);
}

/* vfork() returns only after the exec, so the child's group exists before any signal is sent to it. No
 * handler is installed that could run on the shared stack. */
static pid_t spawn(const struct standalone *init, const struct inheritance *caller, struct error *err)
{
    volatile int exec_errno = 0;
    const pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        become_child(init, caller); // NOLINT(clang-analyzer-unix.Vfork)
        exec_errno = errno;
        _exit(STATUS_NOT_FOUND);
    }
    if (child < 0) {
        fail_errno(err, "cannot start a process");
    } else if (exec_errno != 0) {
        waitpid(child, NULL, 0);
        errno = exec_errno;
        fail_errno(err, "%s", init->command[0]);
        err->status = exec_errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
        return -1;
    }
    return child;
}

static void forward(const struct standalone *init, pid_t child, int received)
{
    const int number = init->rewrites[received] ?: received;
    if (number == SIGNAL_DROPPED) {
        log_verbose("dropped %s", format_signal(received).text);
        return;
    }
    kill(init->signals_group ? -child : child, number);
    log_verbose("sent %s to %s %d", format_signal(number).text, init->signals_group ? "group" : "process",
                child);
}

/* Reaps all that have ended. Returns the child's status as a shell gives it, or -1 while it lives. */
static int reap(const struct standalone *init, pid_t child)
{
    int result = -1, status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == child)
            result = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
        else
            (init->reports_orphans ? log_warning : log_verbose)("reaped the orphan %d", pid);
    }
    return result;
}

static int supervise(const struct standalone *init, pid_t child, const sigset_t *signals)
{
    int status = -1;
    while ((status = reap(init, child)) < 0) {
        const int number = sigwaitinfo(signals, NULL);
        if (number < 0 || number == SIGCHLD)
            continue;
        forward(init, child, number);
        if (init->stops_too && (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU))
            raise(SIGSTOP);
    }
    if (init->ends_group)
        forward(init, child, SIGTERM);
    log_verbose("process %d ended with status %d", child, status);
    return init->means_success[status] ? 0 : status;
}

bool standalone_run(const struct standalone *init, int *status, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    struct inheritance caller = {.in_foreground =
                                     init->placement == OWN_GROUP && tcgetpgrp(STDIN_FILENO) == getpgrp()};
    sigprocmask(SIG_SETMASK, &all, &caller.mask);
    /* With SIGCHLD ignored the kernel reaps by itself, and the child's status is lost. */
    caller.ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;

    if (init->subreaper && prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L) != 0)
        return fail_errno(err, "cannot become a subreaper");
    if (init->parent_death_signal &&
        prctl(PR_SET_PDEATHSIG, (long)init->parent_death_signal, 0L, 0L, 0L) != 0)
        return fail_errno(err, "cannot ask for a signal at the parent's death");
    if (init->placement == OWN_SESSION)
        release_terminal();

    const pid_t child = spawn(init, &caller, err);
    if (child > 0) {
        if (init->leaves_folder && chdir("/") != 0)
            log_verbose("cannot leave the working folder");
        log_verbose("started %s as process %d", init->command[0], child);
        *status = supervise(init, child, &all);
    }
    if (caller.in_foreground) /* a script that called us has no job control to take it back */
        tcsetpgrp(STDIN_FILENO, getpgrp());
    return child > 0;
}
