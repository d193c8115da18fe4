/* A box's answers to `ps` and `dump`. They read /proc, which takes time, so each is written by a thread. A
 * child process would not do: under Yama only an ancestor of the job may read its memory. */
#pragma once

#include "base/alloc.h"
#include "control/address.h"

struct box_facts {
    const char *name;
    const struct strings *command;
    uint64_t memory; /* 0 if it is not known */
    pid_t init;      /* 0 between attempts */
};

/* Takes over `client`, and copies what it needs. Too many at once get no answer. */
void reply_start(int client, enum request request, const struct box_facts *facts);
