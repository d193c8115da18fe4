/* Learning at once that memory ran out, and whose limit it was. */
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

bool oom_watch_start(struct oom_watch *watch, const struct group *group, struct error *err)
{
    const bool v1 = group->parent_place.version == CGROUP_V1;
    if (v1)
        watch->inherited = count_ooms(group->parent);
    watch->own = v1 ? count_ooms(group->dir) : openat(group->dir, "memory.events", O_RDONLY | O_CLOEXEC);
    /* v2's file is always readable and v1's counter is never read, so only an edge is news. */
    struct epoll_event edge = {.events = EPOLLET | (v1 ? EPOLLIN : EPOLLPRI)};
    if (watch->own >= 0)
        watch->poller = epoll_create1(EPOLL_CLOEXEC);
    if (watch->poller < 0 || epoll_ctl(watch->poller, EPOLL_CTL_ADD, watch->own, &edge) != 0)
        return fail_errno(err, "cannot watch the job's cgroup for OOM kills");
    oom_watch_clear(watch);
    return true;
}

void oom_watch_clear(const struct oom_watch *watch)
{
    struct epoll_event event;
    epoll_wait(watch->poller, &event, 1, 0);
}

/* read() would reset the count for every process that shares it. */
static uint64_t peek(int counter)
{
    static const char key[] = "eventfd-count:";
    char path[64];
    char info[512];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", counter);
    const char *field = read_into(AT_FDCWD, path, info, sizeof info) ? strstr(info, key) : NULL;
    return field ? strtoull(field + strlen(key), NULL, 16) : 0;
}

uint64_t oom_watch_count(const struct oom_watch *watch)
{
    /* The kernel tells a parent before its child. Read in the other order, an ancestor's OOM never shows. */
    const uint64_t all = peek(watch->own);
    const uint64_t inherited = all > 0 ? peek(watch->inherited) : 0;
    return all > inherited ? all - inherited : 0;
}

void oom_watch_stop(struct oom_watch *watch)
{
    close_descriptor(&watch->poller);
    close_descriptor(&watch->own);
    close_descriptor(&watch->inherited);
}
