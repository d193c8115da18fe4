/* Where a job's time went, as a report keeps it and `trainbox top` shows it. */
#pragma once

#include "base/json.h"
#include "timing/bottleneck.h"

enum { MOST_HOT_LINES = 5 };

struct hot_lines {
    struct hot_line {
        char *file, *function; /* any bytes */
        uint32_t line;
        double share; /* of the trainers' time, or of the time that workers were busy */
    } items[MOST_HOT_LINES];
    size_t count;
};

/* Starts as {0}, which stands for too few samples. */
struct timing {
    bool is_known;
    double seconds; /* that were sampled; not saved */
    double split[PART_COUNT];
    struct hot_lines trainers, workers;
    struct bottleneck bottleneck;
};

/* Replaces what `timing` held. */
void timing_summarise(const struct tally *tally, const struct remedies *remedies, struct timing *timing);
void timing_free(struct timing *timing);

/* The values of the fields "time_split", "hot_lines" and "bottleneck". */
json_t *time_split_to_json(const struct timing *timing);
json_t *hot_lines_to_json(const struct timing *timing);
json_t *bottleneck_to_json(const struct timing *timing);
/* Reads those three fields. */
void timing_from_json(struct field_reader *reader, const json_t *object, struct timing *timing);
