#include "report/timeline.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <sys/param.h>

static bool same_step(const struct timeline *timeline, int64_t a_ms, int64_t b_ms)
{
    return a_ms / timeline->step_ms == b_ms / timeline->step_ms;
}

static void merge(struct timeline_point *point, const struct timeline_point *later)
{
    point->time_ms = later->time_ms;
    point->memory = MAX(point->memory, later->memory);
    point->shm = MAX(point->shm, later->shm);
    point->cpus = MAX(point->cpus, later->cpus);
    point->pids = MAX(point->pids, later->pids);
}

static void halve_resolution(struct timeline *timeline)
{
    timeline->step_ms *= 2;
    size_t last = 0;
    for (size_t i = 1; i < timeline->count; i++) {
        if (same_step(timeline, timeline->items[last].time_ms, timeline->items[i].time_ms))
            merge(&timeline->items[last], &timeline->items[i]);
        else
            timeline->items[++last] = timeline->items[i];
    }
    timeline->count = last + 1;
}

void timeline_append(struct timeline *timeline, struct timeline_point sample)
{
    timeline->step_ms = MAX(timeline->step_ms, 1);
    while (timeline->count == TIMELINE_MAX_POINTS)
        halve_resolution(timeline);
    struct timeline_point *last = timeline->count > 0 ? &timeline->items[timeline->count - 1] : NULL;
    sample.time_ms = MAX(sample.time_ms, last ? last->time_ms : 0);
    if (last && same_step(timeline, last->time_ms, sample.time_ms))
        merge(last, &sample);
    else
        LIST_APPEND(timeline, sample);
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->items);
    *timeline = (struct timeline){0};
}
