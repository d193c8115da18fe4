#include "init/deliver.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/signals.h"
#include "proc/descriptors.h"

#include <limits.h>
#include <poll.h>

enum { DEEPEST_SHELL = 64 };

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

bool only_reads_job_output(const struct process *process, struct members *job)
{
    const struct descriptor_target input = input_of(process->pid);
    if (!starts_with(input.text, "pipe:") || equal(input.text, input_of(getpid()).text) ||
        process_disposition(process, job->signal) == HANDLES || input_is_spent(process->pid))
        return false;
    if (job->count == 0)
        members_read(getpid(), READ_WITHOUT_BLOCKING, job);
    for (size_t i = 0; i < job->count; i++)
        if (job->items[i].process.pid == process->pid)
            return job->items[i].role == ROLE_HELPER;
    return false;
}

/* In a script, `&` gives a command /dev/null as stdin, and makes it ignore SIGINT and SIGQUIT. We test both
 * signs, because the whole job may have one of them, and the command may have undone one. For a shell we look
 * at SIGINT, since bash always ignores SIGQUIT; for others at SIGQUIT, since Python handles SIGINT. */
bool runs_in_background(const struct process *shell, const struct process *child)
{
    if (equal(input_of(child->pid).text, "/dev/null") && !equal(input_of(shell->pid).text, "/dev/null"))
        return true;
    const int telltale = process_is_shell(child) ? SIGINT : SIGQUIT;
    return !signal_is_ignored(telltale) && process_disposition(child, telltale) == IGNORES;
}

static void find_recipients(const struct process *process, struct members *job, unsigned depth,
                            struct recipients *recipients)
{
    const bool shell = depth < DEEPEST_SHELL && process_is_shell(process);
    const bool spared = depth > 0 && only_reads_job_output(process, job);
    if (!spared)
        LIST_APPEND(&recipients->signalled, *process);
    if (!shell)
        return;
    const bool traps = !spared && process_disposition(process, job->signal) == HANDLES;
    CLEANUP(processes_free) struct processes children = {0};
    process_children(process->pid, &children);
    /* The end of a pipeline comes first, so that a trainer never sees its input end before it has the signal.
     */
    for (size_t i = children.count; i-- > 0;) {
        if (traps && runs_in_background(process, &children.items[i]))
            LIST_APPEND(&recipients->left_to_trap, children.items[i]);
        else
            find_recipients(&children.items[i], job, depth + 1, recipients);
    }
}

/* Find all recipients before signalling any, since the first one to die changes the tree and its pipes. */
void deliver(const struct process *process, struct members *job, struct recipients *recipients)
{
    const size_t known = recipients->signalled.count;
    find_recipients(process, job, 0, recipients);
    for (size_t i = known; i < recipients->signalled.count; i++) {
        const struct process *recipient = &recipients->signalled.items[i];
        if (recipient->pid == process->pid)
            kill(recipient->pid, job->signal);
        else
            process_signal(recipient, job->signal);
        if (recipient->state == 'T')
            process_signal(recipient, SIGCONT);
    }
}
