/* The box's init: PID 1 or a subreaper. It reaps, carries out the supervisor's orders, and tears down. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

/* What the supervisor and init tell each other while the job runs, over a SOCK_SEQPACKET pair. Each takes the
 * end of that socket for the other's death. */

enum note_kind {
    /* To init. `value` is a signal. */
    ORDER_SIGNAL_MAIN,
    ORDER_SIGNAL_GROUP,
    ORDER_SIGNAL_STOP,       /* a stop from outside: it goes through shells, and starts no deadline */
    ORDER_SIGNAL_CHECKPOINT, /* goes through shells, and spares those that it would kill */
    /* To init, with no value. */
    ORDER_END,    /* the stop signal now, SIGKILL after the stop timeout */
    ORDER_KILL,   /* SIGKILL now */
    ORDER_ORPHAN, /* no shell can bring the job to the foreground any more */

    /* To the supervisor. */
    NEWS_SUSPENDED, /* `value` is the signal that stopped the main process */
    NEWS_EXITED,    /* `value` is its wait status */
    NEWS_ALL_GONE,
    NEWS_GAVE_UP, /* something outlasts SIGKILL; init stays, as its parent, until the socket closes */
};

struct note {
    enum note_kind kind;
    int value;
};

enum receipt { NOTE_RECEIVED, NOTE_NONE, NOTE_PEER_GONE };

/* `flags` is 0 or MSG_DONTWAIT. */
void note_send(int channel, enum note_kind kind, int value, int flags);
enum receipt note_receive(int channel, struct note *note);

struct init_config {
    pid_t job;   /* its child, and the leader of the job's process group */
    int channel; /* to the supervisor: see `struct note` */
    int signals; /* a signalfd */
    bool owns_namespace;
    int stop_signal;
    int64_t stop_timeout_ms;
};

__attribute__((noreturn)) void init_run(const struct init_config *config);
