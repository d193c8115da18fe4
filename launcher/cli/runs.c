#include "cli/runs.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "report/history.h"
#include "report/presence.h"
#include "settings/spelling.h"

enum { SHORTEST_ID = 4 };

static char *copy_of(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

/* A box that ends meanwhile is left out. */
static void add_box(struct known_runs *runs, const struct live_box *box)
{
    struct known_run run = {.is_live = true, .box = *box};
    live_box_status(box, &run.status);
    if (!run.status.name && !process_is_alive(&box->supervisor)) {
        box_status_free(&run.status);
        return;
    }
    run.report = (struct report){.cause = CAUSE_RUNNING,
                                 .name = copy_of(run.status.name) ?: live_box_tagged_name(box),
                                 .id = copy_of(run.status.id),
                                 .folder = copy_of(run.status.folder),
                                 .log = copy_of(run.status.log),
                                 .started_at = wall_clock_ms() - live_box_age_ms(box)};
    presence_identify(box->supervisor.pid, &run.report.presence);
    LIST_APPEND(runs, run);
}

bool known_runs_add_live(struct known_runs *runs, struct error *err)
{
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    runs->has_live = live_boxes_list(&boxes, err);
    for (size_t i = 0; i < boxes.count; i++)
        add_box(runs, &boxes.items[i]);
    return runs->has_live;
}

/* A suspended box cannot tell its id. */
static bool is_record_of(const struct report *record, const struct report *live)
{
    return live->id ? equal(live->id, record->id ?: "")
                    : presence_is_same(&live->presence, &record->presence);
}

static void add_record(struct known_runs *runs, size_t live_count, const char *path)
{
    struct report report = {0};
    struct error err;
    if (!history_read(report_read_head, path, &report, &err)) {
        if (err.errnum != ENOENT) /* pruned meanwhile */
            log_warning("skipped a record: %s", err.message);
        report_free(&report);
        return;
    }
    for (size_t i = 0; i < live_count; i++) {
        struct known_run *run = &runs->items[i];
        if (run->record || !is_record_of(&report, &run->report))
            continue;
        run->record = xstrdup(path);
        /* What the box itself says beats a guess that it is lost. */
        if (report.cause == CAUSE_LOST) {
            report_free(&report);
        } else {
            report_free(&run->report);
            run->report = report;
        }
        return;
    }
    LIST_APPEND(runs, ((struct known_run){.report = report, .record = xstrdup(path)}));
}

static int by_start(const void *left, const void *right)
{
    const int64_t a = ((const struct known_run *)left)->report.started_at;
    const int64_t b = ((const struct known_run *)right)->report.started_at;
    return (a > b) - (a < b);
}

bool known_runs_add_recorded(struct known_runs *runs, struct error *err)
{
    CLEANUP(strings_free) struct strings paths = {0};
    const size_t live_count = runs->count;
    runs->has_recorded = history_list(&paths, err);
    for (size_t i = 0; i < paths.count; i++)
        add_record(runs, live_count, paths.items[i]);
    if (runs->count > 0)
        qsort(runs->items, runs->count, sizeof *runs->items, by_start);
    return runs->has_recorded;
}

void known_runs_free(struct known_runs *runs)
{
    for (size_t i = 0; i < runs->count; i++) {
        report_free(&runs->items[i].report);
        box_status_free(&runs->items[i].status);
        free(runs->items[i].record);
    }
    free(runs->items);
    *runs = (struct known_runs){0};
}

/* Of the runs of one name, one that goes on comes first, and then the last to end. */
static int64_t recency(const struct known_run *run)
{
    return run->report.cause == CAUSE_RUNNING ? NEVER : run->report.ended_at;
}

static const struct known_run *find_by_name(const struct known_runs *runs, const char *word)
{
    const struct known_run *found = NULL;
    uint64_t pid = 0;
    parse_uint64(word, &pid);
    for (size_t i = 0; i < runs->count; i++) {
        const struct known_run *run = &runs->items[i];
        if ((equal(run->report.name ?: "", word) || equal(run->report.id ?: "", word) ||
             (run->is_live && (uint64_t)run->box.supervisor.pid == pid)) &&
            (!found || recency(run) >= recency(found)))
            found = run;
    }
    return found;
}

static const struct known_run *find_by_start_of_id(const struct known_runs *runs, const char *word,
                                                   struct error *err)
{
    const struct known_run *found = NULL;
    CLEANUP(strings_free) struct strings names = {0};
    for (size_t i = runs->count; i-- > 0;) {
        const struct report *report = &runs->items[i].report;
        strings_add(&names, report->name ?: "");
        if (strlen(word) < SHORTEST_ID || !starts_with(report->id ?: "", word))
            continue;
        if (found) {
            fail(err, "several ids start with '%s'; give more of it", word);
            return NULL;
        }
        found = &runs->items[i];
    }
    const char *nearest = found ? NULL : nearest_word(word, (const char *const *)names.items);
    if (nearest)
        fail(err, "no run of yours is named '%.200s'; did you mean '%s'?", word, nearest);
    else if (!found)
        fail(err, "no run of yours is named '%.200s'; `trainbox ps -a` lists them", word);
    return found;
}

const struct known_run *known_runs_find(struct known_runs *runs, const char *word, struct error *err)
{
    if (!runs->has_live && !known_runs_add_live(runs, err))
        return NULL;
    const struct known_run *live = word ? find_by_name(runs, word) : NULL;
    if (live && live->status.name)
        return live;
    if (!runs->has_recorded && !known_runs_add_recorded(runs, err))
        return NULL;
    if (word)
        return find_by_name(runs, word) ?: find_by_start_of_id(runs, word, err);
    if (runs->count > 0)
        return &runs->items[runs->count - 1];
    fail(err, "there is no run in your history yet; start one with `trainbox run`, or name a report's file");
    return NULL;
}

bool known_run_read(const struct known_run *run, struct report *report, struct error *err)
{
    CLEANUP(text_free) struct text json = {0};
    if (run->is_live && live_box_ask(&run->box, REQUEST_REPORT, &json, err))
        return report_decode(json.data, json.length, report, err);
    if (run->record)
        return history_read(report_read, run->record, report, err);
    if (!run->report.id && run->status.name)
        return fail(err, "an older trainbox started that box, and keeps no record of it");
    /* It may have ended just now. */
    CLEANUP(known_runs_free) struct known_runs recorded = {.has_live = true};
    const struct known_run *ended =
        run->report.id ? known_runs_find(&recorded, run->report.id, &(struct error){0}) : NULL;
    return ended && known_run_read(ended, report, err);
}
