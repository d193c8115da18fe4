/* The supervisor, which is the real main of `trainbox run`. For each attempt it builds a box, runs the event
 * loop, reaches a verdict and restarts the job if it should. Then it saves the report. */
#pragma once

#include "base/error.h"
#include "run/output.h"
#include "settings/settings.h"

/* How trainbox is to end. */
struct run_result {
    int status;
    int signal; /* to die of, or 0 */
};

/* Fails if the job never started. */
bool supervisor_run(const struct settings *settings, struct output *output, struct run_result *result,
                    struct error *err);
