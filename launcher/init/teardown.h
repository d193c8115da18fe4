/* Ending what is left of a job once its main process has exited. Parents are signalled before their children,
 * so that each can end its own properly. The steps:
 *
 *   1. Wait for the processes that a stop from outside has already reached, since they may be saving.
 *   2. Give the rest a short grace to end by themselves.
 *   3. Send the stop signal to those with no parent in the job, and later to their orphans.
 *   4. After the stop timeout, SIGKILL. */
#pragma once

#include "init/deliver.h"

struct teardown_step {
    int64_t ended_at, cpu_us;
    bool child_exited_since; /* the caller sets this as it reaps */
};

/* The caller sets the first three fields, and leaves the rest 0. */
struct teardown {
    int stop_signal;
    int64_t stop_timeout_ms;

    int64_t kill_at;               /* NEVER until a deadline has started */
    int64_t quiet_until;           /* end of the grace; 0 before it has begun */
    int64_t readers_until;         /* readers of the job's output are left alone until then */
    void *asked;                   /* a tsearch() tree of those that have had a stop signal */
    struct processes saving;       /* got a stop that was meant for the whole job; we wait for them */
    struct processes left_to_trap; /* were not signalled, because their shell's trap should do it */
    int trap_signal;
    struct recipients stopped; /* what the teardown itself had to signal */
    struct teardown_step last_step;
};

/* Sends a stop signal to the job, and notes who got it, so that teardown_step() does not signal them
 * again. */
void teardown_ask(struct teardown *teardown, pid_t main, int signal);
/* Passes a stop from outside on to those still saving, once the main process has exited. Returns whether
 * there are any. */
bool teardown_forward(struct teardown *teardown, int signal);
/* The main process died of Ctrl-C. A trainer behind it got that too, and needs no second signal while it
 * saves. */
void teardown_note_interrupt(struct teardown *teardown, pid_t group, int signal);
void teardown_start_deadline(struct teardown *teardown);

/* To be called at teardown_next_step_at(), while the main process has exited and children remain. */
void teardown_step(struct teardown *teardown);
int64_t teardown_next_step_at(const struct teardown_step *last);

/* Logs one line about the processes that had to be stopped or killed, if there were any. `killed` holds
 * examples, and `killed_count` is the full number. */
void teardown_log(const struct teardown *teardown, const struct processes *killed, size_t killed_count);
