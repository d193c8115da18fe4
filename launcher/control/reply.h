/* A box's answers to `ps` and `dump`. They read /proc, which can block, so each is written by a thread. */
#pragma once

#include "control/address.h"
#include "report/report.h"

/* A thread can outlast the run, so it has its own copy of everything. */
struct reply {
    int client;
    enum control_request request;
    pid_t init; /* 0 between attempts */
    double values[MOST_METRICS];
    json_t *progress, *gpus; /* each may be NULL */
    json_t *identity;        /* what a status says of the run itself */
};

/* Takes over what `reply` holds, and fills in its `identity` from the report. */
void reply_start(struct reply reply, const struct report *report);
