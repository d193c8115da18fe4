/* Telling a job that has stalled from one that is slow, suspended or waiting for its user. Pure: it makes no
 * system call. docs/troubleshooting.md gives the rules in the user's terms. */
#pragma once

#include "monitor/look.h"

enum progress_level {
    PROGRESS_MOVING,
    PROGRESS_UNDECIDED,  /* nothing has moved for --stall, and the last sign of life is getting old */
    PROGRESS_NOT_MOVING, /* something that may be work goes on */
    PROGRESS_STALLED,
};

enum { STATES_KEPT = 8 };

enum wait_proof {
    NOT_WAITING,
    WAITS_BY_STACK,  /* it is in the same call of a collective or a device sync */
    MAY_BE_SPINNING, /* it is busy in the same call, and only its native stack can tell */
};

struct tracked {
    struct observed last;
    uint32_t runnable_looks;
    uint64_t states[STATES_KEPT]; /* the latest; a polling loop keeps coming back to a few */
    size_t states_seen;
    enum wait_proof proof;
};

/* An amount that is held against a rate. */
struct rate_meter {
    int64_t since_ms;
    uint64_t amount;
};

/* Times are since the job started. Starts as {.stall_ms = ...}. */
struct progress {
    int64_t stall_ms;
    int64_t at_ms;      /* of the last look */
    int64_t moved_ms;   /* of the last one that saw certain progress */
    int64_t slack_ms;   /* how much earlier that progress may have ended */
    int64_t spun_ms;    /* ... that saw work which may be a spinning wait */
    int64_t stirred_ms; /* ... that saw anything which may be work */
    int64_t active_ms;  /* ... that saw any CPU time or data at all, polling included */

    int64_t look_cpu_us; /* of the last look */

    uint32_t examinations; /* since `moved_ms`; they all agreed */
    uint64_t spin_state;   /* what they found */

    struct {
        struct tracked *items;
        size_t count;
    } processes;
    struct traffic traffic, own_traffic;
    struct rate_meter any_cpu, own_cpu, bulk_data, more_than_logs;
    bool has_waiting_trainer;
    struct peers peers;
};

void progress_update(struct progress *progress, const struct look *look);
/* Instead of that, for a job with --heartbeat. */
void progress_update_by_heartbeat(struct progress *progress, int64_t at_ms, bool has_beaten);
void progress_free(struct progress *progress);

/* A loop that is always found in the same wait may still go round. So before a trainer's CPU time is put down
 * to waiting, it is examined a few times: see spin.h. */
bool progress_wants_examination(const struct progress *progress);
void progress_add_examination(struct progress *progress, uint64_t spin_state);

bool progress_wants_close_look(const struct progress *progress);
/* When to look next, after a look that took `cost_us`. */
int64_t progress_next_look_ms(const struct progress *progress, int64_t cost_us);

/* How long this box has gone without progress, and without anything that may be work. */
struct stillness {
    int64_t unmoved_ms, stuck_ms;
};

struct stillness progress_stillness(const struct progress *progress);
/* This also takes the peers into account. */
enum progress_level progress_level(const struct progress *progress);
