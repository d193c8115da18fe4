/* Job control and signals: what reaches the supervisor goes on to the job, once, and what the terminal does
 * to the job comes back to the shell. */
#pragma once

#include "run/terminal.h"
#include "settings/settings.h"
#include "verdict/evidence.h"

#include <sys/signalfd.h>

struct relay {
    const struct settings *settings;
    int control; /* to init */
    struct terminal terminal;
    bool suspend_forwarded, job_exited;
};

void relay_signal(struct relay *relay, const struct signalfd_siginfo *signal, struct ending *ending);
void relay_job_suspended(struct relay *relay, int signal);
void relay_job_exited(struct relay *relay);

/* Whether a signal sent to trainbox asks for the job's end. */
bool signal_asks_for_stop(const struct settings *settings, int signal);
