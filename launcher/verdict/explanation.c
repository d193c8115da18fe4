#include "verdict/explanation.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "base/format.h"

static void advise_larger_shm(const struct settings *settings, const struct shm_evidence *shm,
                              struct text *advice)
{
    const uint64_t size = MAX(4 * MAX(shm->size, shm->refused), GIB);
    if (shm->brokered)
        text_printf(
            advice,
            "  The broker serves only shared-memory segments; ordinary files need a larger /dev/shm.\n"
            "  Put them elsewhere, or use `docker run --shm-size %s` or an emptyDir with "
            "`medium: Memory`.\n",
            format_size_flag(size).text);
    else
        text_printf(advice, "  Give it more with --shm %s%s, or use fewer DataLoader workers.\n",
                    format_size_flag(size).text,
                    settings->memory > 0 && settings->memory < size ? " (it counts against --memory)" : "");
}

static void explain_shm_full(const struct facts *facts, struct explanation *explanation)
{
    const struct shm_evidence *shm = &facts->evidence->shm;
    text_printf(&explanation->summary, "the job probably needs more than its %s",
                format_size(shm->size).text);
    text_printf(&explanation->evidence, "  %s of %s were in use after %s", format_size(shm->used).text,
                format_size(shm->size).text, format_duration(shm->shortage.at_ms).text);
    if (shm->refused > 0)
        text_printf(&explanation->evidence, ", and a new segment of %s did not fit",
                    format_size(shm->refused).text);
    text_printf(&explanation->evidence, "%s\n",
                shm->is_private ? "" : "; other processes may share this /dev/shm");
    advise_larger_shm(facts->settings, shm, &explanation->advice);
    if (facts->settings->thp != THP_OFF && shm->huge > shm->size / 4)
        text_printf(
            &explanation->advice,
            "  Huge pages held %s, and waste room in segments that are used sparsely: try --thp off.\n",
            format_size(shm->huge).text);
}

static void explain_pids_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct pids_evidence *pids = &facts->evidence->pids;
    const bool own = pids->owner == OWN_LIMIT;
    const bool by_watchdog = facts->ending && facts->ending->reason == END_PIDS;
    text_printf(&explanation->summary, "%s the limit of %" PRIu64 "%s",
                by_watchdog ? "the watchdog killed the job, whose processes and threads passed"
                : own       ? "the kernel refused the job a new process or thread at"
                            : "the kernel probably refused the job a new process or thread at",
                pids->limit, own ? "" : " of the container or cgroup around trainbox");
    text_printf(
        &explanation->advice,
        "  Raise %s, or use fewer workers. Threads count too: --threads N sizes the libraries' pools.\n",
        own ? "--pids-limit" : "that limit (docker run --pids-limit, TasksMax)");
}

static void explain_open_files_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct open_files *files = &facts->evidence->files.fullest;
    name_process(&files->process, &explanation->summary);
    text_printf(&explanation->summary, " probably ran out, with %" PRIu64 " open of the %" PRIu64 " allowed",
                files->count, files->limit);
    text_printf(&explanation->advice,
                "  Close files that are done with, or raise the limit: --ulimit nofile=%" PRIu64 ".\n"
                "  In PyTorch each tensor from a worker holds one for as long as it is kept: .clone() it.\n",
                MAX(files->limit * 4, 4096));
}

static const struct {
    const char *title;
    void (*explain)(const struct facts *, struct explanation *);
} shortages[CAUSE_COUNT] = {
    [CAUSE_OUT_OF_MEMORY] = {"out of memory", explain_out_of_memory},
    [CAUSE_SHM_FULL] = {"/dev/shm was full", explain_shm_full},
    [CAUSE_PIDS_LIMIT] = {"too many processes", explain_pids_limit},
    [CAUSE_OPEN_FILES_LIMIT] = {"too many open files", explain_open_files_limit},
};

void explain_shortage(const struct facts *facts, enum cause cause, struct explanation *explanation)
{
    text_printf(&explanation->summary, "%s: ", shortages[cause].title);
    shortages[cause].explain(facts, explanation);
}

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

static void explain_crash(int signal, struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job died of %s", format_signal(signal).text);
    const char *advice =
        signal == SIGBUS
            ? "/dev/shm was not seen full; a mapped file may have been cut short, or its disk be full."
        : signal == SIGILL  ? "A library was probably built for a newer CPU than this one."
        : signal == SIGSYS  ? "A seccomp filter probably forbids one of its system calls: see --seccomp."
        : signal == SIGABRT ? "It gave up by itself, and its last lines probably say why."
                            : "The fault is in native code. If the job is Python, the stack above shows "
                              "which call led there.";
    text_printf(&explanation->advice, "  %s\n", advice);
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

static const char *title(enum cause cause)
{
    return shortages[cause].title ? shortages[cause].title
           : cause == CAUSE_OK    ? "finished"
                                  : cause_name(cause);
}

static void explain_ending(const struct facts *facts, struct verdict *verdict)
{
    const struct ending *ending = facts->ending;
    struct explanation *explanation = &verdict->explanation;
    struct text *summary = &explanation->summary;
    text_printf(summary, "%s after %s: ", title(verdict->cause), format_duration(ending->duration_ms).text);
    if (shortages[verdict->cause].explain)
        shortages[verdict->cause].explain(facts, explanation);
    else if (ending->reason == END_INIT_LOST || ending->reason == END_BROKER_LOST)
        explain_lost_helper(ending->reason, explanation);
    else if (ending->reason == END_STOP_COMMAND)
        text_printf(summary, "by `trainbox stop`");
    else if (verdict->cause == CAUSE_STOPPED)
        text_printf(summary, "by %s",
                    format_signal(ending->outside_stop ? ending->outside_stop : SIGINT).text);
    else if (verdict->cause == CAUSE_CRASHED)
        explain_crash(verdict->signal, explanation);
    else if (verdict->signal && was_ended_on_purpose(ending))
        text_printf(summary, "the job died of %s", format_signal(verdict->signal).text);
    else if (verdict->signal && verdict->signal == facts->settings->checkpoint_signal &&
             facts->evidence->checkpoint_sent)
        explain_fatal_checkpoint(verdict->signal, explanation);
    else if (verdict->signal)
        explain_kill(verdict->signal, explanation);
    else
        text_printf(summary, "the job exited with status %d", verdict->status);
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
