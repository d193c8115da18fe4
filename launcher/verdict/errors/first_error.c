/* Which of the errors in a log ended the job, and which error that one goes back to. */
#include "base/clock.h"
#include "verdict/errors/known_errors.h"
#include "verdict/errors/log.h"

#include <signal.h>
#include <sys/wait.h>

/* What may follow an error that ended the job. Freeing a large process takes many seconds, and a message may
 * have several lines. */
static const struct {
    int64_t silence_ms;
    size_t lines;
} allowed_after[] = {
    [LOOKS_CAUGHT] = {5 * SECOND_MS, 4},
    [LOOKS_UNCAUGHT] = {15 * SECOND_MS, 8},
    [IS_FATAL] = {30 * SECOND_MS, SIZE_MAX},
};

#define AT_ONCE_MS (SECOND_MS / 2)
#define QUICK_EXIT_MS (2 * SECOND_MS)
/* torchrun waits 30 seconds for the other ranks before it reports. */
#define CASCADE_MS MINUTE_MS

/* A cascade is the errors that led up to the job's end. They are compared in pairs, so their number is
 * bounded. */
enum { LONGEST_CASCADE = 512 };

struct cascade {
    const struct logged_error *items;
    size_t count;
};

static bool status_fits(const struct job_error *error, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return WTERMSIG(wait_status) == (error->signal ?: SIGABRT); /* see behind_abort() */
    const int status = WEXITSTATUS(wait_status);
    return error->signal ? status == STATUS_SIGNAL_BASE + error->signal || error->form == ERROR_EXIT
                         : status == 1 || error->form != ERROR_EXCEPTION;
}

static bool job_went_on(const struct logged_errors *log, const struct logged_error *logged)
{
    return logged->lines_after > 0 && log->ordinary_ms - logged->error.at_ms > AT_ONCE_MS;
}

/* The time from an error to the job's end. If all later output is what a process prints on its way out, such
 * as the upload of its logs, the time counts from the end of that output. */
static int64_t silence_after(const struct logged_errors *log, const struct logged_error *logged,
                             int64_t failed_ms)
{
    const bool was_ending = !logged->error.pid && !job_went_on(log, logged);
    return failed_ms - (was_ending ? log->written_ms : logged->error.at_ms);
}

/* Jobs log errors and carry on, so the time, the later output and the exit status must all agree. */
static bool ended_job(const struct logged_errors *log, const struct logged_error *logged,
                      const struct ending *ending, int64_t failed_ms)
{
    const int64_t silence_ms = silence_after(log, logged, failed_ms);
    if (silence_ms > allowed_after[logged->fatality].silence_ms)
        return false;
    if (ending->reason == END_STALL) /* other threads may log on */
        return logged->fatality >= LOOKS_UNCAUGHT;
    if (!status_fits(&logged->error, ending->wait_status)) /* a script may choose its own */
        return WIFEXITED(ending->wait_status) && silence_ms <= AT_ONCE_MS &&
               (logged->fatality == IS_FATAL ||
                (logged->fatality == LOOKS_UNCAUGHT && logged->lines_after == 0));
    return logged->lines_after <= allowed_after[logged->fatality].lines &&
           (logged->fatality == IS_FATAL || !job_went_on(log, logged));
}

/* A launcher's word on one of its ranks. */
static bool is_ranks_exit(const struct logged_error *logged)
{
    return logged->error.form == ERROR_EXIT && !logged->error.in_worker;
}

/* The last thing that a rank said itself, or NULL. For NO_RANK, results are passed over: the launcher's own
 * traceback is one. */
static const struct logged_error *last_words(struct cascade cascade, int32_t rank)
{
    for (size_t i = cascade.count; i-- > 0;) {
        const struct logged_error *logged = &cascade.items[i];
        if (logged->error.rank == rank && !is_ranks_exit(logged) &&
            !(rank == NO_RANK && error_is_result(&logged->error)))
            return logged;
    }
    return NULL;
}

/* Higher for an exit that is more likely the first. torchrun orders failures by whole seconds, so its "root
 * cause" can be a rank that only lost a peer. */
static int suspicion(struct cascade cascade, const struct logged_error *exit)
{
    const struct logged_error *own = last_words(cascade, exit->error.rank);
    const bool lost_peer = own && error_is_result(&own->error) && !error_is_kind(&own->error, "child-failed");
    return 2 * !lost_peer + exit->is_root;
}

static const struct logged_error *most_suspect_exit(struct cascade cascade)
{
    const struct logged_error *suspect = NULL;
    for (const struct logged_error *logged = cascade.items; logged < cascade.items + cascade.count; logged++)
        if (is_ranks_exit(logged) && (!suspect || suspicion(cascade, logged) >= suspicion(cascade, suspect)))
            suspect = logged;
    return suspect;
}

/* Whether the next error follows as closely as the job's end would have to. Otherwise the job went on. */
static bool led_to_next(const struct logged_error *logged)
{
    return logged->lines_after - logged[1].lines_after <= allowed_after[logged->fatality].lines &&
           logged[1].error.at_ms - logged->error.at_ms <= allowed_after[logged->fatality].silence_ms;
}

/* A rank's label shows that an error ended that rank. Any other must have led to the one after it. */
static bool may_be_cause(struct cascade cascade, const struct logged_error *logged)
{
    return logged == &cascade.items[cascade.count - 1] || logged->error.rank != NO_RANK ||
           led_to_next(logged);
}

