/* The symlinks that stand for segments in /dev/shm.
 *
 * Each points at /proc/PID/fd/DIR_FD/FD. PID is the broker, DIR_FD is its descriptor for its own
 * /proc/PID/fd, and FD is the segment's memfd. Containers can share a /dev/shm and give their brokers the
 * same pid, so each broker picks a DIR_FD that makes the pair unique, and holds a lock on that byte of the
 * folder for as long as it lives. Thus a link leads to no other container's segment, and anyone can tell a
 * stale link from a live one. */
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

/* Makes this process an owner until that descriptor is closed. */
bool links_claim(int folder, struct link_owner *owner, struct error *err);
/* Leaves out an owner that claimed through this very `folder`. */
bool link_owner_is_alive(int folder, struct link_owner owner);
/* Removes the links of all owners that are not alive in that sense, down to `depth` levels of subfolders. */
void links_sweep(int folder, int depth);
