/* Why a run ended, in a word. */
#pragma once

enum cause {
    CAUSE_OK,
    CAUSE_FAILED,
    CAUSE_NOT_STARTED,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_SHM_FULL,
    CAUSE_PIDS_LIMIT,
    CAUSE_OPEN_FILES_LIMIT,
    CAUSE_CRASHED,
    CAUSE_KILLED,
    CAUSE_STOPPED,
    CAUSE_TIMEOUT,
    CAUSE_STALLED,
    CAUSE_UNKILLABLE,
    CAUSE_COUNT,
};

/* Scripts read these words, in JSON. */
const char *cause_name(enum cause cause);
