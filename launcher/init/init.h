/* The box's init: PID 1 or a subreaper. It reaps, carries out the supervisor's orders, and tears down. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

/* What the supervisor and init tell each other while the job runs, over a SOCK_SEQPACKET pair. When the
 * socket closes, each assumes that the other has died, and ends the job. */

enum message_kind {
    /* To init. `value` is a signal. */
    ORDER_SIGNAL_MAIN,
    ORDER_SIGNAL_GROUP,
    ORDER_SIGNAL_STOP, /* a stop from outside: also for the commands that shells run, with no deadline */
    /* To init. `value` is in milliseconds. */
    ORDER_STOP_TIMEOUT, /* replaces the stop timeout, and counts it from now */
    /* To init, with no value. */
    ORDER_END,    /* the stop signal now, SIGKILL after the stop timeout */
    ORDER_KILL,   /* SIGKILL now */
    ORDER_ORPHAN, /* no shell can bring the job to the foreground any more */

    /* To the supervisor. */
    EVENT_SUSPENDED, /* `value` is the signal that stopped the main process */
    EVENT_EXITED,    /* `value` is its wait status */
    EVENT_ALL_GONE,  /* `value` is the highest resident size that any process reached, in KiB */
    EVENT_GAVE_UP,   /* something outlasts SIGKILL; init stays, as its parent, until the socket closes */
};

struct message {
    enum message_kind kind;
    int value;
};

enum receipt { MESSAGE_RECEIVED, MESSAGE_NONE, MESSAGE_PEER_GONE };

/* `flags` is 0 or MSG_DONTWAIT. */
void message_send(int channel, enum message_kind kind, int value, int flags);
void message_send_suspended(int channel, int signal);
enum receipt message_receive(int channel, struct message *message);
void await_supervisor_gone(int channel);

struct init_config {
    pid_t job;    /* the main process, and the leader of the job's process group */
    pid_t parent; /* trainbox-parent (see parent.h), or 0 if the job is init's own child */
    int channel;  /* to the supervisor: see `struct message` */
    int signals;  /* a signalfd */
    bool owns_namespace;
    int stop_signal;
    int64_t stop_timeout_ms;
};

__attribute__((noreturn)) void init_run(const struct init_config *config);
