#include "monitor/peers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "control/client.h"

#include <sys/param.h>

/* A JSON number holds 53 bits. */
static json_int_t group_of(const struct look *look)
{
    return (json_int_t)((look->group + (uint64_t)look->ranks) % ((uint64_t)1 << 53));
}

json_t *peers_offer(const struct look *look, struct stillness stillness)
{
    return look->ranks > 1
               ? json_pack("{sI sI sI so}", "group", group_of(look), "unmoved_ms",
                           (json_int_t)stillness.unmoved_ms, "stuck_ms", (json_int_t)stillness.stuck_ms,
                           "positions", positions_to_json(&look->positions))
               : NULL;
}

/* Returns whether the box answered at all. */
static bool ask_box(const struct live_box *box, struct look *look, struct positions *positions)
{
    CLEANUP(box_status_free) struct box_status status = {0};
    struct error ignored;
    struct field_reader reader = {.err = &ignored, .complaint = "is not"};
    live_box_status(box, &status);
    const json_t *offer = field_object(&reader, status.answer, "progress");
    if (!offer || json_integer_value(field_get(offer, "group")) != group_of(look))
        return status.answer != NULL;
    const int64_t unmoved_ms = json_integer_value(field_get(offer, "unmoved_ms"));
    const int64_t stuck_ms = json_integer_value(field_get(offer, "stuck_ms"));
    struct peers *peers = &look->peers;
    peers->unmoved_ms = MIN(unmoved_ms, peers->are_seen ? peers->unmoved_ms : NEVER);
    peers->stuck_ms = MIN(stuck_ms, peers->are_seen ? peers->stuck_ms : NEVER);
    peers->are_seen = true;
    positions_from_json(&reader, offer, positions);
    return true;
}

void peers_note_ranks(const struct positions *positions, struct numbers *seen)
{
    for (size_t i = 0; i < positions->count; i++)
        if (positions->items[i].rank != NO_RANK)
            numbers_add(seen, (uint32_t)positions->items[i].rank);
}

/* For a job that sets up its ranks by itself, and has no variables that count them. A rank that is alone in
 * its box has its peers elsewhere. */
static bool seems_to_lack_ranks(const struct look *look)
{
    const struct positions *own = &look->positions;
    if (own->count > 1)
        return look->traffic.has_remote_peer;
    return own->count == 1 && look->traffic.connections != 0 &&
           (look->in_collective || own->items->awaited == AWAITS_PEERS);
}

void peers_ask(struct look *look, struct numbers *seen, struct positions *positions)
{
    if (look->ranks <= 1) {
        look->peers.are_missing = seems_to_lack_ranks(look);
        return;
    }
    CLEANUP(numbers_free) struct numbers present = {0};
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    struct error ignored;
    peers_note_ranks(&look->positions, &present);
    bool all_answered = present.count >= (size_t)look->ranks || live_boxes_list(&boxes, &ignored);
    for (size_t i = 0; i < boxes.count; i++)
        if (boxes.items[i].supervisor.pid != getpid())
            all_answered &= ask_box(&boxes.items[i], look, positions);
    peers_note_ranks(positions, &present);
    peers_note_ranks(positions, seen);
    /* A rank that was here before has ended, unless it is in a box that did not answer. */
    look->peers.are_missing = (all_answered ? seen->count : present.count) < (size_t)look->ranks;
}
