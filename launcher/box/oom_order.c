#include "box/oom_order.h"

#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "proc/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* More than the resident size of any of trainbox's processes, which is mostly shared libraries. */
#define TRAINBOX_SIZE (4 * MIB)
enum { NEVER_KILLED = -1000, MOST_POINTS = 1000 };

static bool add_points(const char *path, long points)
{
    char text[32];
    if (!read_into(AT_FDCWD, path, text, sizeof text))
        return false;
    const long inherited = strtol(text, NULL, 10);
    snprintf(text, sizeof text, "%ld", MIN(inherited + points, MOST_POINTS));
    return inherited == NEVER_KILLED || write_control(AT_FDCWD, path, text);
}

void oom_order_raise(pid_t job, uint64_t limit)
{
    const long points = (long)howmany(TRAINBOX_SIZE * MOST_POINTS, MAX(limit, 1));
    if (!add_points(proc_path(job, "oom_score_adj").text, points))
        log_verbose("cannot raise the job's oom_score_adj: %s", strerror(errno));
}
