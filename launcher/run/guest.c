#include "run/guest.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "box/inside.h"
#include "init/init.h"
#include "run/forward.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { LOOK_MS = 100, STOP_TIMEOUT_MS = 2000 };

struct guest {
    const struct entry *entry;
    char *const *command;
    struct caller_signals caller_signals;
    int channel, handshake; /* each process holds its own ends */
};

/* What comes back over the handshake: first the command's pid, and later an error if its exec fails. */
struct news {
    pid_t pid; /* 0 for an error */
    struct error error;
};

__attribute__((noreturn)) static void give_up(const struct guest *guest, const struct error *err)
{
    channel_send(guest->handshake, &(struct news){.error = *err}, sizeof(struct news), -1);
    _exit(err->status);
}

/* The job's variables, but with the caller's kind of terminal. */
static void take_environment(const struct strings *variables)
{
    cleanup_free char *terminal = getenv("TERM") ? xstrdup(getenv("TERM")) : NULL;
    environ = variables->items;
    if (terminal)
        setenv("TERM", terminal, 1);
}

__attribute__((noreturn)) static void become_command(const struct guest *guest)
{
    struct error err;
    if (!channel_await_go(guest->handshake)) {
        fail_errno(&err, "cannot start the command");
        give_up(guest, &err);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    take_environment(&guest->entry->environment);
    restore_terminal_stops();
    signals_restore(&guest->caller_signals);
    execvp(guest->command[0], guest->command);
    explain_exec_failure(guest->command[0], &err);
    give_up(guest, &err);
}

__attribute__((noreturn)) static void become_go_between(const struct guest *guest)
{
    struct error err;
    if (!entry_join(guest->entry, guest->handshake, &err))
        give_up(guest, &err);
    /* Until its exec, the command's memory holds the caller's environment. */
    prctl(PR_SET_DUMPABLE, 0);
    const pid_t command = fork();
    if (command == 0)
        become_command(guest);
    if (command > 0)
        _exit(0);
    fail_errno(&err, "cannot start a process in the box");
    give_up(guest, &err);
}

__attribute__((noreturn)) static void become_init(const struct guest *guest)
{
    struct error err;
    struct processes children = {0};
    struct init_config config = {.channel = guest->channel,
                                 .signals = signals_open(&err),
                                 .stop_signal = SIGTERM,
                                 .stop_timeout_ms = STOP_TIMEOUT_MS};
    if (config.signals < 0)
        give_up(guest, &err);
    const pid_t go_between = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && setpgid(0, 0) == 0 ? fork() : -1;
    if (go_between == 0)
        become_go_between(guest);
    if (go_between > 0 && waitpid(go_between, NULL, 0) == go_between)
        process_children(getpid(), &children);
    config.job = children.count == 1 ? children.items[0].pid : 0;
    if (config.job == 0 || setpgid(config.job, config.job) != 0 ||
        !channel_send(guest->handshake, &(struct news){.pid = config.job}, sizeof(struct news), -1)) {
        fail_errno(&err, "cannot start the command");
        give_up(guest, &err);
    }
    close(guest->handshake);
    init_run(&config);
}

static bool start_init(struct guest *guest, struct error *err)
{
    cleanup_close int channel = -1;
    cleanup_close int handshake = -1;
    if (!channel_open(&guest->channel, &channel, err) || !channel_open(&guest->handshake, &handshake, err))
        return false;
    const pid_t init = fork();
    if (init == 0) {
        close(guest->channel);
        close(guest->handshake);
        become_init(&(struct guest){guest->entry, guest->command, guest->caller_signals, channel, handshake});
    }
    return init > 0 || fail_errno(err, "cannot start a process");
}

/* Returns the command's wait status, once all that it started is gone. */
static int await_end(const struct guest *guest, int signals, struct forwarder *forwarder)
{
    struct ending ending = {.wait_status = SIGKILL};
    for (;;) {
        struct pollfd events[] = {{signals, POLLIN, 0}, {guest->channel, POLLIN, 0}};
        struct signalfd_siginfo signal;
        struct message event;
        poll(events, COUNT_OF(events), LOOK_MS);
        if (!process_is_alive(&guest->entry->init))
            message_send(guest->channel, ORDER_KILL, 0, MSG_DONTWAIT);
        if (read(signals, &signal, sizeof signal) == sizeof signal && signal.ssi_signo != SIGCHLD)
            forward_signal(forwarder, &signal, &ending);
        const enum receipt receipt = message_receive(guest->channel, &event);
        if (receipt == MESSAGE_NONE)
            continue;
        if (receipt == MESSAGE_PEER_GONE || event.kind == EVENT_GAVE_UP)
            return ending.wait_status;
        if (event.kind == EVENT_SUSPENDED) {
            forward_job_suspended(forwarder, event.value);
        } else if (event.kind == EVENT_EXITED) {
            ending.wait_status = event.value;
            forward_job_exited(forwarder);
        }
    }
}

static void close_ends(struct guest *guest)
{
    close_descriptor(&guest->channel);
    close_descriptor(&guest->handshake);
}

bool guest_run(const struct entry *entry, char *const *command, struct run_result *result, struct error *err)
{
    CLEANUP(close_ends) struct guest guest = {entry, command, .channel = -1, .handshake = -1};
    cleanup_close int signals = signals_block_all(&guest.caller_signals, err) ? signals_open(err) : -1;
    struct news news = {0};
    if (signals < 0 || !start_init(&guest, err))
        return false;
    if (!channel_receive(guest.handshake, &news, sizeof news, 0, NULL))
        return fail(err, "lost touch with the command before it began");
    *err = news.error;
    if (news.pid == 0)
        return false;

    struct forwarder forwarder = {.settings = &(struct settings){.stop_signal = SIGTERM},
                                  .channel = guest.channel,
                                  .terminal = terminal_open(news.pid)};
    /* As a member of a process group of the box, it would keep the box from ending while we are suspended. */
    eavesdropper_stop(forwarder.terminal.eavesdropper);
    forwarder.terminal.eavesdropper = 0;
    const bool released = channel_send_go(guest.handshake) || fail_errno(err, "cannot start the command");
    const int status = released ? await_end(&guest, signals, &forwarder) : 0;
    terminal_close(&forwarder.terminal);
    if (!released)
        return false;
    if (channel_receive(guest.handshake, &news, sizeof news, MSG_DONTWAIT, NULL)) {
        *err = news.error;
        return false;
    }
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool ended_with_box = signal == SIGKILL && !process_is_alive(&entry->job);
    if (ended_with_box)
        log_warning("the box has ended, and the command with it");
    *result = (struct run_result){signal ? STATUS_SIGNAL_BASE + signal : WEXITSTATUS(status),
                                  ended_with_box ? 0 : signal};
    return true;
}
