/* Usage: fail-call PROCESS CALL ERRNO COMMAND...
 * Runs COMMAND under ptrace, and makes one system call fail: number CALL of the process that was number
 * PROCESS to appear, both from 0. A child is let go when it execs, so only trainbox's own calls count. Writes
 * the call's name to the file "failed-call", and its own child's pid to "traced-pid". Exits as COMMAND does.
 *
 * A call in a loop counts only three times, unless FAULT_EVERY_CALL is set.
 *
 * strace can do this too, but it fails the Nth call of every process at once, and the first hides the others.
 */
#include <err.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__

static struct tracee {
    long calls;
    pid_t pid;
    bool failing;
    uint8_t visits[1 << 16]; /* by a hash of the call and its depth in the stack */
} tracees[32];

/* The kernel cannot refuse these, or they are the C library's own start-up. */
static bool can_fail(const char *name)
{
    static const char infallible[] = " exit exit_group getpid getppid gettid getuid geteuid getgid getegid "
                                     "getpgrp getsid umask close munmap "
                                     "rt_sigprocmask rt_sigaction rt_sigreturn arch_prctl set_tid_address "
                                     "set_robust_list rseq brk mprotect futex ";
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return !strstr(infallible, word);
}

static long index_of(pid_t pid)
{
    long index = 0;
    while (tracees[index].pid != 0 && tracees[index].pid != pid && index < 31)
        index++;
    tracees[index].pid = pid;
    return index;
}

static void write_note(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        err(99, "%s", path);
}

static void on_call(struct tracee *tracee, long doomed_call, long error)
{
    struct __ptrace_syscall_info info;
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->pid, sizeof info, &info) < 0 ||
        ptrace(PTRACE_GETREGS, tracee->pid, NULL, &registers) < 0)
        return;
    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)info.entry.nr);
        uint8_t *visits = &tracee->visits[(uint16_t)(info.stack_pointer / 8 + info.entry.nr * 4099)];
        const bool counts =
            name && can_fail(name) && (getenv("FAULT_EVERY_CALL") || (*visits < 3 && ++*visits));
        tracee->failing = counts && tracee->calls++ == doomed_call;
        if (tracee->failing)
            write_note("failed-call", name);
        free(name);
        registers.orig_rax = (unsigned long long)-1;
    } else {
        registers.rax = (unsigned long long)-error;
    }
    if (tracee->failing)
        ptrace(PTRACE_SETREGS, tracee->pid, NULL, &registers);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(99, "usage: fail-call PROCESS CALL ERRNO COMMAND...");
    const long process = strtol(argv[1], NULL, 10), call = strtol(argv[2], NULL, 10);
    const pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(argv[4], argv + 4);
        err(99, "%s", argv[4]);
    }
    int status = 0, result = 99;
    waitpid(child, &status, 0);
    index_of(child);
    char digits[16];
    snprintf(digits, sizeof digits, "%d", child);
    write_note("traced-pid", digits);
    ptrace(PTRACE_SETOPTIONS, child, NULL,
           PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
    ptrace(PTRACE_SYSCALL, child, NULL, NULL);
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (pid == child)
                result = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            continue;
        }
        const long index = index_of(pid), signal = WSTOPSIG(status);
        if (signal == (SIGTRAP | 0x80))
            on_call(&tracees[index], index == process ? call : -1, strtol(argv[3], NULL, 10));
        const bool ours = (signal & 0x7f) == SIGTRAP || signal == SIGSTOP;
        ptrace(status >> 16 == PTRACE_EVENT_EXEC ? PTRACE_DETACH : PTRACE_SYSCALL, pid, NULL,
               ours ? 0 : signal);
    }
    return result;
}

#else

int main(void)
{
    errx(99, "this rig is for x86-64 only");
}

#endif
