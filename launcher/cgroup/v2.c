/* cgroup v2, written directly: libcgroup before 3.2 would also edit the ancestors of the caller's group.
 *
 * Apart from the root, a group that holds a process cannot hand controllers to its children. So trainbox
 * needs a group to itself, and steps aside into a leaf of it:
 *
 *     the caller's group, or a new systemd scope
 *     ├─ trainbox.supervisor    supervisor and init
 *     └─ trainbox-PID-TIME      the job */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "cgroup/group.h"
#include "cgroup/systemd.h"

#include <sys/file.h>
#include <sys/stat.h>

static bool switch_controller(int dir, char sign, enum controller controller, struct error *err)
{
    cleanup_free char *change = xasprintf("%c%s", sign, controller_name(controller));
    return set_text(dir, "cgroup.subtree_control", change, err);
}

static bool is_root(int dir)
{
    return faccessat(dir, "cgroup.type", F_OK, 0) != 0;
}

static bool holds_only_this_process(int dir, const char *procs_file)
{
    uint64_t pid = 0;
    char pids[32];
    if (!read_into(dir, procs_file, pids, sizeof pids) || !*pids)
        return false;
    pids[strlen(pids) - 1] = '\0';
    return parse_uint64(pids, &pid) && pid == (uint64_t)getpid();
}

static bool open_parent(struct group *group, struct error *err)
{
    close_descriptor(&group->parent);
    group->parent_place = *own_place(first_of(group->controllers));
    group->parent = place_open(&group->parent_place);
    group->in_scope = is_own_scope(&group->parent_place);
    return group->parent >= 0 || fail_errno(err, "cannot open %s", group->parent_place.folder);
}

static bool check_usable(const struct group *group, struct error *err)
{
    const struct place *place = &group->parent_place;
    if (faccessat(group->parent, "cgroup.subtree_control", W_OK, 0) != 0 && errno == EROFS)
        return fail(err, "%s is read-only; set the limit on the container or box that this runs in",
                    place->folder);
    if (!check_delegated(place, err))
        return false;
    if (faccessat(group->parent, "cgroup.subtree_control", W_OK, 0) != 0) {
        fail_errno(err, "cannot make a cgroup in %s", place->folder);
        return fail_advising(err, "use sudo, or have that group delegated to you");
    }
    if (place->in_leaf || is_root(group->parent) || holds_only_this_process(group->parent, "cgroup.procs"))
        return true;
    return fail(err,
                "cgroup v2 sets no limit beneath %s while other processes are in it; make trainbox the "
                "only command of that container or service",
                place->folder);
}

static bool check_available(const struct group *group, enum controller controller, struct error *err)
{
    char names[256];
    read_into(group->parent, "cgroup.controllers", names, sizeof names);
    for (char *rest = names; rest;)
        if (equal(strsep(&rest, " \n"), controller_name(controller)))
            return true;
    fail(err, "the %s controller is not enabled for %s", controller_name(controller),
         group->parent_place.folder);
    if (group->in_scope && geteuid() != 0)
        fail_advising(err, "an administrator can add it to Delegate= with `systemctl edit user@.service`");
    return false;
}

static bool enter_leaf(struct group *group, struct error *err)
{
    /* Each run that uses the leaf holds a shared lock. v2_restore() needs the exclusive lock, so it never
     * disables controllers that another run still uses. */
    if (flock(group->parent, LOCK_SH | LOCK_NB) != 0 ||
        (mkdirat(group->parent, LEAF_NAME, 0755) != 0 && errno != EEXIST) ||
        (!group->parent_place.in_leaf && !write_control(group->parent, LEAF_NAME "/cgroup.procs", "0")))
        return fail_errno(err, "cannot move into %s/" LEAF_NAME, group->parent_place.folder);
    group->parent_place.in_leaf = true;
    forget_own_places();
    return true;
}

static bool make_folder(const struct group *group, struct error *err)
{
    return mkdirat(group->parent, group->name, 0755) == 0 ||
           fail_errno(err, "cannot make a cgroup in %s", group->parent_place.folder);
}

