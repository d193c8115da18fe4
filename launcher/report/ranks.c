#include "report/ranks.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/ranges.h"
#include "verdict/errors/known_errors.h"

#include <signal.h>

/* A sample may notice a failure this long after a peer has died of it. */
#define NOTICING_MS (2 * SECOND_MS)
/* How far two hosts' clocks are apart: commonly, and on a cluster whose time service is broken. */
#define USUAL_SKEW_MS (2 * SECOND_MS)
#define WORST_SKEW_MS (30 * SECOND_MS)

/* How likely it is that a rank with this cause is where the failure began. */
enum blame {
    BLAME_NONE,
    BLAME_LITTLE, /* what a launcher does to the survivors, or what they say of a lost peer */
    BLAME_SOME,   /* what the loss of a peer also looks like */
    BLAME_ROOT,   /* no peer can have brought it about */
};

/* The loss of a peer has more texts than the table knows, but all are of these few types. */
static enum blame blame_for_error(const json_t *error)
{
    const char *kind = json_string_value(json_object_get(error, "kind"));
    const char *type = json_string_value(json_object_get(error, "type")) ?: "";
    const struct known_error *known = kind ? known_error_of_kind(kind) : NULL;
    if (known)
        return known->is_result ? BLAME_LITTLE : BLAME_ROOT;
    return !*type || strstr(type, "RuntimeError") || strstr(type, "Dist") || strstr(type, "Connection") ||
                   strstr(type, "MPI") || strstr(type, "::") || equal(type, "SIGABRT")
               ? BLAME_SOME
               : BLAME_ROOT;
}

static enum blame blame(const struct report *report)
{
    if (report->error && (report->cause == CAUSE_FAILED || report->cause == CAUSE_CRASHED))
        return blame_for_error(report->error);
    switch (report->cause) {
    case CAUSE_OK:
        return BLAME_NONE;
    case CAUSE_STOPPED:
        return BLAME_LITTLE;
    case CAUSE_FAILED:
    case CAUSE_KILLED:
    case CAUSE_STALLED:
    case CAUSE_UNKILLABLE:
    case CAUSE_UNKNOWN:
        return BLAME_SOME;
    case CAUSE_CRASHED: /* NCCL, Gloo and MPI abort when they lose a peer */
        return report->exit_code == STATUS_SIGNAL_BASE + SIGABRT ? BLAME_SOME : BLAME_ROOT;
    default:
        return BLAME_ROOT;
    }
}

static bool same_text(const char *a, const char *b)
{
    return a && b && equal(a, b);
}

/* Whether `report` may have failed before `other`, whatever the clocks say. */
static bool may_precede(const struct report *report, const struct report *other)
{
    const bool one_clock = same_text(report->host, other->host);
    const int64_t doubt = blame(report) == BLAME_ROOT ? (one_clock ? NOTICING_MS : WORST_SKEW_MS)
                                                      : (one_clock ? 0 : USUAL_SKEW_MS);
    return report->failed_at - other->failed_at <= doubt;
}

static int by_failure(const void *left, const void *right)
{
    const struct report *a = &((const struct saved_report *)left)->report;
    const struct report *b = &((const struct saved_report *)right)->report;
    const int64_t a_time = a->cause == CAUSE_OK ? NEVER : a->failed_at;
    const int64_t b_time = b->cause == CAUSE_OK ? NEVER : b->failed_at;
    if (a_time != b_time)
        return a_time < b_time ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static int by_start(const void *left, const void *right)
{
    const struct saved_report *a = left, *b = right;
    if (a->report.started_at != b->report.started_at)
        return a->report.started_at < b->report.started_at ? -1 : 1;
    return strcmp(a->path, b->path);
}

void report_set_sort(struct report_set *set)
{
    struct saved_report *items = set->items;
    if (!report_set_is_one_job(set)) {
        qsort(items, set->count, sizeof *items, by_start);
        return;
    }
    qsort(items, set->count, sizeof *items, by_failure);
    size_t origin = 0;
    for (size_t i = 1; i < set->count; i++)
        if (blame(&items[i].report) > blame(&items[origin].report) &&
            may_precede(&items[i].report, &items[0].report))
            origin = i;
    const struct saved_report moved = items[origin];
    memmove(&items[1], &items[0], origin * sizeof *items);
    items[0] = moved;
}

char *saved_report_label(const struct saved_report *saved)
{
    const struct report *report = &saved->report;
    cleanup_free char *who = report->has_rank ? xasprintf("rank %u", report->rank) : xstrdup(saved->path);
    return report->host ? xasprintf("%s on %s", who, report->host) : xstrdup(who);
}

static int by_number(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Appends the likes of "2, 5-7". Returns false if a rank has several reports. */
static bool find_missing_ranks(const struct report_set *set, struct text *missing)
{
    cleanup_free uint32_t *ranks = xcalloc(set->count + 1, sizeof *ranks);
    size_t count = 0, ranges = 0;
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].report.has_rank)
            ranks[count++] = set->items[i].report.rank;
    qsort(ranks, count, sizeof *ranks, by_number);
    ranks[count] = set->items[0].report.ranks;
    bool distinct = true;
    for (size_t i = 0; i <= count; i++) {
        const uint32_t expected = i > 0 ? ranks[i - 1] + 1 : 0;
        if (ranks[i] > expected)
            append_range(missing, ranges++, expected, ranks[i] - 1);
        distinct = distinct && (i == count || ranks[i] >= expected);
    }
    return distinct;
}

