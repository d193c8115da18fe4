/* The symlinks that stand for segments in /dev/shm.
 *
 * Each points at /proc/PID/fd/DIR_FD/FD. PID is the broker, DIR_FD is the broker's descriptor for its own
 * /proc/PID/fd, and FD is the segment's memfd.
 *
 * Two containers can share a /dev/shm while their brokers have the same pid. So each broker picks a DIR_FD
 * that makes the pair (PID, DIR_FD) unique. While it lives, it holds a lock on the byte of /dev/shm that
 * stands for this pair. A link then never leads to another container's segment, and anyone can tell whether
 * its broker is still alive. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define SHM_FOLDER "/dev/shm"

struct link_owner {
    pid_t pid;
    int dir_fd;
};

struct link_target {
    char text[48];
};

struct link_target link_target(struct link_owner owner, int fd);
bool link_parse(const char *target, struct link_owner *owner);

/* Below, `folder` is /dev/shm, open for reading. */

/* Picks this process's `owner` and takes its lock, which lasts until `folder` is closed. */
bool links_claim(int folder, struct link_owner *owner, struct error *err);
/* Whether someone holds the owner's lock. A lock that was taken through this same `folder` is not seen. */
bool link_owner_is_alive(int folder, struct link_owner owner);
/* Removes each link for which link_owner_is_alive() is false, down to `depth` levels of subfolders. */
void links_sweep(int folder, int depth);
