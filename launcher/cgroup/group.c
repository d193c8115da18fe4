#include "cgroup/group.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <time.h>

/* Matches the names from choose_name(), but not a group that a person named "trainbox-jobs". */
#define NAME_PATTERN GROUP_PREFIX "[0-9]*-????????????"

enum { MOST_ATTEMPTS = 100, DEEPEST_NESTING = 32 };

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void remove_children(int parent, const char *pattern, int depth);

/* The kernel refuses to remove a group that holds a process or another group. */
static void remove_tree(int parent, const char *name, int dir, int depth)
{
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != EBUSY || depth == DEEPEST_NESTING)
        return;
    remove_children(dir, "*", depth + 1);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_children(int parent, const char *pattern, int depth)
{
    cleanup_dir DIR *entries = open_listing(parent, ".");
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0)
            continue;
        cleanup_close int dir = open_folder(parent, entry->d_name);
        if (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0)
            remove_tree(parent, entry->d_name, dir, depth);
    }
}

void sweep_dead_groups(const struct place *place)
{
    cleanup_close int parent = place_open(place);
    if (parent >= 0)
        remove_children(parent, NAME_PATTERN, 0);
}

/* Opens and locks the new group. Until it is locked it looks like a dead run's, and another run may remove
 * it. The caller then tries again. */
static bool claim(struct group *group)
{
    cleanup_close int dir = open_folder(group->parent, group->name);
    if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) != 0 || faccessat(dir, "cgroup.procs", F_OK, 0) != 0)
        return false;
    /* Whatever the umask, a job run as another user may read its limits. */
    fchmod(dir, 0755);
    group->dir = take_descriptor(&dir);
    return true;
}

/* The pid helps people find the run. The time keeps the name unique across PID namespaces and reused pids. */
static void choose_name(struct group *group)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(group->name, sizeof group->name, GROUP_PREFIX "%d-%04" PRIx16 "%08" PRIx32, getpid(),
             (uint16_t)now.tv_sec, (uint32_t)now.tv_nsec);
}

bool group_make(struct group *group, make_folder_function *make_folder, struct error *err)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        choose_name(group);
        if (!make_folder(group, err))
            return false;
        if (claim(group)) {
            const bool v1 = group->parent_place.version == CGROUP_V1;
            /* Writing to cgroup.procs waits for an RCU grace period, about 11 ms. On v1, a thread that moves
             * only itself through `tasks` avoids that wait. */
            group->join_fd = openat(group->dir, v1 ? "tasks" : "cgroup.procs", O_WRONLY | O_CLOEXEC);
            return group->join_fd >= 0 || fail_errno(err, "cannot open the job's cgroup");
        }
        fail_errno(err, "cannot lock a new cgroup in %s", group->parent_place.folder);
        unlinkat(group->parent, group->name, AT_REMOVEDIR);
    }
    return false;
}

void group_remove(struct group *group)
{
    if (group->dir < 0)
        return;
    close_descriptor(&group->join_fd);
    remove_tree(group->parent, group->name, group->dir, 0);
    /* Unlock explicitly, since a child that we forked may share the open file and would keep the lock. */
    flock(group->dir, LOCK_UN);
    close_descriptor(&group->dir);
}

bool set_text(int dir, const char *file, const char *value, struct error *err)
{
    return write_control(dir, file, value) ||
           fail_errno(err, "cannot set the cgroup's %s to %.80s", file, value);
}

bool set_number(int dir, const char *file, uint64_t value, struct error *err)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    return set_text(dir, file, digits, err);
}

bool accept_unaccounted_swap(const struct limit_request *request, struct error *err)
{
    struct sysinfo host;
    if (request->swap == 0 && sysinfo(&host) == 0 && host.totalswap == 0)
        return true;
    return fail(err, "this kernel does not account swap to cgroups; boot it with swapaccount=1");
}
