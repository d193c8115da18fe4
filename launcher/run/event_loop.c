#include "run/event_loop.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/signals.h"
#include "box/entry.h"
#include "init/init.h"
#include "proc/job.h"
#include "run/forward.h"

struct loop {
    const struct run *run;
    struct box *box;
    struct monitor *monitor;
    struct ending *ending;
    struct forwarder forwarder;
    int64_t started_at, timeout_at, checkpoint_at, monitor_at;
    bool awaits_exec, job_exited, done;
};

/* Asks init to end the job. If the main process has already exited, the job ended by itself, so `reason` is
 * not recorded. */
static void end_job(struct loop *loop, enum end_reason reason, enum message_kind order)
{
    const bool first = loop->ending->reason == END_NOT_BY_TRAINBOX;
    if (first && !loop->job_exited) {
        loop->ending->reason = reason;
        loop->ending->stop_ms = now_ms() - loop->started_at;
    }
    if (first || order == ORDER_KILL)
        message_send(loop->box->channel, order, 0, 0);
    monitor_silence(loop->monitor);
}

/* As a container's PID 1, this also collects what `docker exec` leaves. It leaves the other threads their own
 * children, and the threads that they trace. */
static void reap(struct loop *loop)
{
    struct box *box = loop->box;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL | __WNOTHREAD)) > 0;) {
        if (pid == box->init)
            box->init = 0;
        else if (box->broker && pid == broker_pid(box->broker) && !loop->job_exited)
            end_job(loop, END_BROKER_LOST, ORDER_END);
    }
}

/* If someone stops init, it reads no more orders. The socket would fill up and block this loop, so continue
 * it. */
static void keep_init_running(pid_t init)
{
    siginfo_t stop = {0};
    if (init > 0 && waitid(P_PID, (id_t)init, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid == init)
        kill(init, SIGCONT);
}

static void ask_for_checkpoint(struct loop *loop, bool may_guess)
{
    if (!loop->job_exited && !monitor_checkpoint(loop->monitor, may_guess))
        loop->monitor_at = now_ms() + SECOND_MS;
}

static void read_signals(struct loop *loop)
{
    struct signalfd_siginfo signals[16];
    const ssize_t length = read(loop->run->signals, signals, sizeof signals);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof signals[0]; i++) {
        if (signals[i].ssi_signo == SIGCHLD) {
            reap(loop);
            keep_init_running(loop->box->init);
        } else if (forward_signal(&loop->forwarder, &signals[i], loop->ending)) {
            ask_for_checkpoint(loop, true);
        }
    }
}

static void note_exit(struct loop *loop, int wait_status)
{
    loop->job_exited = true;
    loop->ending->wait_status = wait_status;
    loop->ending->duration_ms = now_ms() - loop->started_at;
    monitor_silence(loop->monitor);
    forward_job_exited(&loop->forwarder);
}

/* Init's exit takes the box's mounts down, which is slow. The verdict and the record need not wait for it. */
static void note_all_gone(struct loop *loop, int largest_kib)
{
    loop->ending->largest_process = (uint64_t)largest_kib * KIB;
    loop->box->exiting_init = loop->box->init;
}

static void lose_init(struct loop *loop)
{
    end_job(loop, END_INIT_LOST, ORDER_KILL);
    box_kill(loop->box, &loop->ending->unkillable);
}

static void read_from_init(struct loop *loop)
{
    struct box *box = loop->box;
    struct message event;
    const enum receipt receipt = message_receive(box->channel, &event);
    if (receipt == MESSAGE_NONE)
        return;
    if (receipt == MESSAGE_PEER_GONE)
        lose_init(loop);
    else if (event.kind == EVENT_SUSPENDED)
        forward_job_suspended(&loop->forwarder, event.value);
    else if (event.kind == EVENT_EXITED)
        note_exit(loop, event.value);
    else if (event.kind == EVENT_GAVE_UP)
        job_processes(box->init, &loop->ending->unkillable);
    else
        note_all_gone(loop, event.value);
    loop->done = receipt == MESSAGE_PEER_GONE || event.kind == EVENT_GAVE_UP || event.kind == EVENT_ALL_GONE;
    if (loop->done)
        box->init = 0;
}

