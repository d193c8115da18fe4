/* trainbox blocks every signal and reads them from a descriptor. The job gets back what the caller had. */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <stdint.h>

struct caller_signals {
    sigset_t mask;
    bool ignores_children;
};

bool signals_block_all(struct caller_signals *caller, struct error *err);
/* In the job, just before exec. */
void signals_restore(const struct caller_signals *caller);

/* A non-blocking signalfd for every signal. In a child it gives the child's own signals. */
int signals_open(struct error *err);

/* The bit that stands for a signal in a 64-bit set, as in /proc/PID/status. */
static inline uint64_t signal_bit(int signal)
{
    return (uint64_t)1 << (signal - 1);
}

/* Ctrl-C and Ctrl-\. */
static inline bool signal_interrupts(int number)
{
    return number == SIGINT || number == SIGQUIT;
}

/* Ctrl-Z, and use of the terminal from the background. */
static inline bool signal_suspends(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* Whether this process ignores the signal, as it does SIGHUP under nohup. */
bool signal_is_ignored(int number);

/* Sends the signal to `target`, which is this process or 0 for its group, and unblocks it for a moment so
 * that its default action happens. Returns unless that action ends this process. */
void signal_take_default(pid_t target, int number);
bool signal_is_pending(int number);
/* Takes a pending instance of the signal, if there is one. */
bool signal_discard(int number);
/* Waits until a child has changed state, or the time is up. */
void signal_await_child(int timeout_ms);

/* Makes this process die of the signal, without a core dump. PID 1 cannot, so there it returns 128+N. */
int signal_die_of(int number);
