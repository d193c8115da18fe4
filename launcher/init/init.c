#include "init/init.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/signals.h"
#include "init/kill.h"
#include "init/teardown.h"

void message_send(int channel, enum message_kind kind, int value, int flags)
{
    const struct message message = {kind, value};
    RETRIED(send(channel, &message, sizeof message, flags | MSG_NOSIGNAL), EPIPE);
}

/* A supervisor that is itself stopped reads nothing, and a full socket must not block our reaping. Stops are
 * the only event that can repeat without end, so they alone are sent with MSG_DONTWAIT. */
void message_send_suspended(int channel, int signal)
{
    message_send(channel, EVENT_SUSPENDED, signal, MSG_DONTWAIT);
}

enum receipt message_receive(int channel, struct message *message)
{
    if (channel_receive(channel, message, sizeof *message, MSG_DONTWAIT, NULL))
        return MESSAGE_RECEIVED;
    return errno == EPIPE ? MESSAGE_PEER_GONE : MESSAGE_NONE;
}

enum { NAMED_PROCESSES = 64 };

struct init {
    const struct init_config *config;
    pid_t main;   /* 0 once it is reaped, when its pid may be given to another */
    pid_t parent; /* trainbox-parent; 0 likewise, or if there is none */
    bool kill_now;
    size_t reaped;
    struct teardown teardown;
};

static bool reap(void *context)
{
    struct init *init = context;
    for (;;) {
        int status = 0;
        const pid_t pid = RETRIED(waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL), ECHILD);
        if (pid <= 0)
            return pid == 0 || errno != ECHILD;
        if (pid == init->parent) {
            /* Stopped, it would keep the job's exit from us. */
            if (WIFSTOPPED(status))
                kill(pid, SIGCONT);
            else
                init->parent = 0;
            continue;
        }
        init->reaped += !WIFSTOPPED(status);
        init->teardown.last_step.child_exited_since |= !WIFSTOPPED(status);
        if (pid != init->main)
            continue;
        if (WIFSTOPPED(status)) {
            message_send_suspended(init->config->channel, WSTOPSIG(status));
        } else {
            if (WIFSIGNALED(status) && signal_interrupts(WTERMSIG(status)))
                teardown_note_interrupt(&init->teardown, pid, WTERMSIG(status));
            init->main = 0;
            message_send(init->config->channel, EVENT_EXITED, status, 0);
        }
    }
}

/* Makes the job's process group orphaned, by moving init to a new session. The job's reads from the terminal
 * then fail instead of stopping it, as they would without the box. setsid() refuses a group leader, so init
 * joins the job's group first. trainbox-parent joins it for good: as a parent in another group of the
 * session, it would keep the job's group from counting as orphaned. */
static void orphan_job(pid_t main, pid_t parent)
{
    if (parent > 0)
        setpgid(parent, main);
    if (setpgid(0, main) == 0 && setsid() < 0)
        setpgid(0, 0);
    kill(-main, SIGCONT);
}

static void carry_out_while_job_runs(struct init *init, const struct message *order)
{
    switch (order->kind) {
    case ORDER_SIGNAL_MAIN:
        kill(init->main, order->value);
        break;
    case ORDER_SIGNAL_GROUP:
        if (kill(-init->main, order->value) < 0)
            kill(init->main, order->value);
        break;
    case ORDER_SIGNAL_STOP:
        teardown_ask(&init->teardown, init->main, order->value);
        break;
    case ORDER_END:
        teardown_ask(&init->teardown, init->main, init->config->stop_signal);
        break;
    case ORDER_ORPHAN:
        orphan_job(init->main, init->parent);
        break;
    default:
        break;
    }
}

static void carry_out(struct init *init, const struct message *order)
{
    if (order->kind == ORDER_STOP_TIMEOUT) {
        init->teardown.stop_timeout_ms = order->value;
        init->teardown.kill_at = now_ms() + order->value;
    }
    if (order->kind == ORDER_END)
        teardown_start_deadline(&init->teardown);
    if (order->kind == ORDER_KILL)
        init->kill_now = true;
    else if (init->main > 0)
        carry_out_while_job_runs(init, order);
    else if (order->kind == ORDER_SIGNAL_STOP)
        teardown_forward(&init->teardown, order->value);
    else if (order->kind == ORDER_SIGNAL_GROUP && signal_interrupts(order->value)) /* a second Ctrl-C */
        init->kill_now = !teardown_forward(&init->teardown, order->value);
}

/* Signals sent to init itself are dropped. Whoever signals every process has reached the supervisor too, and
 * it forwards them. */
static void await_event(struct init *init, int64_t deadline)
{
    struct pollfd events[] = {{init->config->signals, POLLIN, 0}, {init->config->channel, POLLIN, 0}};
    poll(events, COUNT_OF(events), ms_until(deadline));
    struct signalfd_siginfo dropped[8];
    if (events[0].revents && read(init->config->signals, dropped, sizeof dropped) < 0)
        return;
    struct message order;
    const enum receipt receipt =
        events[1].revents ? message_receive(init->config->channel, &order) : MESSAGE_NONE;
    if (receipt == MESSAGE_RECEIVED)
        carry_out(init, &order);
    else if (receipt == MESSAGE_PEER_GONE)
        init->kill_now = true;
}

/* Collects only a few processes for the message, since reading all of a fork bomb's would delay killing
 * it. */
static void name_some_living(pid_t parent, struct processes *living)
{
    CLEANUP(processes_free) struct processes all = {0};
    process_first_descendants(getpid(), NAMED_PROCESSES, &all);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].pid != parent && !process_is_dead(&all.items[i]))
            LIST_APPEND(living, all.items[i]);
}

static int64_t next_step_at(const struct init *init)
{
    return init->main == 0 ? teardown_next_step_at(&init->teardown.last_step) : NEVER;
}

void await_supervisor_gone(int channel)
{
    struct pollfd hangup = {channel, POLLRDHUP, 0};
    TEMP_FAILURE_RETRY(poll(&hangup, 1, -1));
}

void init_run(const struct init_config *config)
{
    struct init init = {.config = config,
                        .main = config->job,
                        .parent = config->parent,
                        .teardown = {.stop_signal = config->stop_signal,
                                     .stop_timeout_ms = config->stop_timeout_ms,
                                     .kill_at = NEVER}};
    bool children_left = true;
    while ((children_left = reap(&init)) && !init.kill_now) {
        if (now_ms() >= next_step_at(&init))
            teardown_step(&init.teardown);
        if (now_ms() >= init.teardown.kill_at)
            break;
        await_event(&init, MIN(next_step_at(&init), init.teardown.kill_at));
    }

    struct processes killed = {0}, survivors = {0};
    if (children_left && !init.kill_now)
        name_some_living(init.parent, &killed);
    const size_t reaped_before = init.reaped;
    if (children_left)
        kill_descendants(
            &(struct kill_scope){.whole_namespace = config->owns_namespace, .reap = reap, .context = &init},
            &survivors);
    teardown_log(&init.teardown, &killed, init.reaped - reaped_before + survivors.count);
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    message_send(config->channel, survivors.count > 0 ? EVENT_GAVE_UP : EVENT_ALL_GONE,
                 (int)MIN(reaped.ru_maxrss, INT32_MAX), 0);
    if (survivors.count > 0)
        await_supervisor_gone(config->channel);
    _exit(0);
}
