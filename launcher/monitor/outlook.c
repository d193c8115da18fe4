#include "monitor/shared.h"

#include <unistd.h>

struct outlook monitor_outlook(struct monitor *monitor)
{
    static const struct settings without_own_limit;
    struct outlook outlook = {0};
    if (!monitor_lock(monitor))
        return outlook;
    if (monitor->gatherer.has_counters)
        outlook.memory = ceiling_nearest(&without_own_limit, &monitor->gatherer.last, 0);
    outlook.stalled = monitor->gatherer.evidence.stall.stalled;
    monitor_unlock(monitor);
    return outlook;
}

pid_t monitor_fork(struct monitor *monitor, struct explanation *stall)
{
    if (!monitor_lock(monitor))
        return -1;
    const pid_t child = fork();
    monitor_unlock(monitor);
    const struct evidence *evidence = &monitor->gatherer.evidence;
    if (child == 0 && evidence->stall.stalled)
        explain_stall(&(struct facts){.settings = &monitor->settings, .evidence = evidence}, stall);
    return child;
}
