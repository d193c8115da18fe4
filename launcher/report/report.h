/* How a run ended, as --report saves it. docs/reports.md describes the format. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"
#include "base/text.h"
#include "plan/rank.h"
#include "report/gpus.h"
#include "report/metrics.h"
#include "timing/summary.h"
#include "verdict/verdict.h"

enum { TIMELINE_MAX_POINTS = 1024 };

/* What the job used, as the highest value of each metric among the samples since the point before. */
struct timeline_point {
    int64_t time_ms; /* since the run began; later attempts carry on from earlier ones */
    double values[MOST_METRICS];
};

/* Its size is bounded however long the job runs. It starts as {0}. */
struct timeline {
    struct timeline_point *items;
    size_t count;
    int64_t step_ms; /* samples within one step share a point; it doubles whenever the points run out */
};

void timeline_append(struct timeline *timeline, struct timeline_point sample);
void timeline_free(struct timeline *timeline);

enum { REPORT_MAX_ATTEMPTS = 100 };

struct report_attempt {
    uint64_t number; /* from 1 */
    int exit_code;
    char *cause_name, *summary;
    int64_t start_ms, end_ms; /* on the timeline */
};

struct report_mechanism {
    char *feature, *mechanism;
};

/* One GPU that the job used, in any attempt. A size of 0 is unknown. */
struct report_gpu {
    uint32_t index;
    char uuid[48], name[64];
    bool is_guess; /* see struct gpu_use */
    uint64_t memory_total;
    uint64_t memory_peak, card_peak; /* the job's own, and everybody's */
    double busy;                     /* the mean over `busy_over_ms`, or NAN */
    int64_t busy_over_ms;
    struct numbers ranks;
    struct timeline
        timeline; /* of the two GPU metrics. Without a `memory_peak`, memory is the whole card's. */
};

/* What the record of an unfinished run holds, so that a reader can tell whether the run is lost, and why. */
struct presence {
    char boot_id[40];
    uint64_t pid_namespace; /* its inode */
    pid_t pid;              /* of the supervisor */
    uint64_t start_ticks;
    int64_t next_update_at;
    struct ceiling memory; /* the limit that trainbox shares with the job; its size is 0 if unknown */
    bool stalled;
};

enum { RUN_ID_LENGTH = 12 };

/* Starts as {0}, and owns its strings. They may hold any bytes, but never a value from the environment.
 * Times that end in `_at` are wall_clock_ms(). */
struct report {
    /* Of the last attempt. */
    int exit_code; /* 128+N for signal N */
    enum cause cause;
    char *unknown_cause; /* its name, if `cause` is CAUSE_UNKNOWN */
    char *summary;
    struct strings evidence, advice; /* one line each */
    json_t *error;                   /* as it is saved, or NULL */
    struct positions positions;      /* of the trainers, if their stacks were taken shortly before the end */
    struct timing timing;
    int64_t failed_at; /* of the failure itself, which may be long before the end */
    struct {
        struct report_mechanism *items;
        size_t count;
    } mechanisms;

    double peak[MOST_METRICS];   /* the highest of the samples, or of the kernel's own figures */
    double limits[MOST_METRICS]; /* 0 or NAN for none */
    struct timeline timeline;
    struct {
        struct report_gpu *items;
        size_t count;
    } gpus;
    struct {
        struct report_attempt *items; /* the first and the latest, REPORT_MAX_ATTEMPTS in all */
        size_t count;
    } attempts;

    /* From report_begin(). */
    char *name, *host;
    struct strings command;
    char *job; /* NULL outside a scheduler */
    bool has_rank;
    uint32_t rank, ranks;         /* `ranks` counts all nodes, and is 0 if unknown */
    int64_t started_at, ended_at; /* for an unfinished run, `ended_at` is when it was last seen */
    char *id;

    /* Each may be NULL. */
    char *folder, *log;
    uint64_t log_start; /* the log's size when the run began */
    struct presence presence;
};

/* Whether the run is still going on, or was lost. It then has a `presence`, and no `exit_code`. */
static inline bool report_is_unfinished(const struct report *report)
{
    return report->cause == CAUSE_RUNNING || report->cause == CAUSE_LOST;
}

/* The caller sets `name`, `folder` and `log` afterwards. */
void report_begin(struct report *report, const struct strings *command, const struct rank *rank);
void report_add_sample(struct report *report, struct timeline_point sample);
/* Replaces what an earlier attempt set for that feature. */
void report_set_mechanism(struct report *report, const char *feature, const char *mechanism);
/* Adds the attempt and makes it the outcome of the run. It empties `evidence`, `advice`, `error` and
 * `positions` and sets `failed_at` to now, so fill those in afterwards. The two times are on the timeline. */
void report_end_attempt(struct report *report, int exit_code, enum cause cause, const char *summary,
                        int64_t start_ms, int64_t end_ms);
void report_set_error(struct report *report, const struct job_error *error);
/* Appends the lines of an explanation to `evidence` or `advice`. */
void report_add_lines(struct strings *list, const struct text *lines);
const char *report_cause_name(const struct report *report);
int64_t report_duration_ms(const struct report *report);
void report_free(struct report *report);

/* Reports as JSON. Fields are only ever added, and a reader passes over those that it does not know. */

enum { REPORT_VERSION = 1, REPORT_MAX_BYTES = 8 << 20 };

/* Appends one line, which is always within REPORT_MAX_BYTES. */
void report_encode(const struct report *report, struct text *json);
json_t *report_to_json(const struct report *report);

/* For any bytes at all. The caller frees `report`, after a failure too. */
bool report_decode(const char *json, size_t length, struct report *report, struct error *err);
bool report_read(const char *path, struct report *report, struct error *err);
/* Like report_read(), but enough only for a list of runs. It may leave out the attempts, all of the verdict
 * but its summary, the GPUs, the timing and the timeline, which are nearly all of a long run's report. */
bool report_read_head(const char *path, struct report *report, struct error *err);
