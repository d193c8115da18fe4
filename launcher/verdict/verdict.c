#include "verdict/verdict.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/signals.h"
#include "verdict/errors/known_errors.h"
#include "verdict/explanation.h"
#include "verdict/gpus.h"

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        [CAUSE_OK] = "ok",
        [CAUSE_FAILED] = "failed",
        [CAUSE_NOT_STARTED] = "not-started",
        [CAUSE_OUT_OF_MEMORY] = "out-of-memory",
        [CAUSE_SHM_FULL] = "shm-full",
        [CAUSE_PIDS_LIMIT] = "pids-limit",
        [CAUSE_OPEN_FILES_LIMIT] = "open-files-limit",
        [CAUSE_DISK_FULL] = "disk-full",
        [CAUSE_MAP_LIMIT] = "map-limit",
        [CAUSE_GPU_FAULT] = "gpu-fault",
        [CAUSE_CRASHED] = "crashed",
        [CAUSE_KILLED] = "killed",
        [CAUSE_STOPPED] = "stopped",
        [CAUSE_TIMEOUT] = "timeout",
        [CAUSE_STALLED] = "stalled",
        [CAUSE_UNKILLABLE] = "unkillable",
        [CAUSE_RUNNING] = "running",
        [CAUSE_LOST] = "lost",
        [CAUSE_UNKNOWN] = "another cause",
    };
    return names[cause];
}

/* How long a job may take to fall over once something has run out: a DataLoader first uses up its prefetched
 * batches, and then waits for its workers. */
#define FALL_MS (30 * SECOND_MS)
/* A SIGKILL this soon after an OOM kill is taken to be that kill. */
#define DYING_MS (1 * SECOND_MS)

static bool happened_since(struct shortage shortage, int64_t since_ms)
{
    return shortage.seen && shortage.at_ms >= since_ms;
}

/* No counter shows a refusal under `ulimit -u`. By default it is far higher than this. */
bool reached_user_tasks(const struct evidence *evidence)
{
    enum { LOWERED = 16384 };
    return error_is_kind(&evidence->error, "thread-limit") && evidence->context.user_tasks <= LOWERED;
}

/* A disk may fill, or a process have many mappings, without any harm. So these count only if the job's error
 * is of the right kind, or if it left none that says otherwise. */
static enum cause find_silent_shortage(const struct evidence *evidence, int64_t since_ms,
                                       enum cause otherwise)
{
    const struct job_error *error = &evidence->error;
    const bool says_nothing = error->form != ERROR_EXCEPTION || error_is_result(error);
    const bool disk_filled = happened_since(evidence->disk.shortage, since_ms) &&
                             (evidence->disk.is_written || otherwise != CAUSE_STALLED);
    if (error_is_kind(error, "disk-full") ? evidence->disk.space.size > 0 : says_nothing && disk_filled)
        return CAUSE_DISK_FULL;
    if (happened_since(evidence->maps.shortage, since_ms) &&
        (says_nothing || error_is_kind(error, "memory-refused") || error_is_kind(error, "thread-limit") ||
         error_is_kind(error, "allocation-too-large")))
        return CAUSE_MAP_LIMIT;
    if (reached_user_tasks(evidence))
        return CAUSE_PIDS_LIMIT;
    return error->known && error->known->cause ? error->known->cause : otherwise;
}

/* The cause for what ran out shortly before the job failed or stalled at `at_ms`, or else `otherwise`. */
static enum cause find_shortage(const struct evidence *evidence, int64_t at_ms, enum cause otherwise)
{
    const int64_t since_ms = at_ms - FALL_MS;
    if (happened_since(evidence->oom.shortage, since_ms))
        return CAUSE_OUT_OF_MEMORY;
    if (happened_since(evidence->shm.shortage, since_ms))
        return CAUSE_SHM_FULL;
    if (gpu_fault_explains(&evidence->gpus, at_ms))
        return CAUSE_GPU_FAULT;
    if (happened_since(evidence->pids.shortage, since_ms))
        return CAUSE_PIDS_LIMIT;
    if (happened_since(evidence->files.shortage, since_ms))
        return CAUSE_OPEN_FILES_LIMIT;
    return find_silent_shortage(evidence, since_ms, otherwise);
}

enum cause find_stall_shortage(const struct evidence *evidence)
{
    return find_shortage(evidence, evidence->stall.since_ms - evidence->stall.slack_ms, CAUSE_STALLED);
}

static int fatal_signal(const struct ending *ending)
{
    return WIFSIGNALED(ending->wait_status) ? WTERMSIG(ending->wait_status) : 0;
}

static bool was_forwarded(const struct ending *ending, int signal)
{
    return signal > 0 && (ending->forwarded & signal_bit(signal));
}

