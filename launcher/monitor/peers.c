#include "monitor/peers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/ranges.h"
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

static void ask_box(const struct live_box *box, struct look *look, struct positions *positions)
{
    CLEANUP(box_status_free) struct box_status status = {0};
    struct error ignored;
    struct field_reader reader = {.err = &ignored, .complaint = "is not"};
    live_box_status(box, &status);
    const json_t *offer = field_object(&reader, status.answer, "progress");
    if (!offer || json_integer_value(field_get(offer, "group")) != group_of(look))
        return;
    const int64_t unmoved_ms = json_integer_value(field_get(offer, "unmoved_ms"));
    const int64_t stuck_ms = json_integer_value(field_get(offer, "stuck_ms"));
    struct peers *peers = &look->peers;
    peers->unmoved_ms = MIN(unmoved_ms, peers->are_seen ? peers->unmoved_ms : NEVER);
    peers->stuck_ms = MIN(stuck_ms, peers->are_seen ? peers->stuck_ms : NEVER);
    peers->are_seen = true;
    positions_from_json(&reader, offer, positions);
}

static void add_ranks(const struct positions *positions, struct numbers *ranks)
{
    for (size_t i = 0; i < positions->count; i++)
        if (positions->items[i].rank != NO_RANK)
            numbers_add(ranks, (uint32_t)positions->items[i].rank);
}

void peers_ask(struct look *look, struct positions *positions)
{
    /* A job that sets up its ranks by itself has no variables that count them. */
    if (look->ranks <= 1) {
        for (size_t i = 0; i < look->positions.count; i++) {
            const enum awaited awaited = look->positions.items[i].awaited;
            look->peers.are_missing |=
                look->traffic.has_remote_peer &&
                (look->positions.count > 1 || awaited == AWAITS_PEERS || awaited == AWAITS_GRADIENTS);
        }
        return;
    }
    CLEANUP(numbers_free) struct numbers seen = {0};
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    struct error ignored;
    add_ranks(&look->positions, &seen);
    if (seen.count < (size_t)look->ranks)
        live_boxes_list(&boxes, &ignored);
    for (size_t i = 0; i < boxes.count; i++)
        if (boxes.items[i].supervisor.pid != getpid())
            ask_box(&boxes.items[i], look, positions);
    add_ranks(positions, &seen);
    look->peers.are_missing = seen.count < (size_t)look->ranks;
}
