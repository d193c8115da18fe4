/* One file a command. Each takes the words after its name, and returns the status to exit with, or
 * COMMAND_FAILED after filling in `err`. */
#pragma once

#include "base/error.h"

enum { COMMAND_FAILED = -1 };

typedef int command_fn(char *const *argv, struct error *err);

command_fn command_run;
command_fn command_init, command_tini, command_dumb_init;
command_fn command_config;
command_fn command_doctor;
command_fn command_ps;
command_fn command_stop;
command_fn command_dump;
command_fn command_report;
