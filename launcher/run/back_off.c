#include "run/back_off.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/signals.h"
#include "run/forward.h"

#include <poll.h>
#include <sys/wait.h>

/* With no job to pass them to, all other signals are dropped. */
static int read_stop_signal(const struct supervision *supervision)
{
    for (struct signalfd_siginfo info; read(supervision->signals, &info, sizeof info) == sizeof info;) {
        const int signal = (int)info.ssi_signo;
        if (signal_asks_for_stop(supervision->settings, signal))
            return signal;
        if (signal == SIGTSTP)
            signal_take_default(getpid(), signal);
        while (signal == SIGCHLD && waitpid(-1, NULL, WNOHANG | __WALL) > 0)
            continue;
    }
    return 0;
}

static bool pause_until(const struct supervision *supervision, int64_t until, int *signal)
{
    struct pollfd events[] = {{supervision->signals, POLLIN, 0},
                              {registry_fd(supervision->registry), POLLIN, 0}};
    do {
        poll(events, COUNT_OF(events), ms_until(until));
        if ((*signal = read_stop_signal(supervision)) ||
            (events[1].revents && registry_answer(supervision->registry, 0)))
            return false;
    } while (now_ms() < until);
    return true;
}

static bool has_other_threads(void)
{
    struct process self;
    return process_read(getpid(), &self) && self.threads > 1;
}

/* The next box is forked from this process, so a thread that is still answering `trainbox dump` gets time to
 * end. One that stays is stuck in the kernel, where it holds no lock of the C library's. */
bool back_off(const struct supervision *supervision, int64_t wait_ms, int *signal)
{
    const int64_t until = now_ms() + wait_ms;
    bool goes_on = pause_until(supervision, until, signal);
    while (goes_on && has_other_threads() && now_ms() < until + 3 * SECOND_MS)
        goes_on = pause_until(supervision, now_ms() + 20, signal);
    return goes_on;
}
