/* The table of known errors. docs/errors.md lists it: run `make errors-table` after a change. */
#pragma once

#include "verdict/verdict.h"

enum restart_helps {
    RESTART_MAY_HELP,
    RESTART_HELPS_LATER,      /* so it may fail in the same place many times, and then succeed */
    RESTART_HELPS_IF_CROWDED, /* later if a neighbour held the GPU's memory, and otherwise never */
    RESTART_IS_FUTILE,
};

/* Some texts mean one thing only if a certain library raised them. */
struct library {
    const char *name, *files; /* a pattern for fnmatch() with FNM_EXTMATCH */
};

struct known_error {
    const char *kind; /* scripts read this word, in JSON; rows for different frameworks may share it */
    /* Patterns for fnmatch(), of which one must match the whole of "Type: message", or of a later line of the
     * message. */
    const char *patterns[7];
    const struct library *raised_in;
    bool is_result;       /* of a failure in another process */
    bool is_often_caught; /* by programs that try one thing and fall back on another */
    enum restart_helps restart;
    enum cause cause; /* of a job that fails with it; left out for `failed` */
    const char *cure; /* a line or two; NULL if the traceback says it all, or if its cause has advice */
    /* A variable to try, as NAME=VALUE, and what that does. It is left out if the job already has it. */
    const char *variable, *effect;
};

/* The first row that matches wins. */
extern const struct known_error known_errors[];
extern const size_t known_error_count;

/* Both give NULL if there is none. `file` is "" if unknown. */
const struct known_error *known_error_match(const char *line, const char *file);
const struct known_error *known_error_of_kind(const char *kind);

static inline bool error_is_kind(const struct job_error *error, const char *kind)
{
    return error->known && equal(error->known->kind, kind);
}

static inline bool error_is_result(const struct job_error *error)
{
    return error->known && error->known->is_result;
}
