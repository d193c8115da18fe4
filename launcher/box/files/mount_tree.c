#include "box/files/mount_tree.h"

#include "base/cleanup.h"
#include "base/paths.h"
#include "proc/mounts.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

/* glibc defines these constants only from 2.36, and before that <linux/mount.h> clashes with
 * <sys/mount.h>. */
#ifndef SYS_mount_setattr
#define SYS_mount_setattr 442
#endif
enum { COPY_CLONE = 1, WHOLE_TREE = 0x8000, FROM_DESCRIPTOR = 4, SET_READ_ONLY = 1, SET_NO_DEVICES = 4 };
enum { HAS_NOSYMFOLLOW = 0x2000, KEEP_NOSYMFOLLOW = 0x100 };

struct attributes {
    uint64_t set, clear, propagation, user_namespace;
};

int mount_tree_copy(int dir, const char *path, unsigned flags)
{
    return (int)syscall(SYS_open_tree, dir, path, flags | COPY_CLONE | WHOLE_TREE | O_CLOEXEC);
}

bool mount_tree_attach(int tree, int dir, const char *path)
{
    return syscall(SYS_move_mount, tree, "", dir, path, FROM_DESCRIPTOR) == 0;
}

bool mount_tree_explain(struct error *err)
{
    const char *cause =
        err->errnum == ENOSYS ? "this kernel cannot copy mounts (open_tree), like gVisor and Linux before 5.2"
        : err->errnum == EPERM
            ? "a seccomp profile or security module probably forbids copying mounts (open_tree)"
        : err->errnum == EINVAL
            ? "that mount cannot be copied, probably because it is another mount namespace's"
            : NULL;
    return cause &&
           fail_advising(err, "%s, so leave the flag out, or give it to the container instead", cause);
}

/* Making a mount shared clears its "unbindable" mark; then we make it a slave again. The mounts were slaves
 * of the host's to begin with, so nothing reaches the host in between. */
bool mount_tree_allow_copies(struct error *err)
{
    return (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) == 0 &&
            mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0) ||
           fail_errno(err, "cannot prepare the mounts for --volume, --tmpfs or --read-only");
}

/* A remount clears each flag that it does not repeat, and a user namespace refuses to clear the host's. */
bool mount_add_flags(const char *path, unsigned long flags)
{
    cleanup_close int fd = open(path, O_PATH | O_CLOEXEC); /* unlike statvfs(), this starts no automount */
    struct statvfs now;
    if (fd < 0 || fstatvfs(fd, &now) != 0)
        return false;
    flags |= now.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC); /* the same bits as MS_* */
    flags |= now.f_flag & HAS_NOSYMFOLLOW ? KEEP_NOSYMFOLLOW : 0;
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL) == 0;
}

/* mountinfo also lists mounts that are covered by others, or that lie behind a folder that we may not enter.
 * The job cannot reach those either, so they can be skipped. */
static bool means_out_of_reach(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == EINVAL || errnum == EACCES;
}

static bool remount_each(const char *path, unsigned long flags, struct error *err)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};
    if (!mount_add_flags(path, flags))
        return fail_errno(err, "cannot make %s read-only", path);
    if (!mounts_read(&mounts, err))
        return false;
    for (size_t i = 0; i < mounts.count; i++) {
        const char *point = mounts.items[i].point;
        if (path_within(point, path) && !mount_add_flags(point, flags) && !means_out_of_reach(errno))
            return fail_errno(err, "cannot make %s read-only", point);
    }
    return true;
}

bool mount_tree_make_read_only(const char *path, bool no_devices, struct error *err)
{
    const struct attributes attributes = {.set = SET_READ_ONLY | (no_devices ? SET_NO_DEVICES : 0),
                                          .propagation = MS_PRIVATE};
    if (syscall(SYS_mount_setattr, AT_FDCWD, path, WHOLE_TREE, &attributes, sizeof attributes) == 0)
        return true;
    /* mount_setattr() needs Linux 5.12, and a container's seccomp filter may refuse it. Remount one by
     * one. */
    if (mount(NULL, path, NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return fail_errno(err, "cannot make %s read-only", path);
    return remount_each(path, MS_RDONLY | (no_devices ? MS_NODEV : 0), err);
}
