#include "run/event_loop.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/signals.h"
#include "init/init.h"
#include "run/forward.h"

struct supervisor {
    const struct supervision *supervision;
    struct box *box;
    struct watcher *watcher;
    struct ending *ending;
    struct relay relay;
    int64_t started_at, timeout_at, checkpoint_at, watch_at;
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
    watcher_hush(supervisor->watcher);
}

/* What the kernel says of init covers every process that was reaped below it. */
static pid_t collect(struct supervisor *supervisor, pid_t which, int flags)
{
    struct rusage usage;
    const pid_t pid = wait4(which, NULL, flags, &usage);
    if (pid > 0 && pid == supervisor->box->init)
        supervisor->ending->largest_process = (uint64_t)usage.ru_maxrss * KIB;
    return pid;
}

/* As a container's PID 1, this also collects what `docker exec` leaves. */
static void reap(struct supervisor *supervisor)
{
    struct box *box = supervisor->box;
    for (pid_t pid; (pid = collect(supervisor, -1, WNOHANG | __WALL)) > 0;) {
        if (pid == box->init)
            box->init = 0;
        else if (box->broker && pid == broker_pid(box->broker) && !supervisor->job_exited)
            end_job(supervisor, END_BROKER_LOST, ORDER_END);
    }
}

/* Stopped by its pid, init would carry out no order, and once they had piled up this loop would block. */
static void keep_init_running(pid_t init)
{
    siginfo_t stop = {0};
    if (init > 0 && waitid(P_PID, (id_t)init, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid == init)
        kill(init, SIGCONT);
}

static void read_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo signals[16];
    const ssize_t length = read(supervisor->supervision->signals, signals, sizeof signals);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof signals[0]; i++) {
        if (signals[i].ssi_signo == SIGCHLD) {
            reap(supervisor);
            keep_init_running(supervisor->box->init);
        } else {
            relay_signal(&supervisor->relay, &signals[i], supervisor->ending);
        }
    }
}

static void note_exit(struct supervisor *supervisor, int wait_status)
{
    supervisor->job_exited = true;
    supervisor->ending->wait_status = wait_status;
    supervisor->ending->duration_ms = now_ms() - supervisor->started_at;
    watcher_hush(supervisor->watcher);
    relay_job_exited(&supervisor->relay);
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
        collect(supervisor, box->init, 0);
    supervisor->done = receipt == NOTE_PEER_GONE || news.kind == NEWS_GAVE_UP || news.kind == NEWS_ALL_GONE;
    if (supervisor->done)
        box->init = 0;
}

static void send_checkpoint_signal(const struct supervisor *supervisor)
{
    if (supervisor->ending->reason == END_NOT_BY_TRAINBOX)
        note_send(supervisor->box->control, ORDER_SIGNAL_CHECKPOINT,
                  supervisor->supervision->settings->checkpoint_signal, 0);
}

static void serve_watcher(struct supervisor *supervisor)
{
    const struct watcher_requests requests = watcher_take_requests(supervisor->watcher);
    if (requests.checkpoint)
        send_checkpoint_signal(supervisor);
    if (requests.end != END_NOT_BY_TRAINBOX)
        end_job(supervisor, requests.end,
                requests.end == END_MEMORY || requests.end == END_PIDS ? ORDER_KILL : ORDER_END);
}

static bool is_due(int64_t *at)
{
    const bool due = now_ms() >= *at;
    if (due)
        *at = NEVER;
    return due;
}

static void keep_time(struct supervisor *supervisor)
{
    /* A limit on tasks may refuse a thread now and allow it later. */
    if (is_due(&supervisor->watch_at) && !watcher_start(supervisor->watcher))
        supervisor->watch_at = now_ms() + SECOND_MS;
    if (is_due(&supervisor->checkpoint_at))
        send_checkpoint_signal(supervisor);
    if (is_due(&supervisor->timeout_at))
        end_job(supervisor, END_TIMEOUT, ORDER_END);
}

