/* How a run ended, as --report saves it. docs/reports.md describes the format.
 *
 * A run calls report_target_open() and report_begin() before the job starts, report_end_attempt() after each
 * attempt, and report_write() and report_to_termination_log() at the end. */
#pragma once

#include "base/alloc.h"
#include "explain/report/timeline.h"
#include "plan/rank.h"

enum cause {
    CAUSE_OK,
    CAUSE_FAILED,
    CAUSE_NOT_STARTED,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_SHM_FULL,
    CAUSE_PIDS_LIMIT,
    CAUSE_OPEN_FILES_LIMIT,
    CAUSE_CRASHED,
    CAUSE_KILLED,
    CAUSE_STOPPED,
    CAUSE_TIMEOUT,
    CAUSE_STALLED,
    CAUSE_UNKILLABLE,
    CAUSE_COUNT,
};

/* Scripts read these words, in JSON. */
const char *cause_name(enum cause cause);

enum { REPORT_MAX_ATTEMPTS = 100 };

struct report_attempt {
    uint64_t number; /* from 1 */
    int exit_code;
    enum cause cause;
    char *summary;
    int64_t start_ms, end_ms; /* on the timeline */
};

struct report_mechanism {
    char *feature, *mechanism;
};

/* Starts as {0}, and owns its strings. They may hold any bytes, but never a value from the environment.
 * Times that end in `_at` are wall_clock_ms(). */
struct report {
    /* Of the last attempt. */
    int exit_code; /* 128+N for signal N */
    enum cause cause;
    char *summary;
    struct strings evidence, advice; /* one line each */
    int64_t failed_at; /* of the failure itself, which may be long before the end; 0 means at the end */
    struct {
        struct report_mechanism *items;
        size_t count;
    } mechanisms;

    struct {
        uint64_t memory, shm, pids;
    } peak; /* report_add_sample() raises these; so may the caller, from the kernel's own figures */
    struct {
        uint64_t memory, shm, pids;
        double cpus;
    } limits; /* 0 for none */
    struct timeline timeline;
    struct {
        struct report_attempt *items; /* the first and the latest, REPORT_MAX_ATTEMPTS in all */
        size_t count;
    } attempts;

    /* From report_begin(). */
    char *name, *host;
    struct strings command;
    char *job; /* NULL outside a scheduler */
    bool has_rank;
    uint32_t rank, ranks; /* `ranks` counts all nodes, and is 0 if unknown */
    int64_t started_at, ended_at;
};

/* Milliseconds since 1970. For a failure at `then` by now_ms(): wall_clock_ms() - (now_ms() - then). */
int64_t wall_clock_ms(void);

/* `name` may be NULL. */
void report_begin(struct report *report, const char *name, const struct strings *command,
                  const struct rank *rank);
void report_add_sample(struct report *report, struct timeline_point sample);
/* Replaces what an earlier attempt set for that feature. */
void report_set_mechanism(struct report *report, const char *feature, const char *mechanism);
/* Adds the attempt and makes it the outcome of the run. It empties `evidence` and `advice` and sets
 * `failed_at` to now, so fill those in afterwards. The two times are on the timeline. */
void report_end_attempt(struct report *report, int exit_code, enum cause cause, const char *summary,
                        int64_t start_ms, int64_t end_ms);
void report_free(struct report *report);

/* Where a report goes. NULL stands for no --report, in every function here. */
struct report_target;

/* Before the job starts: expands %h, %r and %j in `pattern`, which may be NULL, and checks that a report can
 * be written there. It holds no folder open, and leaves no file. */
bool report_target_open(const char *pattern, const struct rank *rank, struct report_target **target,
                        struct error *err);
void report_target_free(struct report_target *target);

/* A failure is only warned about. The wait for a disk or a reader is bounded, but may last many seconds, and
 * it takes a child process: call this while no job runs, and while nobody else reaps children. */
void report_write(const struct report_target *target, const struct report *report);

/* In a Kubernetes pod, adds the verdict to what `kubectl describe pod` shows. Elsewhere it does nothing. */
void report_to_termination_log(const struct report *report);
