#include "explain/verdict.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "explain/causes.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/wait.h>

/* How long a job may take to fall over once something has run out: a DataLoader first uses up its prefetched
 * batches, and then waits for its workers. */
#define FALL_MS (30 * SECOND_MS)
/* A process that the kernel has killed may take this long to give back its memory. */
#define DYING_MS (1 * SECOND_MS)
enum { FEWEST_HIGHS = 6 };

static bool happened_since(struct shortage shortage, int64_t since_ms)
{
    return shortage.seen && shortage.at_ms >= since_ms;
}

/* What ran out shortly before the job failed or fell still at `at_ms`. */
static enum cause exhausted(const struct evidence *evidence, int64_t at_ms, enum cause otherwise)
{
    const int64_t since_ms = at_ms - FALL_MS;
    if (happened_since(evidence->oom.shortage, since_ms))
        return CAUSE_OUT_OF_MEMORY;
    if (happened_since(evidence->shm.shortage, since_ms))
        return CAUSE_SHM_FULL;
    if (happened_since(evidence->pids.shortage, since_ms))
        return CAUSE_PIDS_LIMIT;
    return happened_since(evidence->files.shortage, since_ms) ? CAUSE_OPEN_FILES_LIMIT : otherwise;
}

static int fatal_signal(const struct ending *ending)
{
    return WIFSIGNALED(ending->wait_status) ? WTERMSIG(ending->wait_status) : 0;
}

static enum cause cause_of_signal(const struct facts *facts, int signal)
{
    const struct ending *ending = facts->ending;
    const struct evidence *evidence = facts->evidence;
    if (signal == SIGKILL && happened_since(evidence->oom.shortage, ending->duration_ms - DYING_MS))
        return CAUSE_OUT_OF_MEMORY;
    if (signal == ending->outside_stop)
        return CAUSE_STOPPED;
    if (ending->forwarded & (uint64_t)1 << (signal - 1))
        return CAUSE_KILLED;
    switch (signal) {
    case SIGBUS:
        return happened_since(evidence->shm.shortage, ending->duration_ms - FALL_MS) ? CAUSE_SHM_FULL
                                                                                     : CAUSE_CRASHED;
    case SIGABRT: /* how C++ and OpenMP take a failed call */
        return exhausted(evidence, ending->duration_ms, CAUSE_CRASHED);
    case SIGSEGV:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
    case SIGSYS:
        return CAUSE_CRASHED;
    case SIGPIPE:
        return CAUSE_FAILED;
    default:
        return ending->outside_stop || signal == SIGINT ? CAUSE_STOPPED : CAUSE_KILLED;
    }
}

static enum cause cause_of_exit(const struct facts *facts, int status)
{
    /* While the job has the terminal, its status is the only sign of a Ctrl-C that it caught. */
    if (facts->ending->outside_stop || status == STATUS_SIGNAL_BASE + SIGINT)
        return CAUSE_STOPPED;
    return status == 0 ? CAUSE_OK : exhausted(facts->evidence, facts->ending->duration_ms, CAUSE_FAILED);
}

static enum cause find_cause(const struct facts *facts)
{
    const struct ending *ending = facts->ending;
    if (ending->unkillable.count > 0)
        return CAUSE_UNKILLABLE;
    switch (ending->reason) {
    case END_STOP_COMMAND:
        return CAUSE_STOPPED;
    case END_TIMEOUT:
        return CAUSE_TIMEOUT;
    case END_STALL:
        return exhausted(facts->evidence, facts->evidence->stall.since_ms, CAUSE_STALLED);
    case END_MEMORY:
    case END_OOM_KILL:
        return CAUSE_OUT_OF_MEMORY;
    case END_PIDS:
        return CAUSE_PIDS_LIMIT;
    case END_INIT_LOST:
    case END_BROKER_LOST:
        return CAUSE_KILLED;
    default:
        return fatal_signal(ending) ? cause_of_signal(facts, fatal_signal(ending))
                                    : cause_of_exit(facts, WEXITSTATUS(ending->wait_status));
    }
}

static void set_status(const struct ending *ending, struct verdict *verdict)
{
    const enum end_reason reason = ending->reason;
    if (verdict->cause == CAUSE_UNKILLABLE || reason == END_BROKER_LOST)
        verdict->status = STATUS_REFUSED;
    else if (reason == END_TIMEOUT || reason == END_STALL)
        verdict->status = STATUS_TIMED_OUT;
    else if (reason == END_MEMORY || reason == END_OOM_KILL)
        verdict->status = STATUS_OUT_OF_MEMORY;
    else if (reason == END_INIT_LOST || reason == END_PIDS)
        verdict->signal = SIGKILL;
    else if ((verdict->signal = fatal_signal(ending)) == 0)
        verdict->status = WEXITSTATUS(ending->wait_status);
    if (verdict->signal)
        verdict->status = STATUS_SIGNAL_BASE + verdict->signal;
}

/* Whoever sent such a signal, or closed the pipe, wanted the job gone and needs no explanation. */
static bool was_dismissed(const struct ending *ending)
{
    const int signal = ending->reason == END_NOT_BY_TRAINBOX ? fatal_signal(ending) : 0;
    return signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT || signal == SIGPIPE ||
           (signal && ending->forwarded & (uint64_t)1 << (signal - 1));
}

static enum telling choose_telling(const struct ending *ending, enum cause cause)
{
    if (cause == CAUSE_UNKILLABLE || ending->reason == END_INIT_LOST || ending->reason == END_BROKER_LOST)
        return TELL_AS_ERROR;
    if (cause == CAUSE_OK || cause == CAUSE_FAILED || cause == CAUSE_STOPPED || was_dismissed(ending))
        return TELL_NOTHING;
    return ending->reason == END_STALL ? TELL_SUMMARY : TELL_ALL;
}