static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
           signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
}

/* A shell exits with 128+N when its command dies of signal N. Python has no such habit. */
int crash_signal(const struct facts *facts)
{
    const struct strings *command = &facts->settings->command;
    const bool is_python = command->count > 0 && starts_with(basename(command->items[0]), "python");
    const int passed_on = is_python ? 0 : WEXITSTATUS(facts->ending->wait_status) - STATUS_SIGNAL_BASE;
    const int signal = fatal_signal(facts->ending) ?: facts->evidence->error.signal ?: passed_on;
    return is_crash(signal) ? signal : 0;
}

/* A library may crash, and not only fail, when its GPU does. */
static enum cause cause_of_crash(const struct facts *facts)
{
    return gpu_fault_explains(&facts->evidence->gpus, facts->ending->duration_ms) ? CAUSE_GPU_FAULT
                                                                                  : CAUSE_CRASHED;
}

static enum cause cause_of_signal(const struct facts *facts, int signal)
{
    const struct ending *ending = facts->ending;
    const struct evidence *evidence = facts->evidence;
    if (signal == SIGKILL &&
        (evidence->oom.took_main || happened_since(evidence->oom.shortage, ending->duration_ms - DYING_MS)))
        return CAUSE_OUT_OF_MEMORY;
    if (signal == ending->outside_stop)
        return CAUSE_STOPPED;
    if (was_forwarded(ending, signal))
        return CAUSE_KILLED;
    switch (signal) {
    case SIGBUS:
        return happened_since(evidence->shm.shortage, ending->duration_ms - FALL_MS) ? CAUSE_SHM_FULL
                                                                                     : cause_of_crash(facts);
    case SIGABRT: /* C++ and OpenMP abort when a call fails */
        return find_shortage(evidence, ending->duration_ms, CAUSE_CRASHED);
    case SIGPIPE:
        return CAUSE_FAILED;
    default:
        if (is_crash(signal))
            return cause_of_crash(facts);
        return ending->outside_stop || signal == SIGINT ? CAUSE_STOPPED : CAUSE_KILLED;
    }
}

static enum cause cause_of_exit(const struct facts *facts, int status)
{
    /* While the job has the terminal, its status is the only sign of a Ctrl-C that it caught. */
    if (facts->ending->outside_stop || status == STATUS_SIGNAL_BASE + SIGINT)
        return CAUSE_STOPPED;
    if (status == 0)
        return CAUSE_OK;
    return find_shortage(facts->evidence, facts->ending->duration_ms,
                         crash_signal(facts) ? CAUSE_CRASHED : CAUSE_FAILED);
}

size_t count_unkillable(const struct ending *ending)
{
    size_t living = 0;
    for (size_t i = 0; i < ending->unkillable.count; i++)
        living += !process_is_dead(&ending->unkillable.items[i]);
    return living;
}

