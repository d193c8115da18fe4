/* Where this process's own cgroups are in the file system. */
#pragma once

#include "proc/mounts.h"

#include <linux/limits.h>

enum controller { CONTROLLER_MEMORY, CONTROLLER_PIDS, CONTROLLER_CPU, CONTROLLER_CPUSET, CONTROLLER_COUNT };
enum cgroup_version { CGROUP_NONE, CGROUP_V1, CGROUP_V2 };

/* On v2, a group that holds processes cannot give controllers to its children, so trainbox moves itself into
 * a child of this name (see v2.c). That child has no limits, so a process in it counts as being in its
 * parent. */
#define LEAF_NAME "trainbox.supervisor"

struct place {
    enum cgroup_version version;
    bool in_leaf;
    size_t mount_length; /* `folder` starts with the mount point, which is this long */
    char folder[PATH_MAX];
};

const char *controller_name(enum controller controller);

/* Looked up once, and again after forget_own_places(). */
const struct place *own_place(enum controller controller);
void forget_own_places(void);

/* In these, `membership` is the text of /proc/self/cgroup. */
bool membership_read(struct text *membership);
/* The controller's v1 hierarchy if it is mounted, or else v2. */
void place_find(const struct mounts *mounts, const char *membership, enum controller controller,
                struct place *place);
/* False if that mount does not show the process's group. */
bool place_in_mount(const struct mount_entry *mount, const char *membership, struct place *place);
/* Moves to the parent group. False at the top of the mount. */
bool place_ascend(struct place *place);
/* "/user.slice/session-1.scope", or "" at the top of the mount. */
const char *place_group(const struct place *place);
int place_open(const struct place *place);

/* CGROUP_NONE also for a cgroup mount that a later one covers. */
enum cgroup_version visible_cgroup_mount(const struct mounts *mounts, size_t index);