static void serve_monitor(struct loop *loop)
{
    const struct monitor_requests requests = monitor_take_requests(loop->monitor);
    if (requests.checkpoint && loop->ending->reason == END_NOT_BY_TRAINBOX)
        ask_for_checkpoint(loop, false);
    if (requests.end != END_NOT_BY_TRAINBOX)
        end_job(loop, requests.end,
                requests.end == END_MEMORY || requests.end == END_PIDS ? ORDER_KILL : ORDER_END);
}

/* It takes a child, because the job's environment is made by changing one's own. */
static void answer_entry(const struct box *box, int client)
{
    if (fork() != 0)
        return;
    struct text answer = {0};
    if (entry_encode(box, &answer) && close_other_descriptors(&client, 1))
        control_answer(client, &answer);
    _exit(0);
}

static void serve_control(struct loop *loop)
{
    const struct control_order order = control_serve(loop->run->control, loop->box->init);
    cleanup_close int client = order.client;
    if (order.request == REQUEST_REPORT) {
        recorder_answer(loop->run->recorder, loop->monitor, client);
    } else if (order.request == REQUEST_ENTRY && !loop->job_exited) {
        answer_entry(loop->box, client);
    } else if (order.request == REQUEST_TOP) {
        monitor_add_viewer(loop->monitor, &client, order.argument > 0);
    } else if (order.request == REQUEST_STOP) {
        if (order.argument >= 0)
            message_send(loop->box->channel, ORDER_STOP_TIMEOUT, order.argument, 0);
        loop->ending->stop_requested = true;
        end_job(loop, END_STOP_COMMAND, ORDER_END);
    }
}

/* The job's exec closes the handshake. If it fails, a message comes first, which is left for
 * box_exec_failed(). */