static bool is_worth_retrying(const struct ending *ending, enum cause cause)
{
    return cause != CAUSE_OK && cause != CAUSE_STOPPED && cause != CAUSE_TIMEOUT &&
           cause != CAUSE_UNKILLABLE && !ending->outside_stop && !ending->stop_requested &&
           !was_dismissed(ending);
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

static void add_lines(struct text *lines, const struct text *more)
{
    text_printf(lines, "%s", text_string(more));
}

/* Workers that were all started at the outset are no pile: new highs must have come until near the stall. */
static void add_pile_up(const struct trend *processes, int64_t stalled_ms, struct explanation *explanation)
{
    const struct trend_point last = trend_last(processes);
    if (processes->count <= FEWEST_HIGHS || last.at_ms < stalled_ms / 4 * 3 ||
        last.at_ms - processes->points[1].at_ms < stalled_ms / 3)
        return;
    text_printf(&explanation->evidence, "  processes  ");
    trend_draw(processes, last.value, &explanation->evidence);
    text_printf(&explanation->evidence, "  kept growing, to %" PRIu64 "\n", last.value);
    text_printf(
        &explanation->advice,
        "  A Pool, Manager or Process is probably made again and again, and never closed or joined.\n");
}

void explain_stall(const struct facts *facts, struct explanation *explanation)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    const enum cause root = exhausted(facts->evidence, stall->since_ms, CAUSE_STALLED);
    text_printf(&explanation->summary, "stalled after %s: %s for %s", format_duration(stall->since_ms).text,
                facts->settings->heartbeat ? "no heartbeat" : "next to no CPU, I/O or output",
                format_duration(stall->noticed_ms - stall->since_ms).text);
    add_lines(&explanation->evidence, &stall->tree.tree);
    add_lines(&explanation->evidence, &stall->tree.findings);
    if (root != CAUSE_STALLED) {
        text_printf(&explanation->summary, "; just before, %s: ", shortages[root].title);
        shortages[root].explain(facts, explanation);
        return;
    }
    if (stall->tree.location.length > 0)
        text_printf(&explanation->summary, ", at %s", text_string(&stall->tree.location));
    add_lines(&explanation->advice, &stall->tree.advice);
    add_pile_up(&facts->evidence->most_processes, stall->since_ms, explanation);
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
static void explain_unkillable(const struct processes *survivors, struct explanation *explanation)
{
    size_t living = 0;
    for (size_t i = 0; i < survivors->count; i++)
        living += !process_is_dead(&survivors->items[i]);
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
    else if (verdict->signal && was_dismissed(ending))
        text_printf(summary, "the job died of %s", format_signal(verdict->signal).text);
    else if (verdict->signal)
        explain_kill(verdict->signal, explanation);
    else
        text_printf(summary, "the job exited with status %d", verdict->status);
}

static void explain(const struct facts *facts, struct verdict *verdict)
{
    const struct ending *ending = facts->ending;
    if (verdict->cause == CAUSE_UNKILLABLE)
        explain_unkillable(&ending->unkillable, &verdict->explanation);
    else if (ending->reason == END_STALL)
        explain_stall(facts, &verdict->explanation);
    else if (ending->reason == END_TIMEOUT)
        explain_timeout(facts, &verdict->explanation);
    else
        explain_ending(facts, verdict);
}

static void add_notes(const struct facts *facts, struct verdict *verdict)
{
    const struct evidence *evidence = facts->evidence;
    if (verdict->cause == CAUSE_STOPPED || was_dismissed(facts->ending))
        return;
    if (verdict->cause != CAUSE_OUT_OF_MEMORY && evidence->oom.kills > 0 && evidence->kills_told == 0) {
        CLEANUP(text_free) struct text line = {0};
        text_printf(&line, "out of memory while the job ran: ");
        describe_oom_kill(&evidence->oom, &line);
        strings_add(&verdict->notes, text_string(&line));
    }
    note_throttling(facts, verdict->cause == CAUSE_TIMEOUT, &verdict->notes);
    note_leftovers(&evidence->leftovers, &verdict->notes);
}

static int64_t time_of_failure(const struct facts *facts, enum cause cause)
{
    const struct evidence *evidence = facts->evidence;
    const int64_t end_ms = evidence->stall.stalled ? evidence->stall.since_ms : facts->ending->duration_ms;
    return cause == CAUSE_OUT_OF_MEMORY ? MIN(evidence->oom.shortage.at_ms, end_ms)
           : cause == CAUSE_SHM_FULL    ? MIN(evidence->shm.shortage.at_ms, end_ms)
                                        : end_ms;
}

struct verdict verdict_reach(const struct facts *facts)
{
    struct verdict verdict = {.cause = find_cause(facts)};
    set_status(facts->ending, &verdict);
    verdict.telling = choose_telling(facts->ending, verdict.cause);
    verdict.worth_retrying = is_worth_retrying(facts->ending, verdict.cause);
    verdict.failed_ms = time_of_failure(facts, verdict.cause);
    explain(facts, &verdict);
    add_notes(facts, &verdict);
    return verdict;
}

void explanation_join(const struct explanation *explanation, struct text *lines)
{
    text_printf(lines, "%s\n", text_string(&explanation->summary));
    add_lines(lines, &explanation->evidence);
    add_lines(lines, &explanation->advice);
}

void explanation_free(struct explanation *explanation)
{
    text_free(&explanation->summary);
    text_free(&explanation->evidence);
    text_free(&explanation->advice);
}

void verdict_free(struct verdict *verdict)
{
    explanation_free(&verdict->explanation);
    strings_free(&verdict->notes);
}
