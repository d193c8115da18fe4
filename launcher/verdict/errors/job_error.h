/* The job's own error, such as an exception or a crash, as plain data. */
#pragma once

#include "base/text.h"
#include "proc/roles.h"

struct known_error; /* known_errors.h */

enum error_form {
    ERROR_NONE,
    ERROR_EXCEPTION, /* Python's */
    ERROR_CRASH,     /* told by the process itself: faulthandler's stack, or C++'s "terminate called" */
    ERROR_EXIT,      /* told by its parent, which knows only the status or the signal */
    ERROR_TEXT,      /* the job's last line, which is one of the known errors */
};

/* A line of Python. `file` is "" and `line` is 0 if unknown. */
struct source_line {
    char file[384];
    uint32_t line;
    bool is_users; /* and not a library's */
};

/* The strings come from the job. They hold any bytes, are cut to fit, and are "" if unknown. */
struct job_error {
    enum error_form form;
    const struct known_error *known; /* or NULL */
    char type[96];                   /* "KeyError", or a C++ class */
    char message[1024];              /* its first line */
    struct source_line where;        /* the user's innermost line, or else the innermost */
    int32_t rank;                    /* or NO_RANK */
    pid_t pid;                       /* as the job sees it, or 0 */
    int signal;                      /* that the process died of, or 0 */
    bool in_worker;
    bool is_buried;   /* under the errors that it set off in other ranks */
    bool is_inferred; /* the job may have survived it */
    int64_t at_ms;    /* when it had been written, at the latest */
};

struct source_line source_line_of(const char *file, uint32_t line);

/* words.c: these append to a line. */

/* "a worker of rank 1", "the job" */
void describe_who(int32_t rank, bool in_worker, struct text *line);
/* " at train.py:16", or nothing */
void describe_where(const struct source_line *where, struct text *line);
/* "rank 1 raised KeyError: 'label' at train.py:16" */
void describe_error(const struct job_error *error, struct text *line);
