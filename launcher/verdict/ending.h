/* How an attempt ended, as the supervisor saw it. */
#pragma once

#include "base/error.h"
#include "proc/process.h"

/* Why trainbox ended the job. Only the first reason counts. */
enum end_reason {
    END_NOT_BY_TRAINBOX,
    END_STOP_COMMAND,
    END_TIMEOUT,
    END_STALL,
    END_OOM_KILL, /* --on-oom stop */
    END_MEMORY,   /* by the watchdog */
    END_PIDS,     /* by the watchdog */
    END_INIT_LOST,
    END_BROKER_LOST,
};

struct ending {
    enum end_reason reason;
    int wait_status; /* of the main process; SIGKILL if it was never seen to exit */
    int64_t duration_ms;
    int outside_stop;         /* the last signal that asked for a stop, Ctrl-C included; or 0 */
    uint64_t forwarded;       /* bit N-1 for each signal N that came from outside */
    bool stop_requested;      /* by `trainbox stop`, even if the job was ending anyway */
    uint64_t largest_process; /* the highest resident size that any process reached, where it is known */
    bool exec_failed;
    struct error exec_error;
    struct processes unkillable;
};
