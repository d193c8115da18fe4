/* The broker's own process.
 *
 * On `channel` the job sends a `hello`, gets an `answer`, and then sends its seccomp listener with one byte.
 * Any other message, at any time, tells the broker to stop. */
#pragma once

#include "broker/broker.h"
#include "broker/links.h"

#include <stdatomic.h>

struct hello {
    pid_t pid;
    uint64_t capabilities;
    const struct hello *address; /* of this struct; the broker tests that it can read it */
};

struct answer {
    bool ready;
    struct link_target sample_link; /* the job tests that it can follow this */
    struct error err;               /* unless ready */
};

/* Shared with the supervisor and its other children. */
struct broker_state {
    _Atomic uint64_t named_bytes;
    /* To have `named_bytes` counted anew, raise `counts_asked` and write to the broker's eventfd, `wake`. */
    _Atomic uint64_t counts_asked, counts_answered;
    atomic_int failure; /* see broker_failure() */
    atomic_bool swept;
};

/* `opener` may be -1. */
__attribute__((noreturn)) void server_run(const struct broker_request *request, int channel, int opener,
                                          int wake, struct broker_state *state);
