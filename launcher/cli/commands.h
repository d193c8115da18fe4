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
/* For a command whose only argument is --json. */
bool read_json_flag(const char *command, char *const *argv, bool *as_json, struct error *err);

/* Fails if a flag is among the words, and otherwise goes past a leading "--". */
bool refuse_flags(const char *command, char *const **argv, struct error *err);

/* `word` is the name of one of the caller's live boxes, its supervisor's pid, or its run's id. */
bool find_box(const char *word, struct live_box *box, struct error *err);
/* The same, for a command whose one argument that is. */
bool pick_box(const char *command, char *const *argv, struct live_box *box, struct error *err);
