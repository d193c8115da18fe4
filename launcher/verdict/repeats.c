#include "verdict/repeats.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "verdict/errors/known_errors.h"

enum { MOST_REPEATS = 3 };

/* Long enough to import the libraries, and too short to have trained. */
#define AT_ONCE_MS MINUTE_MS

static bool is_same_failure(const struct job_error *a, const struct job_error *b)
{
    return a->where.line == b->where.line && equal(a->where.file, b->where.file) && equal(a->type, b->type) &&
           a->signal == b->signal;
}

static void count_repeat(struct repeats *repeats, const struct verdict *verdict)
{
    const struct job_error *error = &verdict->error;
    const enum restart_helps helps = error->known ? error->known->restart : RESTART_MAY_HELP;
    const bool may_pass = helps == RESTART_HELPS_LATER || helps == RESTART_HELPS_IF_CROWDED;
    if (!error->where.file[0] || may_pass || verdict->failed_ms > AT_ONCE_MS)
        repeats->count = 0;
    else
        repeats->count = is_same_failure(error, &repeats->error) ? repeats->count + 1 : 1;
    repeats->error = *error;
}

void keep_only_transient(struct repeats *repeats, struct verdict *verdict)
{
    count_repeat(repeats, verdict);
    if (!verdict->worth_retrying || (!verdict->is_bound_to_recur && repeats->count < MOST_REPEATS))
        return;
    CLEANUP(text_free) struct text line = {0};
    text_printf(&line, "not restarting, as --restart-on transient asks: ");
    if (!verdict->is_bound_to_recur) {
        text_printf(&line, "%u attempts in a row failed at once", repeats->count);
        describe_where(&verdict->error.where, &line);
    } else if (verdict->cause == CAUSE_DISK_FULL) {
        text_printf(&line, "the disk is still full");
    } else if (verdict->error.known->restart == RESTART_HELPS_IF_CROWDED) {
        text_printf(&line, "GPU memory ran out, and no neighbour was seen to hold it");
    } else {
        describe_error(&verdict->error, &line);
        text_printf(&line, ", and another attempt would fail in the same way");
    }
    strings_add(&verdict->notes, text_string(&line));
    verdict->worth_retrying = false;
}
