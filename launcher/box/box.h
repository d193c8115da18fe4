/* One attempt's box, as the supervisor holds it.
 *
 *   box_build()    everything is in place, and the job waits just before its exec
 *   box_release()  the job runs
 *   box_destroy() */
#pragma once

#include "base/signals.h"
#include "box/hook/hook.h"
#include "box/keeper.h"
#include "box/privileges/sandbox.h"
#include "broker/broker.h"
#include "cgroup/limits.h"
#include "plan/plan.h"
#include "proc/process.h"

struct box_request {
    const struct settings *settings;
    const struct sandbox *sandbox;
    const struct caller_signals *caller_signals;
    const char *name;
    uint32_t attempt;      /* from 1 */
    struct keeper *keeper; /* zeroed for the first attempt; keeper_stop() it after the last */
    const struct python_hook *hook;
};

struct box {
    const struct box_request *request; /* set once it is built */

    struct plan plan;
    struct limits *limits;   /* NULL without cgroups */
    struct broker *broker;   /* NULL without one */
    pid_t init;              /* 0 once it is reaped, or has nothing left to do */
    pid_t exiting_init;      /* the same process after that, until box_destroy() reaps it; or 0 */
    pid_t job;               /* as the supervisor sees it */
    int channel;             /* to init: see `struct message` in init/init.h */
    int handshake;           /* to init and the job, until its exec: see inside.h */
    int shm;                 /* the job's /dev/shm, opened with O_PATH; -1 if there is none */
    bool is_last;            /* no later attempt needs the caller's descriptors */
    struct processes others; /* the supervisor's children that are not part of the box */
};

/* Builds the best box that the host allows, and notes in `host` what it refused. All signals must be blocked,
 * and no other thread may be running. On failure nothing is left to destroy. */
bool box_build(const struct box_request *request, struct host *host, struct box *box, struct error *err);
bool box_release(struct box *box, struct error *err);

/* Once the job has exited: whether that was a failed exec, and why. */
bool box_exec_failed(const struct box *box, struct error *err);

/* Kills whatever is left of the box without init's help. What outlasts that is left in `survivors`. */
void box_kill(struct box *box, struct processes *survivors);
void box_destroy(struct box *box);

/* The features whose mechanism --verbose, `doctor` and the report name. */

enum feature {
    FEATURE_SHM,
    FEATURE_MEMORY,
    FEATURE_SWAP,
    FEATURE_PIDS,
    FEATURE_CPUS,
    FEATURE_CPUSET,
    FEATURE_REAPING,
    FEATURE_IPC,
    FEATURE_USER,
    FEATURE_NETWORK,
    FEATURE_COUNT,
};

/* Scripts read these words, in JSON. */
const char *feature_name(enum feature feature);
/* A constant string: it outlives the box. */
const char *feature_mechanism(const struct box *box, enum feature feature);

void mechanisms_log_verbose(const struct box *box);
