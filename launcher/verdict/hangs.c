/* Putting a hang into words, and keeping the stacks of a job that ended in one. */
#include "verdict/explanation.h"

#include "base/clock.h"
#include "base/format.h"
#include "verdict/gpus.h"

#include <inttypes.h>

/* A stall is dated from the last look that saw progress, which can come seconds after that progress. */
enum { FEWEST_HIGHS = 6, LATE_START_MS = 3000 };

/* How long a hung job may take to die. After a rank aborts, torchrun gives the others 30 seconds. */
#define DYING_MS (45 * SECOND_MS)

/* Reports a process count that kept growing. Workers that all started at the beginning do not count: new
 * highs must have come until shortly before the stall. */
static void add_pile_up(const struct trend *processes, int64_t stalled_ms, struct explanation *explanation)
{
    const struct trend_point last = trend_last(processes);
    if (processes->count <= FEWEST_HIGHS || last.at_ms + LATE_START_MS < stalled_ms / 4 * 3 ||
        last.at_ms - processes->points[1].at_ms < stalled_ms / 3)
        return;
    text_printf(&explanation->evidence, "  processes  ");
    trend_draw(processes, last.value, &explanation->evidence);
    text_printf(&explanation->evidence, "  kept growing, to %" PRIu64 "\n", last.value);
    text_printf(
        &explanation->advice,
        "  A Pool, Manager or Process is probably made again and again, and never closed or joined.\n");
}

static void add_where(const struct dump *dump, struct text *summary)
{
    const struct positions *positions = &dump->positions;
    const bool has_culprit = dump->finding > FINDING_ZOMBIES;
    if (dump->finding == FINDING_MAIN_ENDED) {
        text_printf(summary, ": the main thread has ended, and another is at %s",
                    text_string(&dump->location));
    } else if (!has_culprit &&
               (positions->count > 1 || (positions->count == 1 && positions->items->rank != NO_RANK))) {
        text_printf(summary, ": ");
        positions_describe(positions, summary);
    } else if (dump->location.length > 0) {
        text_printf(summary, ", at %s", text_string(&dump->location));
    }
}

static void add_stacks(const struct dump *dump, struct explanation *explanation)
{
    text_printf(&explanation->evidence, "%s%s", text_string(&dump->tree), text_string(&dump->findings));
}

static void add_likely_cause(const struct dump *dump, struct explanation *explanation)
{
    const char *advice = positions_advice(&dump->positions);
    if (dump->advice.length > 0)
        text_printf(&explanation->advice, "%s", text_string(&dump->advice));
    else if (advice)
        text_printf(&explanation->advice, "  %s\n", advice);
}

static void add_headline(const struct facts *facts, struct text *summary)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    const char *heartbeat = facts->settings->heartbeat;
    text_printf(summary, "%s ", stall->stalled ? "stalled" : "not moving");
    if (stall->since_ms > 0)
        text_printf(summary, "after %s: ", format_duration(stall->since_ms).text);
    else
        text_printf(summary, "from the start: ");
    text_printf(summary, "no %s for %s", heartbeat ? "heartbeat" : "progress",
                format_duration(stall->noticed_ms - stall->since_ms).text);
    if (heartbeat) {
        text_printf(summary, " (");
        text_append_printable(summary, heartbeat);
        text_printf(summary, stall->lacks_heartbeat ? " never existed)" : " did not change)");
    }
}

void explain_stall(const struct facts *facts, struct explanation *explanation)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    const enum cause root = find_stall_shortage(facts->evidence);
    add_headline(facts, &explanation->summary);
    add_stacks(&stall->dump, explanation);
    describe_gpus(&facts->evidence->gpus, stall->noticed_ms, true, &explanation->evidence);
    if (root != CAUSE_STALLED) {
        text_printf(&explanation->summary, "; just before, %s: ", shortage_title(root));
        explain_shortage(facts, root, explanation);
    } else {
        add_where(&stall->dump, &explanation->summary);
        add_likely_cause(&stall->dump, explanation);
        add_pile_up(&facts->evidence->most_processes, stall->since_ms, explanation);
        if (facts->evidence->error.form) {
            text_printf(&explanation->summary, "; just before, ");
            explain_error(facts, explanation);
        }
    }
    if (!stall->stalled)
        text_printf(
            &explanation->advice,
            "  The job is left running, since %s.\n  With --heartbeat, trainbox can tell for certain.\n",
            stall->lacks_peers ? "it may be waiting for a busy rank that cannot be seen from here"
                               : "something in it still logs, moves a little data or waits for input");
}

static bool stacks_explain(const struct facts *facts, enum cause cause)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    if (stall->dump.tree.length == 0 ||
        (stall->moved_on_ms > 0 && facts->ending->duration_ms - stall->moved_on_ms > DYING_MS))
        return false;
    return cause == CAUSE_TIMEOUT || facts->ending->reason == END_STALL ||
           (stall->is_still && (cause == CAUSE_FAILED || cause == CAUSE_CRASHED || cause == CAUSE_KILLED ||
                                cause == CAUSE_STOPPED));
}

void verdict_add_stacks(const struct facts *facts, struct verdict *verdict)
{
    const struct stall_evidence *stall = &facts->evidence->stall;
    struct explanation *explanation = &verdict->explanation;
    if (!stacks_explain(facts, verdict->cause))
        return;
    positions_append(&verdict->positions,
                     &(struct positions){stall->dump.positions.items, stall->own_positions});
    if (facts->ending->reason == END_STALL)
        return;
    if (verdict->cause != CAUSE_TIMEOUT) {
        const int64_t until_ms = stall->moved_on_ms > 0 ? stall->moved_on_ms : facts->ending->duration_ms;
        text_printf(&explanation->summary, "; before that it made no progress for %s",
                    format_duration(until_ms - stall->since_ms).text);
    }
    add_where(&stall->dump, &explanation->summary);
    add_stacks(&stall->dump, explanation);
    if (stall->is_still)
        add_likely_cause(&stall->dump, explanation);
    if (verdict->cause == CAUSE_FAILED && !stall->was_shown && !was_ended_on_purpose(facts->ending))
        verdict->verbosity = PRINT_ALL;
}
