#include "watch/supervisor.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "init/protocol.h"
#include "watch/relay.h"

#include <poll.h>
#include <sys/wait.h>

struct supervisor {
    const struct supervision *supervision;
    struct box *box;
    struct ending *ending;
    struct relay relay;
    int64_t started_at, timeout_at;
    bool job_exited, done;
};

/* A job whose main process has exited has ended by itself, whatever becomes of the rest. */
static void end_job(struct supervisor *supervisor, enum end_reason reason, enum note_kind order)
{
    const bool first = supervisor->ending->reason == END_NOT_BY_TRAINBOX;
    if (first && !supervisor->job_exited)
        supervisor->ending->reason = reason;
    if (first || order == ORDER_KILL)
        note_send(supervisor->box->control, order, 0, 0);
}

/* As a container's PID 1, this also collects what `docker exec` leaves. */
static void reap(struct supervisor *supervisor)
{
    struct box *box = supervisor->box;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0;) {
        if (pid == box->init)
            box->init = 0;
        else if (box->broker && pid == broker_pid(box->broker) && !supervisor->job_exited)
            end_job(supervisor, END_BROKER_LOST, ORDER_END);
    }
}

static void read_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo signals[16];
    const ssize_t length = read(supervisor->supervision->signals, signals, sizeof signals);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof signals[0]; i++) {
        if (signals[i].ssi_signo == SIGCHLD)
            reap(supervisor);
        else
            relay_signal(&supervisor->relay, &signals[i], supervisor->ending);
    }
}

static void note_exit(struct supervisor *supervisor, int wait_status)
{
    supervisor->job_exited = true;
    supervisor->ending->wait_status = wait_status;
    supervisor->ending->duration_ms = now_ms() - supervisor->started_at;
    relay_job_exited(&supervisor->relay, supervisor->ending);
}

static void lose_init(struct supervisor *supervisor)
{
    end_job(supervisor, END_INIT_LOST, ORDER_KILL);
    box_kill(supervisor->box, &supervisor->ending->unkillable);
}

static void read_news(struct supervisor *supervisor)
{
    struct box *box = supervisor->box;
    struct note news;
    const enum receipt receipt = note_receive(box->control, &news);
    if (receipt == NOTE_NONE)
        return;
    if (receipt == NOTE_PEER_GONE)
        lose_init(supervisor);
    else if (news.kind == NEWS_SUSPENDED)
        relay_job_suspended(&supervisor->relay, news.value);
    else if (news.kind == NEWS_EXITED)
        note_exit(supervisor, news.value);
    else if (news.kind == NEWS_GAVE_UP)
        process_descendants(box->init, &supervisor->ending->unkillable);
    else if (box->init > 0)
        waitpid(box->init, NULL, 0);
    supervisor->done = receipt == NOTE_PEER_GONE || news.kind == NEWS_GAVE_UP || news.kind == NEWS_ALL_GONE;
    if (supervisor->done)
        box->init = 0;
}

static void await_event(struct supervisor *supervisor)
{
    struct registry *registry = supervisor->supervision->registry;
    enum { SIGNALS, NEWS, REQUESTS };
    struct pollfd events[] = {
        [SIGNALS] = {supervisor->supervision->signals, POLLIN, 0},
        [NEWS] = {supervisor->box->control, POLLIN, 0},
        [REQUESTS] = {registry_fd(registry), POLLIN, 0},
    };
    poll(events, COUNT_OF(events), ms_until(supervisor->timeout_at));
    if (events[SIGNALS].revents)
        read_signals(supervisor);
    if (events[REQUESTS].revents && registry_answer(registry, supervisor->box->init))
        end_job(supervisor, END_STOP_COMMAND, ORDER_END);
    if (events[NEWS].revents)
        read_news(supervisor);
    if (now_ms() >= supervisor->timeout_at) {
        supervisor->timeout_at = NEVER;
        end_job(supervisor, END_TIMEOUT, ORDER_END);
    }
}

bool supervise(const struct supervision *supervision, struct box *box, struct ending *ending,
               struct error *err)
{
    const struct settings *settings = supervision->settings;
    const int64_t now = now_ms();
    *ending = (struct ending){.wait_status = SIGKILL};
    struct supervisor supervisor = {
        .supervision = supervision,
        .box = box,
        .ending = ending,
        .relay = {.settings = settings, .control = box->control, .terminal = terminal_open(box->job)},
        .started_at = now,
        .timeout_at = settings->timeout_ms > 0 ? now + settings->timeout_ms : NEVER,
    };
    const bool released = box_release(box, err);
    while (released && !supervisor.done)
        await_event(&supervisor);
    if (!supervisor.job_exited)
        ending->duration_ms = now_ms() - supervisor.started_at;
    terminal_close(&supervisor.relay.terminal);
    ending->exec_failed = box_exec_failed(box, &ending->exec_error);
    return released;
}
