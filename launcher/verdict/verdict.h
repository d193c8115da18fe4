/* Why an attempt ended as it did, and what to try. Pure: it makes no system call. */
#pragma once

#include "base/alloc.h"
#include "settings/settings.h"
#include "verdict/evidence.h"

/* Why a run ended. */
enum cause {
    CAUSE_OK,
    CAUSE_FAILED,
    CAUSE_NOT_STARTED,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_SHM_FULL,
    CAUSE_PIDS_LIMIT,
    CAUSE_OPEN_FILES_LIMIT,
    CAUSE_DISK_FULL,
    CAUSE_MAP_LIMIT,
    CAUSE_GPU_FAULT,
    CAUSE_CRASHED,
    CAUSE_KILLED,
    CAUSE_STOPPED,
    CAUSE_TIMEOUT,
    CAUSE_STALLED,
    CAUSE_UNKILLABLE,
    CAUSE_RUNNING, /* these two only in a record of the history */
    CAUSE_LOST,
    CAUSE_UNKNOWN, /* only in a report that a later release saved */
    CAUSE_COUNT,
};

/* Scripts read these words, in JSON. */
const char *cause_name(enum cause cause);

struct facts {
    const struct settings *settings;
    const struct ending *ending;
    const struct evidence *evidence;
};

/* Starts as {0}. `summary` is one line with no newline. The lines of the others begin with two spaces. */
struct explanation {
    struct text summary, evidence, advice;
};

enum verbosity {
    PRINT_NOTHING,
    PRINT_SUMMARY, /* the rest was shown when it happened */
    PRINT_ALL,
    PRINT_AS_ERROR, /* all, even under --quiet */
};

struct verdict {
    enum cause cause;
    int status; /* 128+N for signal N */
    int signal; /* to die of, or 0 */
    bool worth_retrying;
    bool is_bound_to_recur; /* for --restart-on transient */
    struct job_error error;
    int64_t failed_ms; /* when the trouble began, since the job started */
    enum verbosity verbosity;
    struct explanation explanation;
    struct positions positions; /* of the trainers shortly before the end, if known */
    struct strings notes;       /* lines that are worth showing though they are not why the job ended */
};

struct verdict verdict_reach(const struct facts *all);
void verdict_free(struct verdict *verdict);

/* For a job that is stalled or not moving, while that lasts. `facts->ending` is not read. */
void explain_stall(const struct facts *facts, struct explanation *explanation);

/* The explanation as log_lines() takes it. */
void explanation_join(const struct explanation *explanation, struct text *lines);
void explanation_free(struct explanation *explanation);
