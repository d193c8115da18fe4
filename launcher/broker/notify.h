/* The seccomp filter that turns a few of the job's calls over to the broker. */
#pragma once

#include "base/error.h"

/* Whether this process, and so its relatives, can have a listener that injects descriptors. It leaves a
 * filter that allows everything, and no_new_privs. */
bool listener_probe(struct error *err);

/* From here on the chosen calls wait for whoever holds `listener`, and fail once nobody does. */
bool listener_create(int *listener, struct error *err);
