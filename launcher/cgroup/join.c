/* Joining the cgroups of a job that is already running. */
#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "cgroup/group.h"
#include "proc/process.h"

static size_t count_own_groups(const char *membership)
{
    size_t count = 0;
    for (; (membership = strstr(membership, "/" GROUP_PREFIX)); membership++)
        count++;
    return count;
}

bool limits_join(pid_t job)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};
    CLEANUP(text_free) struct text wanted = {0}, before = {0}, after = {0};
    struct error ignored;
    if (!read_file(AT_FDCWD, proc_path(job, "cgroup").text, MIB, &wanted))
        return errno == ENOENT; /* a kernel without cgroups */
    if (!membership_read(&before) || !mounts_read(&mounts, &ignored))
        return false;
    for (size_t i = 0; i < mounts.count; i++) {
        struct place theirs, ours;
        if (visible_cgroup_mount(&mounts, i) == CGROUP_NONE ||
            !place_in_mount(&mounts.items[i], wanted.data, &theirs) ||
            (place_in_mount(&mounts.items[i], before.data, &ours) && equal(ours.folder, theirs.folder)))
            continue;
        cleanup_close int group = place_open(&theirs);
        write_control(group, "cgroup.procs", "0");
    }
    return membership_read(&after) && count_own_groups(after.data) >= count_own_groups(wanted.data);
}
