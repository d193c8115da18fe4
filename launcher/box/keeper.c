#include "box/keeper.h"

#include "base/channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/signals.h"
#include "proc/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

bool keeper_is_alive(struct keeper *keeper)
{
    struct pollfd hangup = {keeper->channel, POLLRDHUP, 0};
    if (keeper->pid > 0 && poll(&hangup, 1, 0) != 0)
        keeper_stop(keeper);
    return keeper->pid > 0;
}

static bool join(pid_t keeper, const char *file)
{
    cleanup_close int namespace = open(proc_path(keeper, file).text, O_RDONLY | O_CLOEXEC);
    return namespace >= 0 && setns(namespace, 0) == 0;
}

/* The supervisor must stay in its own namespaces, so a go-between joins them. CLONE_PARENT makes the
 * go-between's child the supervisor's. */
pid_t keeper_fork_into(const struct keeper *keeper, bool user_namespace)
{
    struct error ignored;
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    const pid_t go_between = channel_open(&ours, &theirs, &ignored) ? fork() : -1;
    pid_t child = -1;
    if (go_between == 0) {
        if ((!user_namespace || join(keeper->pid, "ns/user")) && join(keeper->pid, "ns/pid"))
            child = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
        if (child == 0)
            return 0;
        /* A child of which the supervisor does not know must not go on to build a box. */
        if (!channel_send(theirs, &child, sizeof child, -1) && child > 0)
            kill(child, SIGKILL);
        _exit(0);
    }
    if (go_between < 0)
        return -1;
    close_descriptor(&theirs);
    RETRIED(waitpid(go_between, NULL, 0), ECHILD);
    return channel_receive(ours, &child, sizeof child, 0, NULL) ? child : -1;
}

/* The wait is bounded, because PID 1 cannot finish dying while its namespace holds an unkillable process. */
void keeper_stop(struct keeper *keeper)
{
    if (keeper->pid == 0)
        return;
    shutdown(keeper->channel, SHUT_RDWR);
    close(keeper->channel);
    const int64_t deadline = now_ms() + SECOND_MS;
    while (waitpid(keeper->pid, NULL, WNOHANG) == 0 && now_ms() < deadline)
        signal_await_child(ms_until(deadline));
    *keeper = (struct keeper){0};
}
