/* The /proc of a new PID namespace. */
#pragma once

#include "base/error.h"

/* Mounts it over the old one. What was mounted on the old one is mounted on it again: a container's masks,
 * lxcfs, a read-only /proc/sys.
 *
 * `*last_pid` becomes a descriptor for writing ns_last_pid, which works even if /proc/sys is read-only by
 * then. It is -1 on a kernel that has no such file. `read_only_follows` says that --read-only will be
 * applied. */
bool fresh_proc_mount(bool read_only_follows, int *last_pid, struct error *err);
