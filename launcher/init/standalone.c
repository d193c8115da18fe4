#include "init/standalone.h"

#include "base/format.h"
#include "base/log.h"
#include "base/signals.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Frees the terminal for the child's session. The kernel answers with SIGHUP and SIGCONT, which are not meant
 * for the child. */
static void release_terminal(void)
{
    if (getsid(0) == getpid() && ioctl(STDIN_FILENO, TIOCNOTTY) == 0) {
        signal_discard(SIGHUP);
        signal_discard(SIGCONT);
    }
}

/* Returns only if the exec fails. Without a terminal the calls on it fail, harmlessly. */
static void become_child(const struct standalone *init, const struct caller_signals *caller,
                         bool in_foreground)
{
    if (init->placement == OWN_SESSION && setsid() > 0)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    if (init->placement == OWN_GROUP && setpgid(0, 0) == 0 && in_foreground)
        tcsetpgrp(STDIN_FILENO, getpid()); /* allowed from the background while SIGTTOU is blocked */

    for (int number = 1; init->resets_signals && number <= SIGSYS; number++)
        signal(number, SIG_DFL);
    signals_restore(init->resets_signals ? &(struct caller_signals){0} : caller);
    execvp(init->command[0], init->command);
}

/* vfork() returns only after the exec, so the child's group exists before any signal is sent to it. No
 * handler is installed that could run on the shared stack. */
static pid_t spawn(const struct standalone *init, const struct caller_signals *caller, bool in_foreground,
                   struct error *err)
{
    volatile int exec_errno = 0;
    const pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        become_child(init, caller, in_foreground); // NOLINT(clang-analyzer-unix.Vfork)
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

static int supervise(const struct standalone *init, pid_t child)
{
    sigset_t all;
    sigfillset(&all);
    int status = -1;
    while ((status = reap(init, child)) < 0) {
        const int number = sigwaitinfo(&all, NULL);
        if (number < 0 || number == SIGCHLD)
            continue;
        forward(init, child, number);
        if (init->stops_too && signal_suspends(number))
            raise(SIGSTOP);
    }
    if (init->ends_group)
        forward(init, child, SIGTERM);
    log_verbose("process %d ended with status %d", child, status);
    return init->means_success[status] ? 0 : status;
}

bool standalone_run(const struct standalone *init, int *status, struct error *err)
{
    const bool in_foreground = init->placement == OWN_GROUP && tcgetpgrp(STDIN_FILENO) == getpgrp();
    struct caller_signals caller;
    if (!signals_block_all(&caller, err))
        return false;
    if (init->subreaper && prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L) != 0)
        return fail_errno(err, "cannot become a subreaper");
    if (init->parent_death_signal &&
        prctl(PR_SET_PDEATHSIG, (long)init->parent_death_signal, 0L, 0L, 0L) != 0)
        return fail_errno(err, "cannot ask for a signal at the parent's death");
    if (init->placement == OWN_SESSION)
        release_terminal();

    const pid_t child = spawn(init, &caller, in_foreground, err);
    if (child > 0) {
        if (init->leaves_folder && chdir("/") != 0)
            log_verbose("cannot leave the working folder");
        log_verbose("started %s as process %d", init->command[0], child);
        *status = supervise(init, child);
    }
    if (in_foreground) /* a script that called us has no job control to take it back */
        tcsetpgrp(STDIN_FILENO, getpgrp());
    return child > 0;
}
