/* What the job sees of cgroups. */
#include "base/cleanup.h"
#include "base/log.h"
#include "cgroup/limits.h"
#include "cgroup/place.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

static bool confine_mount(const struct mount_entry *entry, const char *membership, struct error *err)
{
    /* A mount on a folder above it may hide a cgroup mount. */
    struct statfs found;
    if (statfs(entry->point, &found) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
               fail_errno(err, "cannot look at %s", entry->point);
    if (found.f_type != CGROUP_SUPER_MAGIC && found.f_type != CGROUP2_SUPER_MAGIC)
        return true;
    struct place place;
    if (place_in_mount(entry, membership, &place) && *place_group(&place) &&
        mount(place.folder, entry->point, NULL, MS_BIND, NULL) != 0)
        return fail_errno(err, "cannot show the job's cgroup at %s", entry->point);
    /* In a user namespace a remount fails if it would drop nosuid, nodev or noexec, so all three are set. */
    const unsigned long flags = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    return mount(NULL, entry->point, NULL, flags, NULL) == 0 ||
           fail_errno(err, "cannot make %s read-only", entry->point);
}

bool limits_confine(const struct limits *limits, struct error *err)
{
    if (!limits)
        return true;
    CLEANUP(mounts_free) struct mounts mounts = {0};
    CLEANUP(text_free) struct text membership = {0};
    if (!membership_read(&membership))
        return fail_errno(err, "cannot read /proc/self/cgroup");
    if (!mounts_read(&mounts, err))
        return false;
    /* The cgroup namespace makes the job's group "/" in every hierarchy, so all mounts must match that, not
     * only those with a limit. */
    for (size_t i = 0; i < mounts.count; i++)
        if (visible_cgroup_mount(&mounts, i) != CGROUP_NONE &&
            !confine_mount(&mounts.items[i], text_string(&membership), err))
            return false;
    if (unshare(CLONE_NEWCGROUP) != 0)
        log_warning(
            "cannot make a cgroup namespace (%s): the limits hold, but libraries that size themselves "
            "by them may not find them",
            strerror(errno));
    return true;
}
