#include "run/forward.h"

#include "base/clock.h"
#include "base/signals.h"
#include "init/init.h"
#include "run/terminal.h"

#include <unistd.h>

/* A detached run has no terminal to lose. torchrun would take a logout's SIGHUP for a stop, even under nohup.
 */
static bool is_dropped(const struct settings *settings, int signal)
{
    return settings->detach && signal == SIGHUP && signal != settings->stop_signal &&
           signal != settings->checkpoint_signal;
}

bool signal_asks_for_stop(const struct settings *settings, int signal)
{
    const bool usual =
        signal == SIGTERM || (signal == SIGHUP && !settings->detach) || signal_interrupts(signal);
    return (usual || signal == settings->stop_signal) && !signal_is_ignored(signal);
}

static enum message_kind route(const struct settings *settings, int signal, bool from_terminal)
{
    /* Without the box, the terminal's keys and the shell's `fg` would have reached the job's whole group. */
    const bool key = from_terminal && (signal_interrupts(signal) || signal == SIGWINCH);
    if (key || signal_suspends(signal) || signal == SIGCONT)
        return ORDER_SIGNAL_GROUP;
    return signal_asks_for_stop(settings, signal) ? ORDER_SIGNAL_STOP : ORDER_SIGNAL_MAIN;
}

/* A hangup that the main process ignores, as behind `nohup`, asks nothing of the job. */
static void note_stop(const struct forwarder *forwarder, int signal, struct ending *ending)
{
    const struct process main = {.pid = forwarder->terminal.job_group};
    if (signal == SIGHUP && !forwarder->job_exited && process_disposition(&main, signal) == IGNORES)
        return;
    ending->outside_stop = signal;
    ending->stop_ms = now_ms() - forwarder->started_at;
}

/* The eavesdropper reports a signal that the job has already had from the terminal, so it is not
 * forwarded. */
static void take_eavesdropped(struct forwarder *forwarder, int signal, struct ending *ending)
{
    if (!signal_suspends(signal))
        note_stop(forwarder, signal, ending);
    else if (!forwarder->job_exited && terminal_stopped_job(&forwarder->terminal, signal))
        message_send(forwarder->channel, ORDER_SIGNAL_GROUP, SIGCONT, 0);
}

/* Once the main process has exited, keys from the terminal act on trainbox itself. After Ctrl-C it must die
 * of SIGINT, or a shell loop around it would go on. */
static void take_key(int signal, struct ending *ending)
{
    if (signal == SIGTSTP)
        signal_take_default(getpid(), signal);
    else if (signal_interrupts(signal))
        ending->wait_status = signal;
}

bool forward_signal(struct forwarder *forwarder, const struct signalfd_siginfo *signal, struct ending *ending)
{
    const int number = (int)signal->ssi_signo;
    const bool from_terminal = signal->ssi_code == SI_KERNEL;
    /* Ignore signals that we caused ourselves: those sent to our own group, and SIGPIPE from writing a
     * message. */
    if (signal->ssi_code == SI_USER && (pid_t)signal->ssi_pid == getpid())
        return false;
    if (is_dropped(forwarder->settings, number))
        return false;
    if (forwarder->terminal.eavesdropper > 0 && (pid_t)signal->ssi_pid == forwarder->terminal.eavesdropper) {
        take_eavesdropped(forwarder, number, ending);
        return false;
    }
    if (from_terminal && forwarder->job_exited && !signal_is_ignored(number))
        take_key(number, ending);
    if (from_terminal && (number == SIGTTIN || number == SIGTTOU) &&
        terminal_yield_to_peer(&forwarder->terminal))
        return false;
    if (number == SIGCONT)
        terminal_offer(&forwarder->terminal);
    if (number == SIGCONT || signal_suspends(number))
        forwarder->suspend_forwarded = number != SIGCONT;
    if (signal_asks_for_stop(forwarder->settings, number))
        note_stop(forwarder, number, ending);
    ending->forwarded |= signal_bit(number);
    const enum message_kind order = route(forwarder->settings, number, from_terminal);
    if (order == ORDER_SIGNAL_MAIN && number == forwarder->settings->checkpoint_signal)
        return true;
    message_send(forwarder->channel, order, number, 0);
    return false;
}

void forward_job_suspended(struct forwarder *forwarder, int signal)
{
    const enum resumption next =
        terminal_job_suspended(&forwarder->terminal, signal, forwarder->suspend_forwarded);
    forwarder->suspend_forwarded = false;
    if (next != STAY_SUSPENDED)
        message_send(forwarder->channel, next == RESUME ? ORDER_SIGNAL_GROUP : ORDER_ORPHAN, SIGCONT, 0);
}

void forward_job_exited(struct forwarder *forwarder)
{
    forwarder->job_exited = true;
    forwarder->terminal.job_wants_it = false;
    terminal_take_back(&forwarder->terminal);
    eavesdropper_stop(forwarder->terminal.eavesdropper);
}
