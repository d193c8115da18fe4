#include "init/deliver.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/signals.h"
#include "proc/descriptors.h"

#include <limits.h>
#include <poll.h>

enum { DEEPEST_SHELL = 64 };

/* Goes by the executable where it can be read, because the name of a script's process is the script's. */
static bool is_shell(const struct process *process)
{
    static const char *const shells[] = {"sh",  "dash",  "bash", "ash",  "busybox", "zsh",
                                         "ksh", "ksh93", "mksh", "fish", "tcsh"};
    char program[PATH_MAX] = "";
    const bool readable = readlink(proc_path(process->pid, "exe").text, program, sizeof program - 1) > 0;
    char *deleted = strstr(program, " (deleted)"); /* upgraded while the job ran */
    if (deleted)
        *deleted = '\0';
    const char *name = readable ? basename(program) : process->name;
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (equal(name, shells[i]))
            return true;
    return false;
}

static struct descriptor_target input_of(pid_t pid)
{
    return descriptor_target(pid, STDIN_FILENO);
}

/* Whether stdin is a pipe that is empty and has no writer, as a here-document's is once it has been read. */
static bool input_is_spent(pid_t pid)
{
    cleanup_close int pipe = open(proc_path(pid, "fd/0").text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct pollfd state = {pipe, POLLIN, 0};
    return poll(&state, 1, 0) == 1 && state.revents == POLLHUP;
}

bool only_reads_job_output(const struct process *process, int signal)
{
    const struct descriptor_target input = input_of(process->pid);
    return starts_with(input.text, "pipe:") && !equal(input.text, input_of(getpid()).text) &&
           process_disposition(process, signal) != HANDLES && !input_is_spent(process->pid);
}

/* Guesses whether a script started `child` with `&`. That gives it /dev/null as stdin, and makes it ignore
 * SIGINT and SIGQUIT. Both signs are tested, since either may hold for the whole job or have been undone.
 * bash always ignores SIGQUIT, so a shell is judged by SIGINT; Python handles SIGINT, so others by
 * SIGQUIT. */
static bool runs_in_background(const struct process *shell, const struct process *child)
{
    if (equal(input_of(child->pid).text, "/dev/null") && !equal(input_of(shell->pid).text, "/dev/null"))
        return true;
    const int telltale = is_shell(child) ? SIGINT : SIGQUIT;
    return !signal_is_ignored(telltale) && process_disposition(child, telltale) == IGNORES;
}

/* Whether the process would survive the signal. With a trap on EXIT, bash catches every fatal signal, runs
 * the trap and dies anyway. That case shows by its catching SIGSYS, which no script traps on purpose. */
static bool survives(const struct process *process, bool shell, int signal)
{
    return process_disposition(process, signal) == HANDLES &&
           !(shell && process_disposition(process, SIGSYS) == HANDLES);
}

/* A shell runs a trap at once while it is in `wait`, but puts it off while a command runs in the foreground.
 * So only a background command can get the signal from the trap. */
static void find_recipients(const struct process *process, int signal, enum delivery delivery, unsigned depth,
                            struct recipients *recipients)
{
    const bool shell = depth < DEEPEST_SHELL && is_shell(process);
    const bool spared = delivery == DELIVER_CHECKPOINT
                            ? (shell || depth > 0) && !survives(process, shell, signal)
                            : depth > 0 && only_reads_job_output(process, signal);
    if (!spared)
        LIST_APPEND(&recipients->signalled, *process);
    if (!shell)
        return;
    const bool traps = !spared && process_disposition(process, signal) == HANDLES;
    CLEANUP(processes_free) struct processes children = {0};
    process_children(process->pid, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (traps && runs_in_background(process, &children.items[i]))
            LIST_APPEND(&recipients->left_to_trap, children.items[i]);
        else
            find_recipients(&children.items[i], signal, delivery, depth + 1, recipients);
    }
}

/* Find all recipients before signalling any, since the first one to die changes the tree and its pipes. */
void deliver(const struct process *process, int signal, enum delivery delivery, struct recipients *recipients)
{
    const size_t known = recipients->signalled.count;
    find_recipients(process, signal, delivery, 0, recipients);
    for (size_t i = known; i < recipients->signalled.count; i++) {
        const struct process *recipient = &recipients->signalled.items[i];
        if (recipient->pid == process->pid)
            kill(recipient->pid, signal);
        else
            process_signal(recipient, signal);
        if (delivery == DELIVER_STOP && recipient->state == 'T')
            process_signal(recipient, SIGCONT);
    }
}

void recipients_free(struct recipients *recipients)
{
    processes_free(&recipients->signalled);
    processes_free(&recipients->left_to_trap);
}
