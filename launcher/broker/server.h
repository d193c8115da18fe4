/* The broker's own process.
 *
 * On `channel` the job sends a hello, gets a answer, and sends its listener with one byte. Any other
 * message, at any time, tells the broker to stop. */
#pragma once

#include "broker/broker.h"
#include "broker/links.h"

#include <stdatomic.h>

struct hello {
    pid_t pid;
    uint64_t capabilities;
    const struct hello *address; /* of this in the job's memory, for the broker to try reading it */
};

struct answer {
    bool ready;
    struct link_target sample_link; /* for the job to try following a link */
    struct error err;               /* unless ready */
};

/* Shared with the supervisor and its other children. */
struct broker_state {
    _Atomic uint64_t named_bytes;
    atomic_int failure; /* see broker_failure() */
    atomic_bool swept;
};

/* `opener` may be -1. */
__attribute__((noreturn)) void server_run(const struct broker_request *request, int channel, int opener,
                                          struct broker_state *state);
