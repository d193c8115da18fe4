#include "cgroup/limits.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/format.h"
#include "cgroup/group.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

struct limits {
    struct group groups[CONTROLLER_COUNT]; /* one for each hierarchy in use */
    size_t count;
    struct oom_events oom;
    uint64_t enclosing_pids;
    bool memory_is_inherited; /* the group's limit only repeats an enclosing one */
};

static const struct group *group_with(const struct limits *limits, enum controller controller)
{
    for (size_t i = 0; limits && i < limits->count; i++)
        if (includes(limits->groups[i].controllers, controller))
            return &limits->groups[i];
    return NULL;
}

static bool assign_group(struct limits *limits, enum controller controller, struct error *err)
{
    const struct place *place = own_place(controller);
    if (place->version == CGROUP_NONE)
        return fail(err, "no mount shows this process's %s cgroup; mount one under /sys/fs/cgroup",
                    controller_name(controller));
    size_t i = 0;
    while (i < limits->count && !equal(limits->groups[i].parent_place.folder, place->folder))
        i++;
    if (i == limits->count)
        limits->groups[limits->count++] =
            (struct group){.parent_place = *place, .parent = -1, .dir = -1, .join_fd = -1};
    limits->groups[i].controllers |= 1U << controller;
    return true;
}

static bool make_groups(struct limits *limits, const struct limit_request *request, enum controller *culprit,
                        struct error *err)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        *culprit = controller_of(limit);
        if (request->wanted[limit] && !assign_group(limits, *culprit, err))
            return false;
    }
    for (struct group *group = limits->groups; group < limits->groups + limits->count; group++) {
        *culprit = first_of(group->controllers);
        if (!(group->parent_place.version == CGROUP_V1 ? v1_create(group, err)
                                                       : v2_create(group, culprit, err)))
            return false;
    }
    *culprit = CONTROLLER_MEMORY;
    const struct group *memory = group_with(limits, CONTROLLER_MEMORY);
    return !memory || oom_events_start(&limits->oom, memory, err);
}

/* Lowers the request to the enclosing limits. Libraries size themselves by the job's own group and cannot see
 * those above it, so it must not show more than they allow. */
static struct limit_request fit_request(struct limits *limits, struct limit_request request)
{
    const uint64_t memory = request.wanted[LIMIT_MEMORY] ? (uint64_t)enclosing_limit(CONTROLLER_MEMORY) : 0;
    const double cpus = request.wanted[LIMIT_CPUS] ? enclosing_limit(CONTROLLER_CPU) : 0;
    limits->memory_is_inherited = memory > 0 && memory < request.memory;
    if (limits->memory_is_inherited)
        request.memory = memory;
    if (cpus > 0 && cpus < request.cpus)
        request.cpus = cpus;
    if (request.wanted[LIMIT_PIDS])
        limits->enclosing_pids = (uint64_t)enclosing_limit(CONTROLLER_PIDS);
    return request;
}

static bool set_up(struct limits *limits, const struct limit_request *request, enum limit *refused,
                   struct error *err)
{
    enum controller culprit = CONTROLLER_MEMORY;
    if (!make_groups(limits, request, &culprit, err)) {
        for (*refused = 0; !request->wanted[*refused] || controller_of(*refused) != culprit;)
            ++*refused;
        return false;
    }
    const struct limit_request fitted = fit_request(limits, *request);
    for (*refused = 0; *refused < LIMIT_COUNT; ++*refused) {
        const struct group *group = group_with(limits, controller_of(*refused));
        if (request->wanted[*refused] &&
            !(group->parent_place.version == CGROUP_V1 ? v1_apply : v2_apply)(group, *refused, &fitted, err))
            return false;
    }
    return true;
}

void limits_sweep(void)
{
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (controller == 0 || !equal(own_place(controller)->folder, own_place(controller - 1)->folder))
            sweep_dead_groups(own_place(controller));
}

