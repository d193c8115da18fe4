/* The one argument of `stop` and `dump`. */
#pragma once

#include "watch/registry/client.h"

static inline bool asks_for_help(char *const *argv)
{
    return argv[0] && (equal(argv[0], "--help") || equal(argv[0], "-h"));
}

/* Finds the caller's box by its name, or else by its supervisor's pid. */
bool pick_box(const char *command, char *const *argv, struct live_box *box, struct error *err);
