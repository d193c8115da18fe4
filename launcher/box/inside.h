/* What init and the job do before the job's exec. */
#pragma once

#include "box/box.h"
#include "box/handshake.h"

struct inside {
    const struct box_request *request;
    const struct box *box;
    pid_t supervisor;   /* its pid outside the box */
    int control, start; /* the inner ends */
};

/* In the new child: sets the box up, forks the job, and goes on as its init. */
__attribute__((noreturn)) void inside_become_init(const struct inside *inside);

/* In init's child. */
__attribute__((noreturn)) void inside_become_job(const struct inside *inside);

/* Tells the supervisor of the failure, and exits. */
__attribute__((noreturn)) void inside_give_up(const struct inside *inside, enum ability refused,
                                              const struct error *err);