static bool began_long_after(const struct report *report, const struct report *other)
{
    return report->started_at > other->ended_at + WORST_SKEW_MS;
}

/* The ranks of one job have the same job id. Without ids, they at least ran at about the same time. */
bool reports_of_one_job(const struct report *a, const struct report *b)
{
    return a->job && b->job ? equal(a->job, b->job) : !began_long_after(a, b) && !began_long_after(b, a);
}

bool report_set_has_only_ranks(const struct report_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct report *report = &set->items[i].report;
        if (!report->has_rank || report->ranks == 1 || report->cause == CAUSE_RUNNING)
            return false;
    }
    return true;
}

bool report_set_is_one_job(const struct report_set *set)
{
    CLEANUP(text_free) struct text missing = {0};
    if (!report_set_has_only_ranks(set) || !find_missing_ranks(set, &missing))
        return false;
    for (size_t i = 0; i < set->count; i++)
        for (size_t j = 0; j < i; j++)
            if (!reports_of_one_job(&set->items[i].report, &set->items[j].report))
                return false;
    return true;
}

static bool has_rival(const struct report_set *set)
{
    const struct report *origin = &set->items[0].report;
    for (size_t i = 1; i < set->count; i++) {
        const struct report *other = &set->items[i].report;
        if (other->cause != CAUSE_OK && (other->failed_at < origin->failed_at ||
                                         (blame(other) >= blame(origin) && may_precede(other, origin))))
            return true;
    }
    return false;
}

static void add_line(struct strings *lines, char *owned)
{
    strings_add(lines, owned);
    free(owned);
}

static void add_headline(const struct report_set *set, bool complete, struct strings *lines)
{
    const struct report *origin = &set->items[0].report;
    cleanup_free char *label = saved_report_label(&set->items[0]);
    if (origin->cause == CAUSE_OK)
        add_line(lines, xasprintf("all %zu runs succeeded", set->count));
    else
        add_line(lines,
                 xasprintf("%s %s%s first: %s", label, complete && !has_rival(set) ? "" : "probably ",
                           origin->cause == CAUSE_STOPPED ? "stopped" : "failed", report_cause_name(origin)));
}

static void add_consequences(const struct report_set *set, struct strings *lines)
{
    const struct report *origin = &set->items[0].report;
    size_t followers = 0;
    for (size_t i = 1; i < set->count; i++)
        followers += set->items[i].report.cause != CAUSE_OK && blame(&set->items[i].report) != BLAME_ROOT;
    if (followers == 0 || origin->cause == CAUSE_STOPPED)
        return;
    add_line(lines,
             xasprintf("%zu other%s probably ended because of it.", followers, followers == 1 ? "" : "s"));
    const int64_t lag = origin->failed_at - set->items[1].report.failed_at;
    if (lag > 0)
        add_line(lines,
                 xasprintf(
                     "By the clocks, another ended %s sooner, but in a way that the loss of a peer explains.",
                     format_duration(lag).text));
}

/* Each box saw only its own ranks. Side by side, they show which one the others waited for. */
static void add_positions(const struct report_set *set, struct strings *lines)
{
    CLEANUP(positions_free) struct positions all = {0};
    for (size_t i = 0; i < set->count; i++)
        positions_append(&all, &set->items[i].report.positions);
    if (all.count < 2)
        return;
    CLEANUP(text_free) struct text line = {0};
    positions_describe(&all, &line);
    add_line(lines, xasprintf("In the last stacks, %s.", text_string(&line)));
    const char *advice = positions_advice(&all);
    if (advice)
        strings_add(lines, advice);
}

void report_set_conclude(const struct report_set *set, struct strings *lines)
{
    CLEANUP(text_free) struct text missing = {0};
    find_missing_ranks(set, &missing);
    add_headline(set, missing.length == 0, lines);
    add_consequences(set, lines);
    add_positions(set, lines);
    if (missing.length > 0)
        add_line(lines,
                 xasprintf("No report from rank %s. A rank that still runs has none, nor has one that was "
                           "lost with its node or killed together with trainbox.",
                           missing.data));
}

void report_set_free(struct report_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        report_free(&set->items[i].report);
    free(set->items);
    *set = (struct report_set){0};
}
