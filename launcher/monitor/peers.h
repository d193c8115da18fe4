/* Where each rank has a box of its own, the boxes of one node compare what they see. Otherwise a rank that
 * waits for a busy one would look stalled. They do so through the field "progress" of a box's status. */
#pragma once

#include "base/ranges.h"
#include "monitor/progress.h"

/* This box's part, for control_publish_progress(). NULL unless the job has ranks. */
json_t *peers_offer(const struct look *look, struct stillness stillness);

/* Adds the ranks of these positions to those that have been seen on this node. */
void peers_note_ranks(const struct positions *positions, struct numbers *seen);

/* Asks the user's other boxes, if `look` lacks some ranks. Fills in `look->peers`, and appends where their
 * trainers are to `positions`. It may take seconds. */
void peers_ask(struct look *look, struct numbers *seen, struct positions *positions);
