/* The caller's runs: the live boxes, and the records of the history. */
#pragma once

#include "control/client.h"
#include "report/report.h"

struct known_run {
    /* As from report_read_head(). Of a live box with no record it has only what `ps` is told. */
    struct report report;
    char *record; /* its path, or NULL */
    bool is_live; /* it is a box that we can reach; only then are the next two filled in */
    struct live_box box;
    struct box_status status;
};

/* Oldest first. Starts as {0}. */
struct known_runs {
    struct known_run *items;
    size_t count;
    bool has_live, has_recorded;
};

/* In this order, and each once. A damaged record is skipped with a warning. */
bool known_runs_add_live(struct known_runs *runs, struct error *err);
bool known_runs_add_recorded(struct known_runs *runs, struct error *err);
void known_runs_free(struct known_runs *runs);

/* Finds the run of that name, id or start of an id, or the latest if `word` is NULL. The history is read only
 * if no live box fits. The result lasts until the next call. */
const struct known_run *known_runs_find(struct known_runs *runs, const char *word, struct error *err);

/* The whole report, as fresh as it can be had. */
bool known_run_read(const struct known_run *run, struct report *report, struct error *err);
