/* Messages of a fixed size over a SOCK_SEQPACKET socket, each with at most one descriptor. */
#pragma once

#include "base/error.h"

#include <stddef.h>

bool channel_open(int *ours, int *theirs, struct error *err);
/* `fd` may be -1. */
bool channel_send(int channel, const void *message, size_t size, int fd);
/* False at the end, and for a message of another size. `fd` may be NULL; it gets -1 if none came. */
bool channel_receive(int channel, void *message, size_t size, int *fd);
