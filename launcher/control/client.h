/* Finding the caller's live boxes, and asking them. */
#pragma once

#include "base/alloc.h"
#include "base/text.h"
#include "control/address.h"
#include "proc/process.h"
#include "report/metrics.h"

struct live_box {
    uint64_t key, salt;
    uint32_t inode; /* of its socket; 0 if that is in doubt */
    struct process supervisor;
};

struct live_boxes {
    struct live_box *items;
    size_t count;
};

/* Lists them from /proc/net/unix, oldest first. No box has to answer. */
bool live_boxes_list(struct live_boxes *boxes, struct error *err);
void live_boxes_free(struct live_boxes *boxes);

int64_t live_box_age_ms(const struct live_box *box);

/* Appends the whole answer to `answer`. */
bool live_box_ask(const struct live_box *box, enum control_request request, struct text *answer,
                  struct error *err);

/* Sends REQUEST_TIMED_STOP, which a box of release 0.1.0 does not answer. */
bool live_box_stop_within(const struct live_box *box, int32_t timeout_ms, struct error *err);

/* For `top`: returns a connection on which the box sends views, as monitor/viewer.h describes; or -1. */
int live_box_open_views(const struct live_box *box, bool with_stacks, struct error *err);
/* NULL if none comes. */
json_t *live_box_next_view(int fd);

/* The name of a box that cannot answer, or NULL. The caller frees it. */
char *live_box_tagged_name(const struct live_box *box);

/* A box's answer to REQUEST_STATUS. The keys of the JSON have the names of these fields. */
struct box_status {
    json_t *answer;     /* owns the rest */
    const char *name;   /* NULL for a box that gave no answer, as a suspended one cannot */
    uint64_t processes; /* without zombies */
    double metrics[MOST_METRICS];
    json_t *command;          /* a list of words */
    const char *command_line; /* the same words, quoted for a shell. Unlike JSON, that can show any byte. */
    const char *id, *folder, *log; /* each may be NULL */
};

void live_box_status(const struct live_box *box, struct box_status *status);
void box_status_free(struct box_status *status);
