#include "run/terminal.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/signals.h"

/* Tells the eavesdropper to exit. The kernel delivers pending signals lowest first, so with the highest
 * number this never overtakes a Ctrl-C that has yet to be passed on. */
#define STOP_REQUEST SIGRTMAX

__attribute__((noreturn)) static void eavesdrop(pid_t supervisor, pid_t own_group)
{
    sigset_t all;
    sigfillset(&all);
    prctl(PR_SET_NAME, "trainbox-keys");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_callers_descriptors();
    for (siginfo_t heard; getppid() == supervisor;) {
        const int signal = sigwaitinfo(&all, &heard);
        if (signal == STOP_REQUEST && heard.si_pid == supervisor)
            break;
        if (signal < 0 || heard.si_code != SI_KERNEL)
            continue;
        /* getpgrp() gives 0 for a group outside our PID namespace, and kill(-1) would signal every
         * process. */
        if (signal_interrupts(signal))
            kill(own_group > 1 ? -own_group : supervisor, signal);
        else if (signal_suspends(signal))
            kill(supervisor, signal);
    }
    _exit(0);
}

pid_t eavesdropper_start(pid_t job_group)
{
    const pid_t supervisor = getpid(), own_group = getpgrp();
    const pid_t pid = fork();
    if (pid == 0)
        eavesdrop(supervisor, own_group);
    if (pid > 0 && setpgid(pid, job_group) == 0)
        return pid;
    eavesdropper_stop(pid);
    return 0;
}

void eavesdropper_stop(pid_t eavesdropper)
{
    if (eavesdropper <= 0 || waitpid(eavesdropper, NULL, WNOHANG) != 0)
        return;
    kill(eavesdropper, STOP_REQUEST);
    for (int status = 0; waitpid(eavesdropper, &status, WUNTRACED) > 0 && WIFSTOPPED(status);)
        kill(eavesdropper, SIGCONT);
}

static bool is_pipe(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

struct terminal terminal_open(pid_t job_group)
{
    struct terminal terminal = {.fd = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK),
                                .job_group = job_group};
    /* Give the job the terminal at once if trainbox is the shell's whole command. The first command of a
     * pipeline leads the group, so that is the case if we lead it and our output is not a pipe. */
    terminal.job_wants_it =
        terminal.fd >= 0 && getpgrp() == getpid() && !is_pipe(STDOUT_FILENO) && !is_pipe(STDERR_FILENO);
    terminal.eavesdropper = terminal.fd >= 0 ? eavesdropper_start(job_group) : 0;
    terminal_offer(&terminal);
    return terminal;
}

void terminal_close(struct terminal *terminal)
{
    eavesdropper_stop(terminal->eavesdropper);
    terminal_take_back(terminal);
    close_descriptor(&terminal->fd);
}

bool terminal_offer(struct terminal *terminal)
{
    if (!terminal->job_wants_it || tcgetpgrp(terminal->fd) != getpgrp() ||
        tcsetpgrp(terminal->fd, terminal->job_group) < 0)
        return false;
    terminal->job_has_it = true;
    return true;
}

/* If the job is itself a shell, it may have given the terminal to another process group. Take it from that
 * group only once the group is gone, because a live one could also be the user's shell. */
bool terminal_take_back(struct terminal *terminal)
{
    const pid_t holder = terminal->job_has_it ? tcgetpgrp(terminal->fd) : -1;
    if (holder <= 1 || (holder != terminal->job_group && (kill(-holder, 0) == 0 || errno != ESRCH)))
        return false;
    terminal->job_has_it = false;
    return tcsetpgrp(terminal->fd, getpgrp()) == 0;
}

/* If trainbox leads the session, its group is orphaned, and without the box the kernel would have ignored
 * Ctrl-Z. So the job goes on. */
bool terminal_stopped_job(struct terminal *terminal, int signal)
{
    if (signal == SIGTSTP)
        return getpgrp() == getsid(0);
    terminal->job_wants_it = true;
    return terminal_offer(terminal) || tcgetpgrp(terminal->fd) == terminal->job_group;
}

enum resumption terminal_job_suspended(struct terminal *terminal, int signal, bool forwarded)
{
    const bool used_terminal = terminal->fd >= 0 && !forwarded && (signal == SIGTTIN || signal == SIGTTOU);
    if (used_terminal && terminal_stopped_job(terminal, signal))
        return RESUME;
    /* Someone who stopped a background job by its pid will continue it by its pid. If trainbox stopped too,
     * it would stay stopped. */
    if (!terminal_take_back(terminal) && !used_terminal && !forwarded)
        return STAY_SUSPENDED;

    /* Without the box, the terminal would have stopped our whole group, so stop it now. SIGTSTP replaces
     * SIGSTOP, because the kernel ignores it where no shell could continue us: in an orphaned group, and for
     * PID 1. */
    signal_take_default(forwarded ? getpid() : 0, signal == SIGSTOP ? SIGTSTP : signal);
    if (signal_is_pending(SIGCONT))
        return STAY_SUSPENDED;
    terminal_offer(terminal);
    if (!used_terminal)
        return signal == SIGSTOP ? STAY_SUSPENDED : RESUME;
    /* The eavesdropper is our child in the job's group, and would keep that group from counting as
     * orphaned. */
    eavesdropper_stop(terminal->eavesdropper);
    return RESUME_ORPHANED;
}

bool terminal_yield_to_peer(struct terminal *terminal)
{
    if (!terminal_take_back(terminal))
        return false;
    terminal->job_wants_it = false;
    kill(0, SIGCONT);
    return true;
}