bool limits_create(const struct limit_request *request, struct limits **limits, enum limit *refused,
                   struct error *err)
{
    *limits = NULL;
    *refused = LIMIT_COUNT;
    if (!memchr(request->wanted, true, sizeof request->wanted))
        return true;
    if (request->wanted[LIMIT_MEMORY] && request->memory < MIB)
        return fail(err, "--memory %s is too little for a job; give at least 1m",
                    format_size(request->memory).text);
    if (request->wanted[LIMIT_CPUSET] && !cpus_parse_allowed(request->cpuset, &(struct cpus){0}, err))
        return false;
    limits_sweep();
    struct limits *made = xcalloc(1, sizeof *made);
    made->oom = (struct oom_events){.poller = -1, .own = -1, .inherited = -1};
    if (set_up(made, request, refused, err))
        *limits = made;
    else
        limits_destroy(made);
    return *limits != NULL;
}

void limits_destroy(struct limits *limits)
{
    if (!limits)
        return;
    oom_events_stop(&limits->oom);
    for (struct group *group = limits->groups; group < limits->groups + limits->count; group++) {
        group_remove(group);
        if (group->parent_place.version == CGROUP_V2)
            v2_restore(group);
        close_descriptor(&group->parent);
    }
    free(limits);
}

const char *limits_mechanism(const struct limits *limits, enum limit limit)
{
    const struct group *group = group_with(limits, controller_of(limit));
    if (!group)
        return "none";
    return group->in_scope                            ? "systemd scope"
           : group->parent_place.version == CGROUP_V1 ? "cgroup v1"
                                                      : "cgroup v2";
}

/* Starting a process inside a v2 group avoids the RCU grace period that moving it would wait for. This needs
 * Linux 5.7. */
static pid_t fork_into(const struct group *group)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)group->dir};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

static bool join_groups(const struct limits *limits, const struct group *born_in, struct error *err)
{
    for (const struct group *group = limits->groups; group < limits->groups + limits->count; group++)
        if (group != born_in && !write_all(group->join_fd, "0", 1))
            return fail_errno(err, "the job cannot join its cgroup in %s", group->parent_place.folder);
    return true;
}

/* These descriptors are on writable cgroup mounts. If init kept them, the job could raise its limits through
 * /proc/1/fd. */
static void close_descriptors(struct limits *limits)
{
    oom_events_stop(&limits->oom);
    for (struct group *group = limits->groups; group < limits->groups + limits->count; group++) {
        close_descriptor(&group->join_fd);
        close_descriptor(&group->dir);
        close_descriptor(&group->parent);
    }
}

pid_t limits_fork(struct limits *limits, struct error *err)
{
    const struct group *born_in = NULL;
    for (size_t i = 0; limits && i < limits->count; i++)
        if (limits->groups[i].parent_place.version == CGROUP_V2)
            born_in = &limits->groups[i];
    pid_t pid = born_in ? fork_into(born_in) : -1;
    if (pid < 0) {
        born_in = NULL;
        pid = fork();
    }
    if (pid < 0)
        fail_errno(err, "cannot start the job");
    if (!limits)
        return pid;
    if (pid == 0 && !join_groups(limits, born_in, err))
        return -1;
    close_descriptors(limits);
    return pid;
}

void limits_usage(const struct limits *limits, struct usage *usage)
{
    *usage = (struct usage){0};
    if (!limits)
        return;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        const struct group *group = group_with(limits, controller);
        if (group)
            usage_read(group->parent_place.version, group->dir, controller, usage);
    }
    /* v1's failcnt also counts each time that page cache was reclaimed at the limit, so count real OOMs
     * instead. */
    if (limits->oom.inherited >= 0)
        usage->limit_hits = oom_events_count(&limits->oom);
    if (limits->memory_is_inherited)
        usage->limit_hits = 0;
    if (limits->enclosing_pids > 0 && limits->enclosing_pids < usage->pids_limit)
        usage->pids_limit = limits->enclosing_pids;
}

int limits_event_fd(const struct limits *limits)
{
    return limits ? limits->oom.poller : -1;
}

void limits_clear_event(const struct limits *limits)
{
    if (limits)
        oom_events_clear(&limits->oom);
}
