/* How a box starts, over a channel whose inner end init and the job share.
 *
 *   supervisor ─ nod ─► init     only with a user namespace, once its ids are mapped
 *   init, job ─ ready or failed ─► supervisor
 *   supervisor ─ nod ─► job
 *   job ─ failed ─► supervisor  only if exec fails */
#pragma once

#include "base/channel.h"
#include "plan/host.h"

enum progress { INIT_READY, JOB_READY, FAILED };

struct handshake {
    enum progress progress;
    enum ability refused; /* for FAILED */
    struct error error;
};

static inline bool handshake_send(int channel, const struct handshake *message, int fd)
{
    return channel_send(channel, message, sizeof *message, fd);
}