static void note_start(struct loop *loop)
{
    char byte = 0;
    loop->awaits_exec = false;
    if (recv(loop->box->handshake, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
        return;
    recorder_look(loop->run->recorder, loop->monitor);
    output_job_started(loop->run->output, loop->run->recorder->report->name);
}

static bool is_due(int64_t *at)
{
    const bool due = now_ms() >= *at;
    if (due)
        *at = NEVER;
    return due;
}

static void keep_time(struct loop *loop)
{
    /* Starting a thread can fail under a pid limit and succeed later, so try again. */
    if (is_due(&loop->monitor_at) && !monitor_start(loop->monitor))
        loop->monitor_at = now_ms() + SECOND_MS;
    if (is_due(&loop->checkpoint_at) && loop->ending->reason == END_NOT_BY_TRAINBOX)
        ask_for_checkpoint(loop, true);
    if (is_due(&loop->timeout_at))
        end_job(loop, END_TIMEOUT, ORDER_END);
    if (!loop->done)
        recorder_look(loop->run->recorder, loop->monitor);
}

static void await_event(struct loop *loop)
{
    struct control *control = loop->run->control;
    enum { SIGNALS, INIT, REQUESTS, MONITOR, EXEC };
    struct pollfd events[] = {
        [SIGNALS] = {loop->run->signals, POLLIN, 0},
        [INIT] = {loop->box->channel, POLLIN, 0},
        [REQUESTS] = {control_fd(control), POLLIN, 0},
        [MONITOR] = {monitor_fd(loop->monitor), POLLIN, 0},
        [EXEC] = {loop->awaits_exec ? loop->box->handshake : -1, POLLIN, 0},
    };
    const int64_t deadline =
        MIN(MIN(loop->monitor_at, loop->run->recorder->look_at), MIN(loop->checkpoint_at, loop->timeout_at));
    poll(events, COUNT_OF(events), ms_until(deadline));
    if (events[EXEC].revents)
        note_start(loop);
    if (events[SIGNALS].revents)
        read_signals(loop);
    if (events[REQUESTS].revents)
        serve_control(loop);
    if (events[MONITOR].revents)
        serve_monitor(loop);
    if (events[INIT].revents)
        read_from_init(loop);
    keep_time(loop);
}

/* When to send the checkpoint signal ahead of --timeout. The job gets --stop-timeout to save, or a minute if
 * that is longer, but at most a quarter of its time. An attempt that starts after that moment gets no
 * signal. */
static int64_t checkpoint_time(const struct run *run, int64_t now)
{
    const struct settings *settings = run->settings;
    if (!settings->checkpoint_signal || run->timeout_at == NEVER)
        return NEVER;
    const int64_t at =
        run->timeout_at - MIN(MAX(settings->stop_timeout_ms, MINUTE_MS), settings->timeout_ms / 4);
    return at > now ? at : NEVER;
}

bool event_loop_run(const struct run *run, struct box *box, struct monitor *monitor, struct ending *ending,
                    struct error *err)
{
    const struct settings *settings = run->settings;
    const int64_t now = now_ms();
    *ending = (struct ending){.wait_status = SIGKILL};
    struct loop loop = {
        .run = run,
        .box = box,
        .monitor = monitor,
        .ending = ending,
        .forwarder = {.settings = settings,
                      .channel = box->channel,
                      .started_at = now,
                      .terminal = terminal_open(box->job)},
        .started_at = now,
        .timeout_at = run->timeout_at,
        .checkpoint_at = checkpoint_time(run, now),
        .monitor_at = now + monitor_delay_ms(settings),
        .awaits_exec = output_awaits_start(run->output),
    };
    recorder_start(run->recorder, settings->detach ? 0 : monitor_delay_ms(settings));
    const bool released = monitor_enforce(monitor, err) && box_release(box, err);
    while (released && !loop.done)
        await_event(&loop);
    ending->all_gone_ms = now_ms() - loop.started_at;
    if (!loop.job_exited)
        ending->duration_ms = ending->all_gone_ms;
    terminal_close(&loop.forwarder.terminal);
    ending->broker_errnum = broker_failure(box->broker);
    ending->exec_failed = box_exec_failed(box, &ending->exec_error);
    return released;
}

/* With no job to pass them to, all other signals are dropped. */
static int read_stop_signal(const struct run *run)
{
    for (struct signalfd_siginfo info; read(run->signals, &info, sizeof info) == sizeof info;) {
        const int signal = (int)info.ssi_signo;
        if (signal_asks_for_stop(run->settings, signal))
            return signal;
        if (signal == SIGTSTP)
            signal_take_default(getpid(), signal);
        while (signal == SIGCHLD && waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
    return 0;
}

static bool is_asked_to_stop(const struct run *run)
{
    const struct control_order order = control_serve(run->control, 0);
    cleanup_close int client = order.client;
    if (order.request == REQUEST_REPORT)
        recorder_answer(run->recorder, NULL, client);
    return order.request == REQUEST_STOP;
}

static bool pause_until(const struct run *run, int64_t until, int *signal)
{
    struct pollfd events[] = {{run->signals, POLLIN, 0}, {control_fd(run->control), POLLIN, 0}};
    do {
        poll(events, COUNT_OF(events), ms_until(MIN(until, run->recorder->look_at)));
        if ((*signal = read_stop_signal(run)) || (events[1].revents && is_asked_to_stop(run)))
            return false;
        recorder_look(run->recorder, NULL);
    } while (now_ms() < until);
    return true;
}

static bool has_other_threads(void)
{
    struct process self;
    return process_read(getpid(), &self) && self.threads > 1;
}

/* The next box is forked with a raw clone(), which is unsafe while another thread may hold a lock of the C
 * library. So wait a little longer for a thread that still answers `trainbox dump`. One that outlasts the
 * wait is stuck in the kernel, and holds no such lock. */
bool back_off(const struct run *run, int64_t wait_ms, int *signal)
{
    const int64_t until = now_ms() + wait_ms;
    bool goes_on = pause_until(run, until, signal);
    while (goes_on && has_other_threads() && now_ms() < until + 3 * SECOND_MS)
        goes_on = pause_until(run, now_ms() + 20, signal);
    return goes_on;
}