static bool set_cpus(int dir, double cpus, struct error *err)
{
    cleanup_free char *quota = xasprintf("%.0f %d", cpus * CPU_PERIOD_US, CPU_PERIOD_US);
    return set_text(dir, "cpu.max", quota, err);
}

/* The job cannot see the groups above its own. Libraries size themselves by the memory and CPU limits, so
 * copy the enclosing ones into the job's group. */
static void repeat_enclosing_limit(const struct group *group, enum controller controller)
{
    struct error ignored; /* the limit holds all the same */
    if (includes(group->controllers, controller) || own_place(controller)->version != CGROUP_V2)
        return;
    const double limit = enclosing_limit(controller);
    if (limit == 0 || !switch_controller(group->parent, '+', controller, &ignored))
        return;
    if (controller == CONTROLLER_CPU)
        set_cpus(group->dir, limit, &ignored);
    else
        set_number(group->dir, "memory.max", (uint64_t)limit, &ignored);
}

static bool for_each_controller(const struct group *group, enum controller *culprit, struct error *err,
                                bool (*step)(const struct group *, enum controller, struct error *))
{
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (includes(group->controllers, controller) && !step(group, controller, err)) {
            *culprit = controller;
            return false;
        }
    }
    return true;
}

static bool hand_out(const struct group *group, enum controller controller, struct error *err)
{
    return switch_controller(group->parent, '+', controller, err);
}

bool v2_create(struct group *group, enum controller *culprit, struct error *err)
{
    if (!open_parent(group, err))
        return false;
    if (wants_scope(&group->parent_place) &&
        !(enter_scope(&group->parent_place, err) && open_parent(group, err)))
        return false;
    if (!check_usable(group, err) || !for_each_controller(group, culprit, err, check_available))
        return false;
    if (!is_root(group->parent) && !enter_leaf(group, err))
        return false;
    if (!for_each_controller(group, culprit, err, hand_out) || !group_make(group, make_folder, err))
        return false;
    repeat_enclosing_limit(group, CONTROLLER_MEMORY);
    repeat_enclosing_limit(group, CONTROLLER_CPU);
    return true;
}

bool v2_apply(const struct group *group, enum limit limit, const struct limit_request *request,
              struct error *err)
{
    switch (limit) {
    case LIMIT_MEMORY:
        return set_number(group->dir, "memory.max", request->memory, err);
    case LIMIT_SWAP:
        return set_number(group->dir, "memory.swap.max", request->swap, err) ||
               (err->errnum == ENOENT && accept_unaccounted_swap(request, err));
    case LIMIT_PIDS:
        return set_number(group->dir, "pids.max", request->pids, err);
    case LIMIT_CPUS:
        return set_cpus(group->dir, request->cpus, err);
    default:
        return set_text(group->dir, "cpuset.cpus", request->cpuset, err);
    }
}

static bool only_leaf_remains(int dir)
{
    char lines[1024];
    uint64_t groups = 0;
    return read_into(dir, "cgroup.stat", lines, sizeof lines) &&
           find_field(lines, "nr_descendants", &groups) && groups == 1 &&
           holds_only_this_process(dir, LEAF_NAME "/cgroup.procs");
}

/* In the root group the controllers stay enabled: they do no harm there, and others may have come to rely on
 * them. A scope needs no restoring, because systemd removes it. */
void v2_restore(const struct group *group)
{
    if (!group->parent_place.in_leaf || group->in_scope)
        return;
    if (flock(group->parent, LOCK_EX | LOCK_NB) == 0 && only_leaf_remains(group->parent)) {
        struct error ignored; /* the move below then fails, and this process stays in the leaf */
        for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
            switch_controller(group->parent, '-', controller, &ignored);
        if (write_control(group->parent, "cgroup.procs", "0"))
            unlinkat(group->parent, LEAF_NAME, AT_REMOVEDIR);
        forget_own_places();
    }
    flock(group->parent, LOCK_UN);
}

void limits_restore_own_group(void)
{
    struct error ignored;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        struct group group = {.controllers = 1U << controller, .parent = -1};
        if (own_place(controller)->in_leaf && open_parent(&group, &ignored))
            v2_restore(&group);
        close_descriptor(&group.parent);
    }
}
