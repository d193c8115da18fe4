#include "init/kill.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/signals.h"

/* A killed process that is still running is freeing its memory, which can take minutes. It counts as stuck
 * only after STUCK_AFTER_MS without any change. */
#define STUCK_AFTER_MS (10 * SECOND_MS)
#define LONGEST_WAIT_MS (5 * MINUTE_MS)
enum { RESCAN_MS = 20 };

/* Killing the child's whole process group also catches a process that is being forked right now. That is safe
 * if the child leads the group, or the group is in another session, since all its members are then our
 * descendants. The group's id cannot be reused while the child is unreaped. */
static void kill_child(const struct process *child)
{
    if (child->group > 1 && (child->group == child->pid || child->session != getsid(0)))
        kill(-child->group, SIGKILL);
    kill(child->pid, SIGKILL);
}

/* A process is killed before its children are listed, so it cannot add to them afterwards. */
static void kill_tree(const struct kill_scope *scope, struct processes *found)
{
    CLEANUP(processes_free) struct processes children = {0};
    process_children(getpid(), &children);
    for (size_t i = 0; i < children.count; i++) {
        if (scope->spared && processes_contain(scope->spared, &children.items[i]))
            continue;
        kill_child(&children.items[i]);
        LIST_APPEND(found, children.items[i]);
    }
    const size_t direct = found->count;
    for (size_t i = 0; i < found->count; i++) {
        if (i >= direct)
            process_signal(&found->items[i], SIGKILL);
        process_children(found->items[i].pid, found);
    }
}

static bool any_running(const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        if (processes->items[i].state == 'R')
            return true;
    return false;
}

void kill_descendants(const struct kill_scope *scope, struct processes *survivors)
{
    const int64_t start = now_ms();
    int64_t last_progress = start, next_scan = start;
    /* kill(-1) would be a disaster on the host, so make sure: a parent of 0 is outside our namespace. It
     * spares the caller and PID 1. */
    if (scope->whole_namespace && getppid() == 0) {
        kill(-1, SIGKILL);
        next_scan += SECOND_MS;
    }
    for (size_t before = 0;; signal_await_child(ms_until(next_scan))) {
        /* Scan before reaping. A zombie still counts against a pid limit, so leaving it keeps a fork bomb
         * from growing. */
        const bool scanning = now_ms() >= next_scan;
        if (scanning) {
            processes_free(survivors);
            kill_tree(scope, survivors);
            next_scan = now_ms() + RESCAN_MS;
            if (survivors->count != before || any_running(survivors))
                last_progress = now_ms();
            before = survivors->count;
        }
        if (!scope->reap(scope->context) || (scanning && scope->spared && survivors->count == 0)) {
            processes_free(survivors);
            return;
        }
        if (now_ms() - last_progress > STUCK_AFTER_MS || now_ms() - start > LONGEST_WAIT_MS)
            return;
    }
}