/* With no launcher to ask: the first rank whose last error was its own. */
static const struct logged_error *first_own_error(struct cascade cascade)
{
    for (const struct logged_error *logged = cascade.items; logged < cascade.items + cascade.count; logged++)
        if (logged->fatality >= LOOKS_UNCAUGHT && !error_is_result(&logged->error) &&
            last_words(cascade, logged->error.rank) == logged && may_be_cause(cascade, logged))
            return logged;
    const struct logged_error *unlabelled = last_words(cascade, NO_RANK);
    return unlabelled && may_be_cause(cascade, unlabelled) ? unlabelled : NULL;
}

/* Returns `told`, which says what happened, with the rank and pid of `exit`, which says to whom. */
static struct logged_error attribute(struct logged_error told, const struct job_error *exit)
{
    told.error.rank = exit->rank != NO_RANK ? exit->rank : told.error.rank;
    told.error.pid = exit->pid ?: told.error.pid;
    told.error.in_worker |= exit->in_worker;
    return told;
}

/* Behind an exit with a status is an exception. Python can also abort on its way out after one. */
static struct logged_error behind_exit(struct cascade cascade, const struct logged_error *exit)
{
    const struct logged_error *own = last_words(cascade, exit->error.rank);
    const int signal = exit->error.signal;
    if (!own && !signal)
        own = last_words(cascade, NO_RANK);
    if (!own || (signal && !(signal == SIGABRT && own->fatality >= LOOKS_UNCAUGHT)))
        return *exit;
    struct logged_error told = own->error.in_worker ? *own : attribute(*own, &exit->error);
    /* A handler may have printed it on the way out, as Hydra does, or long before. */
    told.error.is_inferred = own->fatality == LOOKS_CAUGHT && !own->error.pid;
    return told;
}

/* Behind a death by a signal is faulthandler's stack, which does not say whose it is. */
static struct logged_error behind_signal(struct cascade cascade, struct logged_error exit)
{
    for (size_t i = cascade.count; i-- > 0;) {
        const struct job_error *crash = &cascade.items[i].error;
        if (crash->form == ERROR_CRASH && crash->signal == exit.error.signal &&
            (crash->rank == NO_RANK || crash->rank == exit.error.rank))
            return attribute(cascade.items[i], &exit.error);
    }
    return exit;
}

/* A rank whose worker has crashed may only notice that a connection to it broke. */
static struct logged_error behind_lost_child(struct cascade cascade, struct logged_error loss)
{
    for (size_t i = cascade.count; i-- > 0;)
        if (cascade.items[i].error.in_worker && cascade.items[i].error.signal)
            return attribute(cascade.items[i], &(struct job_error){.rank = loss.error.rank});
    return loss;
}

/* Where ranks fail one after the other, an earlier error may be behind this one. */
static bool may_have_cause(const struct job_error *error)
{
    return error_is_result(error) || (error->rank != NO_RANK && error->form != ERROR_EXIT);
}

/* Python may abort on its way out after an exception, as its objects are destroyed in the wrong state. */
static const struct logged_error *behind_abort(struct cascade cascade)
{
    const struct logged_error *last = &cascade.items[cascade.count - 1];
    const bool follows_exception =
        cascade.count > 1 && last[-1].error.form == ERROR_EXCEPTION && last[-1].fatality >= LOOKS_UNCAUGHT &&
        last[-1].lines_after - last->lines_after <= allowed_after[LOOKS_UNCAUGHT].lines;
    return follows_exception && last->error.signal == SIGABRT && !last->error.where.file[0] ? last - 1 : last;
}

static struct logged_error trace_back(struct cascade cascade)
{
    const struct logged_error *last = behind_abort(cascade), *exit = most_suspect_exit(cascade);
    struct logged_error first = *last;
    if (exit)
        first = behind_exit(cascade, exit);
    else if (may_have_cause(&last->error))
        first = *(first_own_error(cascade) ?: last);
    if (error_is_kind(&first.error, "child-failed"))
        first = behind_lost_child(cascade, first);
    if (first.error.form == ERROR_EXIT)
        first = behind_signal(cascade, first);
    first.error.is_buried = first.error.rank != NO_RANK && (exit || first.error.rank != last->error.rank);
    return first;
}

/* The hook tells of each Python that dies, also of one that a script only tries out. */
static bool may_have_survived(const struct logged_error *logged, int64_t silence_ms)
{
    const bool is_from_hook = logged->error.pid && logged->error.form == ERROR_EXCEPTION;
    if (logged->fatality == IS_FATAL)
        return is_from_hook && silence_ms > QUICK_EXIT_MS;
    return silence_ms > QUICK_EXIT_MS || (logged->fatality == LOOKS_CAUGHT && logged->lines_after > 0);
}

struct job_error find_first_error(const struct logged_errors *errors, const struct ending *ending,
                                  int64_t failed_ms)
{
    size_t end = errors->count;
    while (end > 0 && !ended_job(errors, &errors->items[end - 1], ending, failed_ms))
        end--;
    if (end == 0)
        return (struct job_error){.rank = NO_RANK};
    const struct logged_error *last = &errors->items[end - 1];
    size_t start = end - 1;
    while (start > 0 && end - start < LONGEST_CASCADE &&
           errors->items[start - 1].error.at_ms >= last->error.at_ms - CASCADE_MS)
        start--;
    struct logged_error first = trace_back((struct cascade){errors->items + start, end - start});
    first.error.is_inferred |= may_have_survived(last, silence_after(errors, last, failed_ms));
    return first.error;
}
