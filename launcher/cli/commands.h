/* One file a command. Each takes the words after its name, and returns the status to exit with, or
 * COMMAND_FAILED after filling in `err`. */
#pragma once

#include "base/error.h"
#include "control/client.h"

enum { COMMAND_FAILED = -1 };

typedef int command_fn(char *const *argv, struct error *err);

command_fn command_run;
command_fn command_init, command_tini, command_dumb_init;
command_fn command_config;
command_fn command_doctor;
command_fn command_ps;
command_fn command_logs;
command_fn command_exec;
command_fn command_stop;
command_fn command_dump;
command_fn command_top;
command_fn command_report;

/* arguments.c */

/* Prints `help` if that is what is asked for. */
bool answered_help(char *const *argv, const char *help);

/* A row of a command's flags. The list ends with {0}. It has either `is_given` or `value`. */
struct flag {
    const char *name, *letter; /* "--timeout", and "-t" or NULL */
    bool *is_given;
    const char **value; /* from `-t 5`, `-t5` or `--timeout=5`; "" if the value is missing */
};

/* Sets the flags that `argv` has, and appends its other words to `words`. That is NULL for a command that
 * takes none. After "--" nothing is a flag. */
bool read_arguments(const char *command, char *const *argv, const struct flag *flags, struct strings *words,
                    struct error *err);

/* `word` is the name of one of the caller's live boxes, its supervisor's pid, or its run's id. */
bool find_box(const char *word, struct live_box *box, struct error *err);
/* The same, for a command that takes that one word. */
bool pick_box(const char *command, const struct strings *words, struct live_box *box, struct error *err);
