/* cgroup v1. libcgroup creates the groups. We write the values ourselves, because libcgroup rereads the mount
 * table for each one and takes only short values. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "cgroup/group.h"

#include <libcgroup.h>

#define cleanup_cgroup CLEANUP(cgroup_free)

/* libcgroup's own logger writes to stdout, which is the job's. */
static void drop_message(void *data, int level, const char *format, va_list arguments)
{
    (void)data, (void)level, (void)format, (void)arguments;
}

/* Turns libcgroup's result into errno. */
static bool succeeded(int result)
{
    if (result != 0)
        errno = result == ECGOTHER            ? cgroup_get_last_errno()
                : result == ECGROUPNOTOWNER   ? EPERM
                : result == ECGROUPNOTALLOWED ? EACCES
                                              : EIO;
    return result == 0;
}

static bool start_library(struct error *err)
{
    static bool started;
    if (started)
        return true;
    cgroup_set_logger(drop_message, CGROUP_LOG_ERROR, NULL);
    started = cgroup_init() == 0;
    return started || fail(err, "libcgroup cannot start, probably because it cannot reach one of the cgroup "
                                "mounts in /proc/mounts");
}

/* libcgroup always uses the first mount of a hierarchy. That may show another group than the mount that we
 * found. */
static bool library_uses_mount(const struct place *place, const char *controller)
{
    cleanup_free char *point = NULL;
    return cgroup_get_subsys_mount_point(controller, &point) == 0 && strlen(point) == place->mount_length &&
           starts_with(place->folder, point);
}

static bool make_folder(const struct group *group, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/%s", place_group(&group->parent_place), group->name);
    cleanup_cgroup struct cgroup *cgroup = cgroup_new_cgroup(path);
    /* Controllers that are mounted together share a folder, so any one of them leads to it. */
    const struct cgroup_controller *controller =
        cgroup_add_controller(cgroup, controller_name(first_of(group->controllers)));
    const int keep_owner = 1;
    return succeeded(controller ? cgroup_create_cgroup(cgroup, keep_owner) : ECGFAIL) ||
           fail_errno(err, "cannot make a cgroup in %s", group->parent_place.folder);
}

/* Nothing can join a group of the cpuset hierarchy until it has CPUs and memory nodes. */
static bool inherit(const struct group *group, const char *from, const char *to, struct error *err)
{
    char list[4096];
    if (!read_into(group->parent, from, list, sizeof list))
        return errno == ENOENT || fail_errno(err, "cannot read %s", from);
    list[strcspn(list, "\n")] = '\0';
    return set_text(group->dir, to, list, err);
}

bool v1_create(struct group *group, struct error *err)
{
    const struct place *place = &group->parent_place;
    const char *controller = controller_name(first_of(group->controllers));
    if (faccessat(AT_FDCWD, place->folder, W_OK, 0) != 0) {
        fail_errno(err, "cannot make a cgroup in %s", place->folder);
        return fail_advising(err, err->errnum == EROFS
                                      ? "set the limit on the container or box that this runs in"
                                  : err->errnum == ENOENT ? "another mount probably covers it"
                                                          : "on cgroup v1 only root can, so use sudo");
    }
    if (!start_library(err))
        return false;
    if (!library_uses_mount(place, controller))
        return fail(err, "the first mount of the %s cgroups does not show this process's group", controller);
    group->parent = place_open(place);
    if (group->parent < 0)
        return fail_errno(err, "cannot open %s", place->folder);
    return group_make(group, make_folder, err) &&
           inherit(group, "cpuset.effective_mems", "cpuset.mems", err) &&
           inherit(group, "cpuset.effective_cpus", "cpuset.cpus", err);
}

/* A new group inherits Docker's --oom-kill-disable, with which the job would hang at its own limit. */
static bool allow_oom_kills(const struct group *group, struct error *err)
{
    char lines[256];
    uint64_t disabled = 0;
    read_into(group->dir, "memory.oom_control", lines, sizeof lines);
    find_field(lines, "oom_kill_disable", &disabled);
    return !disabled || set_text(group->dir, "memory.oom_control", "0", err);
}

static bool limit_memory(const struct group *group, uint64_t bytes, struct error *err)
{
    /* Before Linux 5.11 a group could be set not to count its children, which then escape its limit. */
    uint64_t counts_children = 1;
    struct usage parent = {0};
    if (read_number(group->parent, "memory.use_hierarchy", &counts_children) && !counts_children)
        usage_read(CGROUP_V1, group->parent, CONTROLLER_MEMORY, &parent);
    if (parent.memory_limit)
        return fail(err, "a cgroup in %s would escape that group's limit; set memory.use_hierarchy there",
                    group->parent_place.folder);
    return set_number(group->dir, "memory.limit_in_bytes", bytes, err) && allow_oom_kills(group, err);
}

static bool limit_swap(const struct group *group, const struct limit_request *request, struct error *err)
{
    const char *file = "memory.memsw.limit_in_bytes";
    if (request->wanted[LIMIT_MEMORY] && faccessat(group->dir, file, F_OK, 0) == 0) {
        uint64_t both = 0;
        const bool overflows = __builtin_add_overflow(request->memory, request->swap, &both);
        return set_number(group->dir, file, overflows ? UINT64_MAX : both, err);
    }
    if (accept_unaccounted_swap(request, err))
        return set_number(group->dir, "memory.swappiness", 0, err);
    if (!request->wanted[LIMIT_MEMORY])
        fail(err, "cgroup v1 limits swap only together with memory; add --memory");
    return false;
}

/* v1 refuses a quota above an ancestor's, and a container may not see that ancestor. So this searches for the
 * greatest quota that the kernel takes. */
static bool limit_cpus(const struct group *group, double cpus, struct error *err)
{
    uint64_t taken = LEAST_CPU_QUOTA_US - 1;
    uint64_t quota = (uint64_t)(cpus * CPU_PERIOD_US + 0.5);
    for (uint64_t refused = quota + 1; taken + 1 < refused; quota = taken + (refused - taken) / 2) {
        if (set_number(group->dir, "cpu.cfs_quota_us", quota, err))
            taken = quota;
        else if (err->errnum == EINVAL)
            refused = quota;
        else
            return false;
    }
    return taken >= LEAST_CPU_QUOTA_US;
}

bool v1_apply(const struct group *group, enum limit limit, const struct limit_request *request,
              struct error *err)
{
    switch (limit) {
    case LIMIT_MEMORY:
        return limit_memory(group, request->memory, err);
    case LIMIT_SWAP:
        return limit_swap(group, request, err);
    case LIMIT_PIDS:
        return set_number(group->dir, "pids.max", request->pids, err);
    case LIMIT_CPUS:
        return limit_cpus(group, request->cpus, err);
    default:
        return set_text(group->dir, "cpuset.cpus", request->cpuset, err);
    }
}
