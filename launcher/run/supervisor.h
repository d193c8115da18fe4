/* A whole run: each attempt's box, from building it to verbosity how it ended. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

/* How trainbox is to end. */
struct run_result {
    int status;
    int signal; /* to die of, or 0 */
};

/* Fails if the job never started. */
bool supervisor_run(const struct settings *settings, struct run_result *result, struct error *err);
