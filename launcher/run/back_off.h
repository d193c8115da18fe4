/* The wait between two attempts, in which the box still answers `ps` and can be stopped. */
#pragma once

#include "run/event_loop.h"

/* Returns false as soon as a stop is asked for; `*signal` is then the signal, or 0. */
bool back_off(const struct supervision *supervision, int64_t wait_ms, int *signal);
