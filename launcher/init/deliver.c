#include "init/deliver.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "init/signals.h"

#include <limits.h>
#include <sys/stat.h>

enum { DEEPEST_SHELL = 64 };

static bool has_signal(uint32_t set, int signal)
{
    return signal < 32 && (set >> (signal - 1) & 1);
}

bool process_catches(const struct process *process, int signal)
{
    return has_signal(process->caught_signals, signal);
}

/* Judged by the program where that can be read, because a script runs under its own name. */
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

/* Read as a link, because stat() would wait for the file system of whatever the descriptor is. */
static bool reads_inner_pipe(const struct process *process)
{
    char input[64] = "", job_input[64] = "";
    if (readlink(proc_path(process->pid, "fd/0").text, input, sizeof input - 1) < 0 ||
        !starts_with(input, "pipe:"))
        return false;
    return readlink("/proc/self/fd/0", job_input, sizeof job_input - 1) < 0 || !equal(input, job_input);
}

bool only_reads_job_output(const struct process *process, int signal)
{
    return !process_catches(process, signal) && reads_inner_pipe(process);
}

/* A shell runs a trap at once while it is in `wait`, and such a trap is there to pass the signal on. It puts
 * the trap off while a command runs in the foreground, so that command needs the signal from us. The two can
 * be told apart because `&` makes a command ignore SIGQUIT, unless the whole job already does. */
static bool gets_it_from_trap(const struct process *shell, const struct process *child, int signal)
{
    return process_catches(shell, signal) && has_signal(child->ignored_signals, SIGQUIT) &&
           !signal_is_ignored(SIGQUIT) && (!is_shell(child) || has_signal(child->ignored_signals, SIGINT));
}

static void deliver_at_depth(const struct process *process, int signal, enum delivery delivery,
                             struct processes *reached, unsigned depth)
{
    /* Children are listed first: once the shell has died of the signal, they are no longer its own. */
    CLEANUP(processes_free) struct processes children = {0};
    const bool shell = depth < DEEPEST_SHELL && is_shell(process);
    if (shell)
        process_children(process->pid, &children);

    bool spared = depth > 0 && only_reads_job_output(process, signal);
    if (delivery == DELIVER_CHECKPOINT && (shell || depth > 0))
        spared = !process_catches(process, signal);
    if (!spared && process_signal(process, signal)) {
        LIST_APPEND(reached, *process);
        if (delivery == DELIVER_STOP && process->state == 'T')
            process_signal(process, SIGCONT);
    }
    for (size_t i = 0; i < children.count; i++)
        if (!gets_it_from_trap(process, &children.items[i], signal))
            deliver_at_depth(&children.items[i], signal, delivery, reached, depth + 1);
}

void deliver(const struct process *process, int signal, enum delivery delivery, struct processes *reached)
{
    deliver_at_depth(process, signal, delivery, reached, 0);
}
