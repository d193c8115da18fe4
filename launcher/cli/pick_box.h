/* The one argument of `stop` and `dump`. */
#pragma once

#include "control/client.h"

/* Finds the caller's box by its name, or else by its supervisor's pid. */
bool pick_box(const char *command, char *const *argv, struct live_box *box, struct error *err);
