/* The flags of the commands that take no settings. */
#pragma once

#include "base/error.h"

/* Prints `help` if that is what is asked for. */
bool answered_help(char *const *argv, const char *help);
/* For a command whose only argument is --json. */
bool read_json_flag(const char *command, char *const *argv, bool *as_json, struct error *err);
