/* Asking systemd, by running busctl: libsystemd cannot be linked statically. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* How long systemd gets for each step. */
#define SYSTEMD_PATIENCE_SECONDS 10

enum bus { SYSTEM_BUS, USER_BUS };

/* As busctl prints it, without the newline: "b true". */
struct reply {
    char text[512];
};

/* The arguments are the words of `format`'s result, so none of them can hold a space. */
bool bus_ask(enum bus bus, struct reply *reply, struct error *err, const char *format, ...) PRINTF_LIKE(4);
