#include "timing/tally.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proc/roles.h"

#include <stdlib.h>

/* Trainers past the most share the last place. When the lines run out, the colder half is forgotten. */
enum { MOST_TRAINERS = 256, MOST_LINES = 2048 };

static size_t find_trainer(struct tally *tally, const struct sighting *trainer)
{
    for (size_t i = 0; i < tally->trainers.count; i++) {
        const struct trainer_time *known = &tally->trainers.items[i];
        if (i == MOST_TRAINERS - 1 ||
            (known->rank == trainer->rank && (known->rank != NO_RANK || known->pid == trainer->pid)))
            return i;
    }
    LIST_APPEND(&tally->trainers, ((struct trainer_time){.rank = trainer->rank, .pid = trainer->pid}));
    return tally->trainers.count - 1;
}

bool is_same_line(const struct line_time *a, const struct line_time *b)
{
    return a->line == b->line && equal(a->file, b->file);
}

static int hotter_first(const void *left, const void *right)
{
    const double a = ((const struct line_time *)left)->seconds,
                 b = ((const struct line_time *)right)->seconds;
    return (a < b) - (a > b);
}

static void sort_lines(struct line_times *lines)
{
    if (lines->count > 0)
        qsort(lines->items, lines->count, sizeof *lines->items, hotter_first);
}

static void keep_first_lines(struct line_times *lines, size_t count)
{
    while (lines->count > count) {
        free(lines->items[--lines->count].file);
        free(lines->items[lines->count].function);
    }
}

static void add_line(struct line_times *lines, struct line_time line)
{
    for (size_t i = 0; i < lines->count; i++) {
        struct line_time *known = &lines->items[i];
        if (known->trainer == line.trainer && known->in_worker == line.in_worker &&
            known->part == line.part && is_same_line(known, &line)) {
            known->seconds += line.seconds;
            return;
        }
    }
    if (lines->count == MOST_LINES) {
        sort_lines(lines);
        keep_first_lines(lines, MOST_LINES / 2);
    }
    line.file = xstrdup(line.file);
    line.function = xstrdup(line.function);
    LIST_APPEND(lines, line);
}

static bool counts(const struct sighting *sighting)
{
    return sighting && sighting->activity != ACTIVITY_UNKNOWN && sighting->activity != ACTIVITY_IMPORTING;
}

static void add_sighting(struct tally *tally, double seconds, const struct sighting *sighting)
{
    const size_t index = find_trainer(tally, sighting->trainer);
    const bool is_worker = sighting->situation.is_worker;
    if (!is_worker) {
        tally->trainers.items[index].seconds[sighting->activity] += seconds;
        tally->trainers.items[index].has_peers |= sighting->situation.has_peers;
    } else if (sighting->trainer->activity == ACTIVITY_AWAITING_WORKERS && sighting->was_busy_lately) {
        tally->awaited_seconds[sighting->activity] += seconds;
    }
    tally->has_gpu |= sighting->situation.has_gpu;
    if (sighting->situation.is_running)
        tally->running_seconds += seconds;
    const struct python_frame *frame = sighting->frame;
    if (!frame || sighting->activity == ACTIVITY_IDLE)
        return;
    tally->trainers.items[index].worker_seconds += is_worker ? seconds : 0;
    add_line(&tally->lines, (struct line_time){index, is_worker, part_of(sighting->activity), frame->file,
                                               frame->function, frame->line, seconds});
}

void tally_add(struct tally *tally, double seconds, const struct sighting *sightings, size_t count)
{
    bool has_trainer = false;
    for (const struct sighting *sighting = sightings; sighting < sightings + count; sighting++) {
        if (counts(sighting) && counts(sighting->trainer)) {
            add_sighting(tally, seconds, sighting);
            has_trainer = true;
        }
    }
    if (has_trainer) {
        tally->seconds += seconds;
        tally->squares += seconds * seconds;
        tally->samples++;
    }
}

void tally_add_strain(struct tally *tally, const struct strain *strain)
{
    const struct strain before = tally->strain;
    tally->strain = *strain;
    tally->strain.swapped = before.swapped > strain->swapped ? before.swapped : strain->swapped;
    tally->strain.periods += before.periods;
    tally->strain.throttled_periods += before.throttled_periods;
    tally->strain.major_faults += before.major_faults;
    tally->strain.pool_threads += before.pool_threads;
    tally->strain.readings += before.readings;
}

void tally_free(struct tally *tally)
{
    keep_first_lines(&tally->lines, 0);
    free(tally->lines.items);
    free(tally->trainers.items);
    *tally = (struct tally){0};
}

double tally_effective_samples(const struct tally *tally)
{
    return tally->squares > 0 ? tally->seconds * tally->seconds / tally->squares : 0;
}

struct trainer_time tally_total(const struct tally *tally)
{
    struct trainer_time total = {.rank = NO_RANK};
    for (size_t i = 0; i < tally->trainers.count; i++) {
        total.worker_seconds += tally->trainers.items[i].worker_seconds;
        for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
            total.seconds[activity] += tally->trainers.items[i].seconds[activity];
    }
    return total;
}

double trainer_seconds(const struct trainer_time *trainer)
{
    double seconds = 0;
    for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
        seconds += trainer->seconds[activity];
    return seconds;
}

double trainer_share(const struct trainer_time *trainer, enum part part)
{
    double seconds = 0;
    for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
        seconds += part_of(activity) == part ? trainer->seconds[activity] : 0;
    return seconds > 0 ? seconds / trainer_seconds(trainer) : 0;
}

struct line_times tally_lines(const struct tally *tally, struct line_filter filter)
{
    struct line_times merged = {0};
    for (size_t i = 0; i < tally->lines.count; i++) {
        const struct line_time *line = &tally->lines.items[i];
        if (line->in_worker != filter.in_worker || (filter.part != ANY && (int)line->part != filter.part) ||
            (filter.trainer != ANY && (ssize_t)line->trainer != filter.trainer))
            continue;
        size_t at = 0;
        while (at < merged.count && !is_same_line(&merged.items[at], line))
            at++;
        if (at < merged.count)
            merged.items[at].seconds += line->seconds;
        else
            LIST_APPEND(&merged, *line);
    }
    sort_lines(&merged);
    return merged;
}
