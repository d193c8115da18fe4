/* Learning at once that memory ran out, and whose limit it was. */
#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "cgroup/group.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* An eventfd that counts the OOMs of a v1 group and of its ancestors. */
static int count_ooms(int dir)
{
    cleanup_close int counter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    cleanup_close int control = openat(dir, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    if (counter < 0 || control < 0)
        return -1;
    char pair[32];
    snprintf(pair, sizeof pair, "%d %d", counter, control);
    return write_control(dir, "cgroup.event_control", pair) ? take_descriptor(&counter) : -1;
}

bool oom_events_start(struct oom_events *events, const struct group *group, struct error *err)
{
    const bool v1 = group->parent_place.version == CGROUP_V1;
    if (v1)
        events->inherited = count_ooms(group->parent);
    events->own = v1 ? count_ooms(group->dir) : openat(group->dir, "memory.events", O_RDONLY | O_CLOEXEC);
    /* Edge-triggered, because both stay readable for good: v2's file always is, and we never reset v1's
     * counter. */
    struct epoll_event edge = {.events = EPOLLET | (v1 ? EPOLLIN : EPOLLPRI)};
    if (events->own >= 0)
        events->poller = epoll_create1(EPOLL_CLOEXEC);
    if (events->poller < 0 || epoll_ctl(events->poller, EPOLL_CTL_ADD, events->own, &edge) != 0)
        return fail_errno(err, "cannot watch the job's cgroup for OOM kills");
    oom_events_clear(events);
    return true;
}

void oom_events_clear(const struct oom_events *events)
{
    struct epoll_event event;
    epoll_wait(events->poller, &event, 1, 0);
}

/* Reads an eventfd's count from fdinfo. A read() would reset it for every process that shares the eventfd. */
static uint64_t peek(int counter)
{
    static const char key[] = "eventfd-count:";
    char path[64];
    char info[512];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", counter);
    const char *field = read_into(AT_FDCWD, path, info, sizeof info) ? strstr(info, key) : NULL;
    return field ? strtoull(field + strlen(key), NULL, 16) : 0;
}

uint64_t oom_events_count(const struct oom_events *events)
{
    /* `own` counts the OOMs of the group and of its ancestors, and `inherited` those of the ancestors alone.
     * The kernel signals a parent before its child, so reading `own` first never counts an ancestor's OOM as
     * ours. */
    const uint64_t all = peek(events->own);
    return all > 0 ? excess(all, peek(events->inherited)) : 0;
}

void oom_events_stop(struct oom_events *events)
{
    close_descriptor(&events->poller);
    close_descriptor(&events->own);
    close_descriptor(&events->inherited);
}
