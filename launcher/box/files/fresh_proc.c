#include "box/files/fresh_proc.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "box/files/mount_tree.h"
#include "proc/mounts.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mount.h>

/* Mounts `point` of the old /proc, with the mounts beneath it, on the same name in the fresh one. It goes
 * through a descriptor, because mount() would start an automount, such as systemd's binfmt_misc. */
static bool carry_over(int old_proc, const char *point, struct error *err)
{
    cleanup_close int source = openat(old_proc, point + strlen("/proc/"), O_PATH | O_CLOEXEC);
    cleanup_free char *path = xasprintf("/proc/self/fd/%d", source);
    /* ENOENT: another mount hides this one, or its place is gone. */
    return (source >= 0 && mount(path, point, NULL, MS_BIND | MS_REC, NULL) == 0) || errno == ENOENT ||
           fail_errno(err, "cannot mount %s again on a fresh /proc", point);
}

static bool carry_all_over(int old_proc, const struct mounts *old, struct error *err)
{
    /* What comes before the last mount at /proc is covered by it. */
    size_t first = old->count;
    while (first > 0 && !equal(old->items[first - 1].point, "/proc"))
        first--;
    const char *carried = NULL;
    if (first > 0 && has_option(old->items[first - 1].options, "ro") &&
        !carry_over(old_proc, carried = "/proc/sys", err))
        return false;
    for (size_t i = first; i < old->count; i++) {
        const char *point = old->items[i].point;
        /* A number names a process of the old namespace. */
        if (!starts_with(point, "/proc/") || isdigit((unsigned char)point[strlen("/proc/")]) ||
            (carried && path_within(point, carried)))
            continue;
        if (!carry_over(old_proc, carried = point, err))
            return false;
    }
    return true;
}

/* A mount with a file open for writing cannot be made read-only, so for --read-only open it in a copy. */
static int open_last_pid(bool read_only_follows)
{
    cleanup_close int proc =
        read_only_follows ? mount_tree_copy(AT_FDCWD, "/proc", 0) : open("/proc", O_PATH | O_CLOEXEC);
    return openat(proc, "sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
}

bool fresh_proc_mount(bool read_only_follows, int *last_pid, struct error *err)
{
    CLEANUP(mounts_free) struct mounts old = {0};
    cleanup_close int old_proc = open("/proc", O_PATH | O_CLOEXEC);
    if (old_proc < 0)
        return fail_errno(err, "cannot open /proc");
    if (!mounts_read(&old, err))
        return false;
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return fail_errno(err, "cannot mount a fresh /proc");
    *last_pid = open_last_pid(read_only_follows);
    return carry_all_over(old_proc, &old, err);
}
