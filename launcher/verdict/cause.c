#include "verdict/cause.h"

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        [CAUSE_OK] = "ok",
        [CAUSE_FAILED] = "failed",
        [CAUSE_NOT_STARTED] = "not-started",
        [CAUSE_OUT_OF_MEMORY] = "out-of-memory",
        [CAUSE_SHM_FULL] = "shm-full",
        [CAUSE_PIDS_LIMIT] = "pids-limit",
        [CAUSE_OPEN_FILES_LIMIT] = "open-files-limit",
        [CAUSE_CRASHED] = "crashed",
        [CAUSE_KILLED] = "killed",
        [CAUSE_STOPPED] = "stopped",
        [CAUSE_TIMEOUT] = "timeout",
        [CAUSE_STALLED] = "stalled",
        [CAUSE_UNKILLABLE] = "unkillable",
    };
    return names[cause];
}
