/* Entering a running box from outside, for `trainbox exec`.
 *
 * The supervisor only tells what the box is. The entering process does the rest with its own rights, so it
 * can gain nothing that it did not have, and nothing that goes wrong in it can reach the supervisor. */
#pragma once

#include "box/box.h"

struct entry {
    struct process init, job;
    int namespaces; /* the CLONE_NEW* flags of those that the box made */
    bool has_broker, has_watchdog, denies_huge_pages;
    struct sandbox *sandbox;
    struct strings environment;
};

/* In a child of the supervisor, whose environment it changes. Appends a JSON object, and then each of the
 * job's variables, which may hold any bytes. Every one of them ends in a NUL. */
bool entry_encode(const struct box *box, struct text *answer);
/* Call entry_free() whatever the result. */
bool entry_decode(const struct text *answer, pid_t supervisor, struct entry *entry, struct error *err);
void entry_free(struct entry *entry);

/* Gives this process the job's limits, files, namespaces and privileges, and closes all descriptors but the
 * standard three and `kept`. Only its children are in the box's PID namespace, so the job never sees a
 * process that has more privilege than itself. Logs one line on what cannot be joined. */
bool entry_join(const struct entry *entry, int kept, struct error *err);
