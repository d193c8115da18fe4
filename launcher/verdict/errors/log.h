/* From the end of a job's log to the error that its failure began with. Pure. */
#pragma once

#include "verdict/evidence.h"

/* Whether an error ended its process. Jobs also print a traceback and carry on. */
enum fatality {
    LOOKS_CAUGHT,   /* its traceback starts within a function, as one that a handler prints does */
    LOOKS_UNCAUGHT, /* it starts at the top of the program */
    IS_FATAL,       /* a crash, a launcher's word, or what only an uncaught exception prints */
};

struct logged_error {
    struct job_error error;
    enum fatality fatality;
    size_t offset;      /* in the log */
    size_t lines_after; /* of ordinary output: what is no part of an error or of a program's exit */
    bool is_root;       /* torchrun calls it the root cause */
};

/* Starts as {0}. */
struct logged_errors {
    struct logged_error *items;
    size_t count;
    size_t ordinary_offset; /* of the last line of ordinary output */
    /* When that line and the log's last byte had been written. The caller fills in all times. */
    int64_t ordinary_ms, written_ms;
};

/* traceback.c: finds the errors in `log`, which may hold any bytes. */
void errors_parse(const char *log, size_t length, struct logged_errors *errors);
void logged_errors_free(struct logged_errors *errors);

/* first_error.c: the error that the failure of an attempt began with, or one of ERROR_NONE. `failed_ms` is
 * when the job ended or fell still. */
struct job_error find_first_error(const struct logged_errors *errors, const struct ending *ending,
                                  int64_t failed_ms);

/* log_lines.c */

enum { LONGEST_LOG_LINE = 2048 };

/* One line of a log, without its colours and the labels that launchers put in front. */
struct log_line {
    char bytes[LONGEST_LOG_LINE];
    const char *text;   /* points into `bytes`, after the indentation */
    size_t indentation; /* a group of exceptions has a bar in its margin, which counts too */
    bool has_bar;
    int32_t rank;  /* or NO_RANK */
    pid_t pid;     /* or 0 */
    bool is_fatal; /* it has a label that only the traceback of an uncaught exception gets */
};

/* Reads the line that starts at `at`, and returns where the next one starts. */
size_t log_line_read(const char *log, size_t length, size_t at, struct log_line *line);
/* Whether it is the kind of line that libraries and launchers print as a process exits. */
bool log_line_is_epilogue(const struct log_line *line);

/* What follows the first `marker` in `text`, or NULL. It takes NULL too. */
const char *text_after(const char *text, const char *marker);
/* The number that follows it, or -1. */
int32_t number_after(const char *text, const char *marker);
