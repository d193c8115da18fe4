/* The mechanism that each feature got, in the words of --verbose, doctor and the report. */
#pragma once

#include "box/box.h"

enum feature {
    FEATURE_SHM,
    FEATURE_MEMORY,
    FEATURE_SWAP,
    FEATURE_PIDS,
    FEATURE_CPUS,
    FEATURE_CPUSET,
    FEATURE_REAPING,
    FEATURE_IPC,
    FEATURE_USER,
    FEATURE_NETWORK,
    FEATURE_COUNT,
};

/* Scripts read these words, in JSON. */
const char *feature_name(enum feature feature);
/* A constant string: it outlives the box. */
const char *feature_mechanism(const struct box *box, enum feature feature);

void mechanisms_log_verbose(const struct box *box);
