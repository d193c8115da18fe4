/* How a box starts, over a SOCK_SEQPACKET pair whose inner end init and the job share.
 *
 *   supervisor ─ go ─► init     only with a user namespace, once its ids are mapped
 *   init, job ─ ready or failed ─► supervisor
 *   supervisor ─ go ─► job
 *   job ─ failed ─► supervisor  only if exec fails */
#pragma once

#include "base/error.h"
#include "plan/host.h"

enum progress { INIT_READY, JOB_READY, FAILED };

struct handshake {
    enum progress progress;
    enum ability refused; /* for FAILED */
    struct error error;
};

bool handshake_open(int *outer, int *inner, struct error *err);

/* `fd` travels with the message, unless it is -1. */
bool handshake_send(int channel, const struct handshake *message, int fd);
/* Never blocks. `sender` is the pid as the receiver sees it. Sets `*fd` only if one came. */
bool handshake_receive(int channel, struct handshake *message, pid_t *sender, int *fd);

bool handshake_send_go(int channel, struct error *err);
/* False if the supervisor closed the channel instead. */
bool handshake_await_go(int channel);
