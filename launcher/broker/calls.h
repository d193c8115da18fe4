/* What the broker does about each notified call. */
#pragma once

#include "broker/notify.h"
#include "broker/segments.h"

/* statfs() on a brokered /dev/shm gives this as both halves of f_fsid, which is how a nested run finds out.
 */
enum { BROKER_FSID = 0x74626f78 };

/* Answers the call. `size` is what statfs() reports. */
void calls_serve(struct segments *segments, uint64_t size, const struct caller *caller);
