/* Forwarding signals and job control. A signal that reaches the supervisor goes on to the job, once. When the
 * terminal stops the job, trainbox stops too, so that the shell notices. */
#pragma once

#include "run/terminal.h"
#include "settings/settings.h"
#include "verdict/evidence.h"

#include <sys/signalfd.h>

struct forwarder {
    const struct settings *settings;
    int channel; /* to init */
    int64_t started_at;
    struct terminal terminal;
    bool suspend_forwarded, job_exited;
};

/* Returns true for --checkpoint-signal, which is not forwarded here: the monitor finds who must get it. */
bool forward_signal(struct forwarder *forwarder, const struct signalfd_siginfo *signal,
                    struct ending *ending);
void forward_job_suspended(struct forwarder *forwarder, int signal);
void forward_job_exited(struct forwarder *forwarder);

/* Whether a signal sent to trainbox asks for the job's end. */
bool signal_asks_for_stop(const struct settings *settings, int signal);
