/* One of the job's groups, and what v1 and v2 each do with it. Private to this folder.
 *
 * A run holds a flock on each of its groups' folders. So any other run, in whichever PID namespace, can tell
 * a dead run's group: nobody holds its lock. */
#pragma once

#include "cgroup/limits.h"
#include "cgroup/place.h"

#define GROUP_PREFIX "trainbox-"
#define CPU_PERIOD_US 100000
#define LEAST_CPU_QUOTA_US 1000

struct group {
    struct place parent_place;
    char name[32];
    int parent, dir;
    int join_fd;          /* a process that writes "0" here joins */
    unsigned controllers; /* bit N for controller N: those that limit the job here */
    bool in_scope;        /* systemd made the parent for this run */
};

/* Tells when a group runs out of memory. Each descriptor is -1 where it is not used. */
struct oom_events {
    int poller; /* an epoll descriptor */
    int own, inherited;
};

static inline enum controller controller_of(enum limit limit)
{
    return limit == LIMIT_PIDS     ? CONTROLLER_PIDS
           : limit == LIMIT_CPUS   ? CONTROLLER_CPU
           : limit == LIMIT_CPUSET ? CONTROLLER_CPUSET
                                   : CONTROLLER_MEMORY;
}

static inline bool includes(unsigned controllers, enum controller controller)
{
    return (controllers >> controller & 1U) != 0;
}

/* The lowest of a set that is not empty. */
static inline enum controller first_of(unsigned controllers)
{
    return (enum controller)__builtin_ctz(controllers);
}

/* group.c */
typedef bool make_folder_function(const struct group *group, struct error *err);
/* Names the group, makes it beneath `parent_place`, and opens and locks it. */
bool group_make(struct group *group, make_folder_function *make_folder, struct error *err);
/* Closes all but `parent`, and removes the group unless it holds a process. */
void group_remove(struct group *group);
void sweep_dead_groups(const struct place *place);
/* These write one of a group's files. */
bool set_text(int dir, const char *file, const char *value, struct error *err);
bool set_number(int dir, const char *file, uint64_t value, struct error *err);
/* For a kernel that does not account swap: succeeds if there is nothing to enforce. */
bool accept_unaccounted_swap(const struct limit_request *request, struct error *err);

/* v1.c */
bool v1_create(struct group *group, struct error *err);
bool v1_apply(const struct group *group, enum limit limit, const struct limit_request *request,
              struct error *err);

/* v2.c. On failure `*culprit` is the controller that cannot be had. */
bool v2_create(struct group *group, enum controller *culprit, struct error *err);
bool v2_apply(const struct group *group, enum limit limit, const struct limit_request *request,
              struct error *err);
/* Undoes what v2_create() did to the caller's own group, unless something still depends on it. */
void v2_restore(const struct group *group);

/* usage.c: fills in the controller's part. */
void usage_read(enum cgroup_version version, int dir, enum controller controller, struct usage *usage);
/* The tightest limit in sight above the job, in bytes, processes or CPUs; 0 if there is none. */
double enclosing_limit(enum controller controller);

/* oom_events.c */
bool oom_events_start(struct oom_events *events, const struct group *group, struct error *err);
void oom_events_clear(const struct oom_events *events);
/* On v1: how often the group's own limit, and no ancestor's, ran out. */
uint64_t oom_events_count(const struct oom_events *events);
void oom_events_stop(struct oom_events *events);
