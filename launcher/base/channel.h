/* Fixed-size messages between trainbox's own processes, over a SOCK_SEQPACKET pair. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <sys/types.h>

bool channel_open(int *ours, int *theirs, struct error *err);
/* From now on the kernel tells this end who sent each message, as a pid of the receiver's namespace. */
bool channel_identify_senders(int channel, struct error *err);

/* `fd` travels with the message, unless it is -1. */
bool channel_send(int channel, const void *message, size_t size, int fd);

/* What the kernel delivered along with a message. */
struct ancillary {
    int fd;       /* or -1 */
    pid_t sender; /* or 0 */
};

/* `flags` is 0 or MSG_DONTWAIT. `ancillary` may be NULL. Once the peer has closed its end, errno is EPIPE. */
bool channel_receive(int channel, void *message, size_t size, int flags, struct ancillary *ancillary);

/* Send and wait for a one-byte message that only means "go on". */
bool channel_send_go(int channel);
bool channel_await_go(int channel);