static enum cause find_cause(const struct facts *facts)
{
    const struct ending *ending = facts->ending;
    if (count_unkillable(ending) > 0)
        return CAUSE_UNKILLABLE;
    switch (ending->reason) {
    case END_STOP_COMMAND:
        return CAUSE_STOPPED;
    case END_TIMEOUT:
        return CAUSE_TIMEOUT;
    case END_STALL:
        return find_stall_shortage(facts->evidence);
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

bool was_ended_on_purpose(const struct ending *ending)
{
    const int signal = ending->reason == END_NOT_BY_TRAINBOX ? fatal_signal(ending) : 0;
    return signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT || signal == SIGPIPE ||
           was_forwarded(ending, signal);
}

/* The job has printed its own error. That is worth repeating only if others buried it, or with a cure. A rank
 * that only lost a peer keeps quiet, or it would help to bury the peer's error. */
static bool adds_to_error(const struct verdict *verdict)
{
    return verdict->error.is_buried ||
           (verdict->explanation.advice.length > 0 && !error_is_kind(&verdict->error, "peer-lost"));
}

static enum verbosity choose_verbosity(const struct ending *ending, const struct verdict *verdict)
{
    const enum cause cause = verdict->cause;
    if (cause == CAUSE_UNKILLABLE || ending->reason == END_INIT_LOST || ending->reason == END_BROKER_LOST)
        return PRINT_AS_ERROR;
    if (ending->reason == END_STOP_COMMAND) /* whoever reads the job's log did not see that command */
        return PRINT_SUMMARY;
    if (cause == CAUSE_OK || (cause == CAUSE_FAILED && !adds_to_error(verdict)) || cause == CAUSE_STOPPED ||
        was_ended_on_purpose(ending))
        return PRINT_NOTHING;
    return ending->reason == END_STALL ? PRINT_SUMMARY : PRINT_ALL;
}

static bool is_worth_retrying(const struct ending *ending, enum cause cause)
{
    return cause != CAUSE_OK && cause != CAUSE_STOPPED && cause != CAUSE_TIMEOUT &&
           cause != CAUSE_UNKILLABLE && !ending->outside_stop && !ending->stop_requested &&
           !was_ended_on_purpose(ending);
}

static bool is_bound_to_recur(const struct evidence *evidence, const struct verdict *verdict)
{
    const struct known_error *known = verdict->error.known;
    if (verdict->cause == CAUSE_DISK_FULL && evidence->disk.is_full)
        return true;
    if (!known || verdict->error.is_inferred)
        return false;
    return known->restart == RESTART_IS_FUTILE ||
           (known->restart == RESTART_HELPS_IF_CROWDED && !neighbour_held_gpu_memory(evidence));
}

/* What a job prints as it is being ended is not why it ended. */
static struct job_error error_behind(const struct facts *facts, enum cause cause)
{
    if (cause == CAUSE_OUT_OF_MEMORY)
        return out_of_memory_error(facts->evidence);
    if (cause == CAUSE_STOPPED || cause == CAUSE_TIMEOUT || cause == CAUSE_KILLED)
        return (struct job_error){0};
    struct job_error error = facts->evidence->error;
    if (cause == CAUSE_MAP_LIMIT && error.form) /* its text blames memory or threads */
        error.known = known_error_of_kind("map-limit");
    return error;
}

static int64_t time_of_failure(const struct facts *facts, enum cause cause)
{
    const struct evidence *evidence = facts->evidence;
    const int64_t still_ms = evidence->stall.stalled ? evidence->stall.since_ms : facts->ending->duration_ms;
    const int64_t end_ms = evidence->error.form ? MIN(evidence->error.at_ms, still_ms) : still_ms;
    return cause == CAUSE_OUT_OF_MEMORY                            ? MIN(evidence->oom.shortage.at_ms, end_ms)
           : cause == CAUSE_GPU_FAULT && evidence->gpus.fault.seen ? MIN(evidence->gpus.fault.at_ms, end_ms)
           : cause == CAUSE_SHM_FULL                               ? MIN(evidence->shm.shortage.at_ms, end_ms)
                                                                   : end_ms;
}

/* Whether the job carried on after the last stop from outside, so that its ending has another cause.
 *
 * SIGTERM and --stop-signal always hold, however long the job takes to save. Ctrl-C may only end a cell or a
 * debugger's command, so it holds for as long as a job may take to stop. SIGHUP often just means "reload". A
 * job that exits with 0 after it may still have saved and quit, and must not pass for finished. But a failure
 * is put down to SIGHUP only if it follows at once, or under torchrun, which always takes it for a stop. */
static bool outlived_stop(const struct facts *facts)
{
    const struct ending *ending = facts->ending;
    const int signal = ending->outside_stop;
    if (!signal || was_forwarded(ending, SIGTERM) || was_forwarded(ending, facts->settings->stop_signal) ||
        fatal_signal(ending) == signal)
        return false;
    const bool at_once = signal == SIGHUP && ending->wait_status != 0 &&
                         WEXITSTATUS(ending->wait_status) != STATUS_SIGNAL_BASE + SIGHUP &&
                         !facts->evidence->has_torchrun;
    return ending->duration_ms - ending->stop_ms >=
           (at_once ? SECOND_MS : MAX(facts->settings->stop_timeout_ms, MINUTE_MS));
}

struct verdict verdict_reach(const struct facts *all)
{
    struct ending ending = *all->ending;
    if (outlived_stop(all))
        ending.outside_stop = 0;
    const struct facts *facts = &(struct facts){all->settings, &ending, all->evidence};
    struct verdict verdict = {.cause = find_cause(facts)};
    set_status(facts->ending, &verdict);
    verdict.error = error_behind(facts, verdict.cause);
    verdict.is_bound_to_recur = is_bound_to_recur(facts->evidence, &verdict);
    verdict.worth_retrying = is_worth_retrying(facts->ending, verdict.cause);
    verdict.failed_ms = time_of_failure(facts, verdict.cause);
    verdict_explain(facts, &verdict);
    verdict.verbosity = choose_verbosity(facts->ending, &verdict);
    verdict_add_stacks(facts, &verdict);
    verdict_add_notes(facts, &verdict);
    note_gpus(facts, &verdict);
    return verdict;
}

void verdict_free(struct verdict *verdict)
{
    explanation_free(&verdict->explanation);
    positions_free(&verdict->positions);
    strings_free(&verdict->notes);
}
