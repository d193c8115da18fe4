#include "dump/positions.h"

#include "base/cleanup.h"
#include "base/ranges.h"

#include <stdio.h>
#include <sys/param.h>

enum { GROUPS_NAMED = 4 };

/* Of a long path it keeps the end, which has the file's name. */
static void set_file(struct position *position, const char *file)
{
    const size_t length = strlen(file), kept = MIN(length, sizeof position->file - 1);
    memcpy(position->file, file + length - kept, kept + 1);
}

struct position position_of(int32_t rank, pid_t pid, const struct python_stack *stack)
{
    const struct known_wait wait = known_wait_of(stack);
    const struct python_frame *frame = python_telling_frame(stack);
    struct position position = {
        .rank = rank, .pid = pid, .awaited = wait.awaited, .line = frame ? frame->line : 0};
    snprintf(position.call, sizeof position.call, "%s", wait.call ?: "");
    set_file(&position, frame ? frame->file : "");
    return position;
}

void positions_append(struct positions *positions, const struct positions *more)
{
    for (size_t i = 0; i < more->count; i++)
        LIST_APPEND(positions, more->items[i]);
}

void positions_free(struct positions *positions)
{
    free(positions->items);
    *positions = (struct positions){0};
}

json_t *positions_to_json(const struct positions *positions)
{
    json_t *array = json_array();
    for (size_t i = 0; i < MIN(positions->count, MOST_POSITIONS); i++) {
        const struct position *at = &positions->items[i];
        json_array_append_new(array,
                              json_pack("{so si so so so so}", "rank",
                                        at->rank == NO_RANK ? json_null() : json_integer(at->rank), "pid",
                                        at->pid, "waits_for", json_from_text(awaited_name(at->awaited)),
                                        "call", json_from_text(at->call[0] ? at->call : NULL), "file",
                                        json_from_text(at->file[0] ? at->file : NULL), "line",
                                        at->line ? json_integer(at->line) : json_null()));
    }
    return array;
}

void positions_from_json(struct field_reader *reader, const json_t *object, struct positions *positions)
{
    const json_t *list = field_list(reader, object, "positions", JSON_OBJECT);
    for (size_t i = 0; i < MIN(json_array_size(list), MOST_POSITIONS); i++) {
        const json_t *item = json_array_get(list, i);
        struct position position = {.rank = field_get(item, "rank")
                                                ? (int32_t)field_number(reader, item, "rank", INT32_MAX)
                                                : NO_RANK,
                                    .pid = (pid_t)field_number(reader, item, "pid", INT32_MAX),
                                    .line = (uint32_t)field_number(reader, item, "line", UINT32_MAX)};
        const char *name = field_string(reader, item, "waits_for") ?: "";
        for (enum awaited awaited = AWAITS_UNKNOWN + 1; awaited < AWAITED_COUNT; awaited++)
            if (equal(name, awaited_name(awaited)))
                position.awaited = awaited;
        snprintf(position.call, sizeof position.call, "%s", field_string(reader, item, "call") ?: "");
        set_file(&position, field_string(reader, item, "file") ?: "");
        LIST_APPEND(positions, position);
    }
}

/* The trainers that are at one place. */
struct group {
    const struct position *first;
    struct numbers ranks, pids; /* a trainer is in `pids` if it has no rank */
};

struct groups {
    struct group *items;
    size_t count;
};

static void groups_free(struct groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        numbers_free(&groups->items[i].ranks);
        numbers_free(&groups->items[i].pids);
    }
    free(groups->items);
}

/* The folder is left out, since each node may have the code in another. */
static bool is_same_place(const struct position *a, const struct position *b)
{
    return a->line == b->line && equal(a->call, b->call) && equal(basename(a->file), basename(b->file));
}

static size_t size_of(const struct group *group)
{
    return group->ranks.count + group->pids.count;
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    if (size_of(a) != size_of(b))
        return size_of(a) < size_of(b) ? -1 : 1;
    return (a->first->rank > b->first->rank) - (a->first->rank < b->first->rank);
}

static struct groups group_positions(const struct positions *positions)
{
    struct groups groups = {0};
    for (size_t i = 0; i < positions->count; i++) {
        const struct position *position = &positions->items[i];
        size_t at = 0;
        while (at < groups.count && !is_same_place(groups.items[at].first, position))
            at++;
        if (at == groups.count)
            LIST_APPEND(&groups, (struct group){.first = position});
        if (position->rank == NO_RANK)
            numbers_add(&groups.items[at].pids, (uint32_t)position->pid);
        else
            numbers_add(&groups.items[at].ranks, (uint32_t)position->rank);
    }
    if (groups.count > 0)
        qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
    return groups;
}

static void append_group(const struct group *group, bool with_verb, struct text *line)
{
    const struct position *at = group->first;
    const bool one = size_of(group) == 1;
    numbers_describe(&group->ranks, "rank", line);
    text_printf(line, "%s", group->ranks.count > 0 && group->pids.count > 0 ? " and " : "");
    numbers_describe(&group->pids, "pid", line);
    if (with_verb)
        text_printf(line, " %s", at->call[0] ? (one ? "waits" : "wait") : (one ? "is" : "are"));
    text_printf(line, "%s", at->call[0] ? " in " : at->file[0] ? "" : " outside Python");
    text_append_printable(line, at->call);
    text_printf(line, "%s", at->file[0] ? " at " : "");
    text_append_printable(line, basename(at->file));
    if (at->line > 0)
        text_printf(line, ":%u", at->line);
}

void positions_describe(const struct positions *positions, struct text *line)
{
    CLEANUP(groups_free) struct groups groups = group_positions(positions);
    for (size_t i = 0; i < MIN(groups.count, GROUPS_NAMED); i++) {
        text_printf(line, "%s", i > 0 ? "; " : "");
        append_group(&groups.items[i], i == 0, line);
    }
    if (groups.count > GROUPS_NAMED)
        text_printf(line, "; the others elsewhere");
}

const char *positions_advice(const struct positions *positions)
{
    size_t collectives = 0, devices = 0, backwards = 0;
    bool differ = false;
    for (size_t i = 0; i < positions->count; i++) {
        collectives += positions->items[i].awaited == AWAITS_PEERS;
        devices += positions->items[i].awaited == AWAITS_DEVICE;
        backwards += positions->items[i].awaited == AWAITS_GRADIENTS;
        differ |= !is_same_place(&positions->items[i], positions->items);
    }
    const size_t waiting = collectives + devices + backwards;
    if (waiting == 0 || (positions->count == 1 && backwards == 1))
        return NULL;
    if (waiting < positions->count)
        return "The ranks in a collective probably wait for one that is not. Start from that rank's stack.";
    if (differ)
        return "This is probably a collective that not all ranks call: look for one under `if rank == 0`, "
               "and for "
               "ranks that get fewer batches.";
    return positions->count == 1 && devices == 1
               ? "A kernel probably never ended, or waits for a peer. Look for Xid errors in `dmesg`."
               : "They probably wait for a rank that is elsewhere, or for the network: try NCCL_DEBUG=INFO.";
}
