/* What the broker does about each notified call. */
#pragma once

#include <stdatomic.h>

#include "broker/notify.h"
#include "broker/segments.h"

/* statfs() on a brokered /dev/shm gives this as both halves of f_fsid, which is how a nested run finds out.
 */
enum { BROKER_FSID = 0x74626f78 };

/* Answers the call, or leaves it to the kernel. `size` is what statfs() reports. If a failure of the broker's
 * own makes it leave a call to the kernel, the errno is stored in `failure`. */
void calls_serve(struct segments *segments, uint64_t size, const struct caller *caller, atomic_int *failure);
