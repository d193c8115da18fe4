/* One `trainbox top` that is looking at the job. It gets a view, which is a line of JSON, when it connects
 * and for each byte that it sends. docs/slow-jobs.md describes the view's fields. */
#pragma once

#include "monitor/roster.h"
#include "timing/summary.h"

struct viewer {
    int socket;
    bool wants_stacks;
    int64_t asked_at;
    struct tally tally; /* since it connected */
    json_t *stacks;     /* since the last view: a count for each stack, in the folded form of flame graphs */
};

/* Adds the roster's latest sample. */
void viewer_add(struct viewer *viewer, double seconds, const struct roster *roster);
/* Returns false if the viewer does not take it. */
bool viewer_send(struct viewer *viewer, const struct roster *roster, const struct remedies *remedies);
void viewer_close(struct viewer *viewer);
