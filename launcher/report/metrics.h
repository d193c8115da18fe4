/* The figures that trainbox records about a running job. This one table drives sampling, the timeline, the
 * peaks, the report's JSON, text and plots, and `trainbox ps`. */
#pragma once

#include "base/format.h"
#include "base/json.h"
#include "verdict/sample.h"

#include <math.h>

/* The last two are not whole numbers. A share is from 0 to 1, and is shown as a percentage. */
enum metric_unit { UNIT_BYTES, UNIT_COUNT, UNIT_FRACTION, UNIT_SHARE };

struct metric {
    const char *key;   /* in JSON; scripts rely on it */
    const char *title; /* for people */
    enum metric_unit unit;
    /* Runs on the sampler's thread. NAN means that the figure is unknown, and is saved as null. */
    double (*read)(const struct sample *sample);
    bool has_peak; /* the report gives its highest value */
    bool in_ps;
};

/* Arrays of values are indexed like `metrics`. A row needs a name here only if other code refers to it. */
enum {
    METRIC_MEMORY,
    METRIC_SHM,
    METRIC_CPUS,
    METRIC_PIDS,
    METRIC_GPU_MEMORY,
    METRIC_GPU_BUSY,
    MOST_METRICS = 8
};

extern const struct metric metrics[];
extern const size_t metric_count;

void metrics_read(const struct sample *sample, double values[MOST_METRICS]);
/* Raises `*highest` to `value`. An unknown value never replaces a known one. */
void metric_raise(double *highest, double value);
/* "1.5 GiB", "12" or "0.25"; "-" if unknown. */
struct label metric_format(const struct metric *metric, double value);
json_t *metric_to_json(const struct metric *metric, double value);
/* Reads each metric's key from a JSON object. One that is missing or null is unknown. */
void metrics_from_json(struct field_reader *reader, const json_t *object, double values[MOST_METRICS]);
