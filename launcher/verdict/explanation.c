#include "verdict/explanation.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/format.h"
#include "verdict/errors/known_errors.h"
#include "verdict/gpus.h"

static void explain_timeout(const struct facts *facts, struct explanation *explanation)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    text_printf(&explanation->summary, "timeout after %s: trainbox ended the job",
                format_duration(facts->settings->timeout_ms).text);
    if (stall->stalled)
        text_printf(&explanation->evidence, "  It had been stalled since %s after its start.\n",
                    format_duration(stall->since_ms).text);
}

/* The caller adds where each one waits, which takes reading /proc. */
static void explain_unkillable(size_t living, struct explanation *explanation)
{
    text_printf(&explanation->summary, "unkillable: %zu process%s of the job outlasted SIGKILL", living,
                living == 1 ? "" : "es");
}

static void explain_lost_helper(enum end_reason reason, struct explanation *explanation)
{
    text_printf(&explanation->summary, "%s",
                reason == END_INIT_LOST
                    ? "the box's init process (trainbox-init) died, and the job cannot outlive it"
                    : "the shared-memory broker died, so trainbox ended the job, which depends on it");
    text_printf(
        &explanation->advice,
        "  It was probably killed from outside. To end a job, signal trainbox or use `trainbox stop`.\n");
}

const char *memlock_fix(enum privilege privilege)
{
    static const char *const fixes[] = {
        [AS_USER] = ("have an administrator raise memlock in /etc/security/limits.conf, or for batch jobs "
                     "set LimitMEMLOCK=infinity for slurmd"),
        [AS_ROOT] = "lift it with --ulimit memlock=unlimited",
        [IN_CONTAINER] =
            "start the container with `docker run --ulimit memlock=-1`, or give the pod IPC_LOCK",
    };
    return fixes[privilege];
}

void explain_error(const struct facts *facts, struct explanation *explanation)
{
    const struct job_error *error = &facts->evidence->error;
    const struct error_context *context = &facts->evidence->context;
    const struct known_error *known = error->known ?: &(struct known_error){0};
    describe_error(error, &explanation->summary);
    const bool has_better_cure = explain_gpu_memory(facts, explanation);
    cleanup_free char *cure = xstrdup(known->cure && !has_better_cure ? known->cure : "");
    for (char *rest = cure; rest && *rest;)
        text_printf(&explanation->advice, "  %s\n", strsep(&rest, "\n"));
    if (known->variable && !context->has_variable)
        text_printf(&explanation->advice, "  -e %s %s.\n", known->variable, known->effect);
    if (error_is_kind(error, "locked-memory"))
        text_printf(&explanation->advice, "  Its hard limit is %s: %s.\n", format_size(context->memlock).text,
                    facts->settings->ulimits[RLIMIT_MEMLOCK].name ? "raise the one that --ulimit sets"
                                                                  : memlock_fix(context->privilege));
}

static const char *advice_for_crash(int signal, const struct job_error *error)
{
    switch (signal) {
    case SIGBUS:
        return "/dev/shm was not seen full; a mapped file may have been cut short, or its disk be full.";
    case SIGILL:
        return "A library was probably built for a newer CPU than this one.";
    case SIGSYS:
        return "A seccomp filter probably forbids one of its system calls: see --seccomp.";
    case SIGABRT:
        return "It gave up by itself, and its last lines probably say why.";
    default:
        return error->where.file[0] ? "The fault is in native code that this line called."
                                    : "The fault is in native code. If the job is Python, a stack above "
                                      "shows which call led there.";
    }
}

static void explain_crash(const struct facts *facts, struct explanation *explanation)
{
    const struct job_error *error = &facts->evidence->error;
    const int signal = crash_signal(facts);
    const struct label name = format_signal(signal);
    if (error->form) {
        explain_error(facts, explanation);
        if (error->signal != signal)
            text_printf(&explanation->summary, ", and then died of %s", name.text);
    } else if (WIFSIGNALED(facts->ending->wait_status)) {
        text_printf(&explanation->summary, "the job died of %s", name.text);
    } else {
        text_printf(&explanation->summary,
                    "the job exited with status %d, so its command probably died of %s",
                    STATUS_SIGNAL_BASE + signal, name.text);
    }
    if (explanation->advice.length > 0)
        return;
    if (error->in_worker && !error->where.file[0] && facts->settings->python_hook == HOOK_OFF)
        text_printf(&explanation->advice, "  --python-hook on shows where a DataLoader's worker crashes.\n");
    else
        text_printf(&explanation->advice, "  %s\n", advice_for_crash(signal, error));
}

