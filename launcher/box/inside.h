/* What init and the job do before the job's exec. */
#pragma once

#include "base/channel.h"
#include "box/box.h"
#include "plan/host.h"

/* How a box starts. Init and the job share the inner end of the handshake socket.
 *
 *   supervisor ─ go ─► init     only with a new user namespace, once its ids are mapped
 *   init, job ─ ready or failed ─► supervisor
 *   supervisor ─ go ─► job
 *   job ─ failed ─► supervisor  only if exec fails */

enum handshake_kind { INIT_READY, JOB_READY, FAILED };

struct handshake {
    enum handshake_kind kind;
    enum ability refused; /* for FAILED */
    struct error error;
};

static inline bool handshake_send(int channel, const struct handshake *message, int fd)
{
    return channel_send(channel, message, sizeof *message, fd);
}

struct inside {
    const struct box_request *request;
    const struct box *box;
    pid_t supervisor;       /* its pid outside the box */
    int channel, handshake; /* the inner ends of those two sockets of `struct box` */
    bool awaits_id_maps;    /* it is the first process of a new user namespace */
};

/* Runs in the supervisor's new child: sets the box up, forks the job, and goes on as its init. */
__attribute__((noreturn)) void inside_become_init(const struct inside *inside);

/* Runs in the supervisor's new child, in place of that: goes on as the keeper (see keeper.h). */
__attribute__((noreturn)) void inside_become_keeper(const struct inside *inside);

/* Runs in the process that init forked for the job: drops privileges, waits for the supervisor's go, and
 * execs the command. */
__attribute__((noreturn)) void inside_become_job(const struct inside *inside);

/* Just before and just after an execvp() of `program`. */
void restore_terminal_stops(void);
void explain_exec_failure(const char *program, struct error *err);

/* Tells the supervisor of the failure, and exits. */
__attribute__((noreturn)) void inside_fail(const struct inside *inside, enum ability refused,
                                           const struct error *err);

/* In the job: turns the caller's environment into the job's. */
bool environment_apply(const struct box_request *request, const struct plan *plan, struct error *err);