static void await_event(struct supervisor *supervisor)
{
    struct registry *registry = supervisor->supervision->registry;
    enum { SIGNALS, NEWS, REQUESTS, WATCHER };
    struct pollfd events[] = {
        [SIGNALS] = {supervisor->supervision->signals, POLLIN, 0},
        [NEWS] = {supervisor->box->control, POLLIN, 0},
        [REQUESTS] = {registry_fd(registry), POLLIN, 0},
        [WATCHER] = {watcher_fd(supervisor->watcher), POLLIN, 0},
    };
    const int64_t deadline =
        MIN(supervisor->watch_at, MIN(supervisor->checkpoint_at, supervisor->timeout_at));
    poll(events, COUNT_OF(events), ms_until(deadline));
    if (events[SIGNALS].revents)
        read_signals(supervisor);
    if (events[REQUESTS].revents && registry_answer(registry, supervisor->box->init)) {
        supervisor->ending->stop_requested = true;
        end_job(supervisor, END_STOP_COMMAND, ORDER_END);
    }
    if (events[WATCHER].revents)
        serve_watcher(supervisor);
    if (events[NEWS].revents)
        read_news(supervisor);
    keep_time(supervisor);
}

/* The job gets as long to save as it would get to stop, but at most a quarter of its time. An attempt that
 * starts later than that has nothing to save yet. */
static int64_t checkpoint_time(const struct supervision *supervision, int64_t now)
{
    const struct settings *settings = supervision->settings;
    if (!settings->checkpoint_signal || supervision->timeout_at == NEVER)
        return NEVER;
    const int64_t at =
        supervision->timeout_at - MIN(MAX(settings->stop_timeout_ms, MINUTE_MS), settings->timeout_ms / 4);
    return at > now ? at : NEVER;
}

bool supervise(const struct supervision *supervision, struct box *box, struct watcher *watcher,
               struct ending *ending, struct error *err)
{
    const struct settings *settings = supervision->settings;
    const int64_t now = now_ms();
    *ending = (struct ending){.wait_status = SIGKILL};
    struct supervisor supervisor = {
        .supervision = supervision,
        .box = box,
        .watcher = watcher,
        .ending = ending,
        .relay = {.settings = settings, .control = box->control, .terminal = terminal_open(box->job)},
        .started_at = now,
        .timeout_at = supervision->timeout_at,
        .checkpoint_at = checkpoint_time(supervision, now),
        .watch_at = now + watcher_delay_ms(settings),
    };
    const bool released = watcher_enforce(watcher, err) && box_release(box, err);
    while (released && !supervisor.done)
        await_event(&supervisor);
    if (!supervisor.job_exited)
        ending->duration_ms = now_ms() - supervisor.started_at;
    terminal_close(&supervisor.relay.terminal);
    ending->exec_failed = box_exec_failed(box, &ending->exec_error);
    return released;
}

/* With no job to pass them to, all other signals are dropped. */
static int read_stop_signal(const struct supervision *supervision)
{
    for (struct signalfd_siginfo info; read(supervision->signals, &info, sizeof info) == sizeof info;) {
        const int signal = (int)info.ssi_signo;
        if (signal_asks_for_stop(supervision->settings, signal))
            return signal;
        if (signal == SIGTSTP)
            signal_take_default(getpid(), signal);
        while (signal == SIGCHLD && waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
    return 0;
}

static bool pause_until(const struct supervision *supervision, int64_t until, int *signal)
{
    struct pollfd events[] = {{supervision->signals, POLLIN, 0},
                              {registry_fd(supervision->registry), POLLIN, 0}};
    do {
        poll(events, COUNT_OF(events), ms_until(until));
        if ((*signal = read_stop_signal(supervision)) ||
            (events[1].revents && registry_answer(supervision->registry, 0)))
            return false;
    } while (now_ms() < until);
    return true;
}

static bool has_other_threads(void)
{
    struct process self;
    return process_read(getpid(), &self) && self.threads > 1;
}

/* The next box is forked from this process, so a thread that is still answering `trainbox dump` gets time to
 * end. One that stays is stuck in the kernel, where it holds no lock of the C library's. */
bool back_off(const struct supervision *supervision, int64_t wait_ms, int *signal)
{
    const int64_t until = now_ms() + wait_ms;
    bool goes_on = pause_until(supervision, until, signal);
    while (goes_on && has_other_threads() && now_ms() < until + 3 * SECOND_MS)
        goes_on = pause_until(supervision, now_ms() + 20, signal);
    return goes_on;
}
