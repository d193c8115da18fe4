/* The reaper alone, in one process: `trainbox init`, and the stand-ins for tini and dumb-init. */
#pragma once

#include "base/error.h"

#include <signal.h>

enum { STATUS_COUNT = 256, SIGNAL_DROPPED = -1 };

enum standalone_placement {
    OWN_GROUP,   /* which gets the terminal if we have it */
    OWN_SESSION, /* which gets the terminal if we lead its session */
    OUR_GROUP,
};

struct standalone {
    char *const *command;
    enum standalone_placement placement;
    bool subreaper;
    bool signals_group;
    bool ends_group;     /* sends it SIGTERM when the child exits */
    bool stops_too;      /* stops itself after forwarding a job-control signal */
    bool resets_signals; /* the child starts with none blocked or ignored */
    bool leaves_folder;  /* so as not to keep its mount busy */
    bool reports_orphans;
    int parent_death_signal;
    int rewrites[NSIG]; /* what to send in place of each signal: 0 for itself, or SIGNAL_DROPPED */
    bool means_success[STATUS_COUNT];
};

/* Runs the command and gives the status to exit with. A failed exec has its errno and 126 or 127 in `err`. */
bool standalone_run(const struct standalone *init, int *status, struct error *err);
