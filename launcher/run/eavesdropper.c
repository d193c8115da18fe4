#include "run/eavesdropper.h"

#include "base/file.h"
#include "base/signals.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Lower signals are delivered first, so this one comes after everything that it has heard. */
#define DISMISSAL SIGRTMAX

__attribute__((noreturn)) static void eavesdrop(pid_t supervisor, pid_t own_group)
{
    sigset_t all;
    sigfillset(&all);
    prctl(PR_SET_NAME, "trainbox-keys");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_callers_descriptors();
    for (siginfo_t heard; getppid() == supervisor;) {
        const int signal = sigwaitinfo(&all, &heard);
        if (signal == DISMISSAL && heard.si_pid == supervisor)
            break;
        if (signal < 0 || heard.si_code != SI_KERNEL)
            continue;
        /* Group 0 is outside our PID namespace, and -1 would mean every process. */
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
    eavesdropper_dismiss(pid);
    return 0;
}

void eavesdropper_dismiss(pid_t eavesdropper)
{
    if (eavesdropper <= 0 || waitpid(eavesdropper, NULL, WNOHANG) != 0)
        return;
    kill(eavesdropper, DISMISSAL);
    for (int status = 0; waitpid(eavesdropper, &status, WUNTRACED) > 0 && WIFSTOPPED(status);)
        kill(eavesdropper, SIGCONT);
}
