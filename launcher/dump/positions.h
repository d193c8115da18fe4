/* Where each trainer is, and how the ranks of a job compare. A dump, the boxes of one node and the reports of
 * several nodes all exchange these. */
#pragma once

#include "base/json.h"
#include "dump/waits.h"
#include "proc/roles.h"

/* The text is cut to fit, and may hold any bytes. */
struct position {
    int32_t rank; /* or NO_RANK */
    pid_t pid;    /* as the job knows it */
    enum awaited awaited;
    char call[64];  /* of a known wait, or "" */
    char file[256]; /* of the user's innermost frame, or else of the innermost; "" without Python */
    uint32_t line;
};

enum { MOST_POSITIONS = 256 }; /* of one box */

struct positions {
    struct position *items;
    size_t count;
};

/* `stack` is that of the main thread, or NULL. */
struct position position_of(int32_t rank, pid_t pid, const struct python_stack *stack);

void positions_append(struct positions *positions, const struct positions *more);
void positions_free(struct positions *positions);

json_t *positions_to_json(const struct positions *positions);
/* Appends those of the field "positions". */
void positions_from_json(struct field_reader *reader, const json_t *object, struct positions *positions);

/* Appends "rank 0 waits in barrier at train.py:19; ranks 1-3 in backward at train.py:13". The smallest group
 * comes first, since the odd one out is mostly the cause. */
void positions_describe(const struct positions *positions, struct text *line);
/* One line on the likely cause of a hang at these positions, or NULL. */
const char *positions_advice(const struct positions *positions);