static void explain_kill(int signal, struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job died of %s, which trainbox did not send",
                format_signal(signal).text);
    if (signal == SIGKILL)
        text_printf(
            &explanation->advice,
            "  No OOM kill was traced to it, so it was probably a user's or a scheduler's `kill -9`.\n");
    if (signal == SIGXCPU || signal == SIGXFSZ)
        text_printf(&explanation->advice, "  It probably passed its limit on %s.\n",
                    signal == SIGXCPU ? "CPU time: see --ulimit cpu"
                                      : "the size of a file: see --ulimit fsize");
}

static void explain_fatal_checkpoint(int signal, struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job died of %s, which trainbox sent as the --checkpoint-signal",
                format_signal(signal).text);
    text_printf(&explanation->advice,
                "  A handler probably raised it again or passed it on. Let the handler save and return.\n");
}

static void explain_exit(const struct facts *facts, const struct verdict *verdict,
                         struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job exited with status %d", verdict->status);
    if (verdict->cause == CAUSE_FAILED)
        suspect_gpu_memory(facts, explanation);
}

static const char *title(enum cause cause)
{
    return shortage_title(cause) ?: cause == CAUSE_OK ? "finished" : cause_name(cause);
}

static void explain_ending(const struct facts *facts, struct verdict *verdict)
{
    const struct ending *ending = facts->ending;
    struct explanation *explanation = &verdict->explanation;
    struct text *summary = &explanation->summary;
    text_printf(summary, "%s after %s: ", title(verdict->cause), format_duration(ending->duration_ms).text);
    if (shortage_title(verdict->cause))
        explain_shortage(facts, verdict->cause, explanation);
    else if (ending->reason == END_INIT_LOST || ending->reason == END_BROKER_LOST)
        explain_lost_helper(ending->reason, explanation);
    else if (ending->reason == END_STOP_COMMAND)
        text_printf(summary, "by `trainbox stop`");
    else if (verdict->cause == CAUSE_STOPPED)
        text_printf(summary, "by %s",
                    format_signal(ending->outside_stop ? ending->outside_stop : SIGINT).text);
    else if (verdict->cause == CAUSE_CRASHED)
        explain_crash(facts, explanation);
    else if (verdict->signal && was_ended_on_purpose(ending))
        text_printf(summary, "the job died of %s", format_signal(verdict->signal).text);
    else if (verdict->signal && verdict->signal == facts->settings->checkpoint_signal &&
             facts->evidence->checkpoint_sent)
        explain_fatal_checkpoint(verdict->signal, explanation);
    else if (verdict->signal)
        explain_kill(verdict->signal, explanation);
    else if (verdict->error.form)
        explain_error(facts, explanation);
    else
        explain_exit(facts, verdict, explanation);
}

void verdict_explain(const struct facts *facts, struct verdict *verdict)
{
    const struct ending *ending = facts->ending;
    if (verdict->cause == CAUSE_UNKILLABLE)
        explain_unkillable(count_unkillable(ending), &verdict->explanation);
    else if (ending->reason == END_STALL)
        explain_stall(facts, &verdict->explanation);
    else if (ending->reason == END_TIMEOUT)
        explain_timeout(facts, &verdict->explanation);
    else
        explain_ending(facts, verdict);
}

void explanation_join(const struct explanation *explanation, struct text *lines)
{
    text_printf(lines, "%s\n", text_string(&explanation->summary));
    text_printf(lines, "%s%s", text_string(&explanation->evidence), text_string(&explanation->advice));
}

void explanation_free(struct explanation *explanation)
{
    text_free(&explanation->summary);
    text_free(&explanation->evidence);
    text_free(&explanation->advice);
}
