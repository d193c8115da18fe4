#include "report/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/random.h"
#include "base/text.h"
#include "verdict/errors/known_errors.h"

static bool same_step(const struct timeline *timeline, int64_t a_ms, int64_t b_ms)
{
    return a_ms / timeline->step_ms == b_ms / timeline->step_ms;
}

static void merge(struct timeline_point *point, const struct timeline_point *later)
{
    point->time_ms = later->time_ms;
    for (size_t i = 0; i < metric_count; i++)
        metric_raise(&point->values[i], later->values[i]);
}

static void halve_resolution(struct timeline *timeline)
{
    timeline->step_ms *= 2;
    size_t last = 0;
    for (size_t i = 1; i < timeline->count; i++) {
        if (same_step(timeline, timeline->items[last].time_ms, timeline->items[i].time_ms))
            merge(&timeline->items[last], &timeline->items[i]);
        else
            timeline->items[++last] = timeline->items[i];
    }
    timeline->count = last + 1;
}

void timeline_append(struct timeline *timeline, struct timeline_point sample)
{
    timeline->step_ms = MAX(timeline->step_ms, 1);
    while (timeline->count == TIMELINE_MAX_POINTS)
        halve_resolution(timeline);
    struct timeline_point *last = timeline->count > 0 ? &timeline->items[timeline->count - 1] : NULL;
    sample.time_ms = MAX(sample.time_ms, last ? last->time_ms : 0);
    if (last && same_step(timeline, last->time_ms, sample.time_ms))
        merge(last, &sample);
    else
        LIST_APPEND(timeline, sample);
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->items);
    *timeline = (struct timeline){0};
}

static void replace(char **string, const char *value)
{
    char *copy = value ? xstrdup(value) : NULL;
    free(*string);
    *string = copy;
}

void report_begin(struct report *report, const struct strings *command, const struct rank *rank)
{
    struct utsname host;
    report->id = xasprintf("%0*" PRIx64, RUN_ID_LENGTH, random_number() % ((uint64_t)1 << 4 * RUN_ID_LENGTH));
    replace(&report->host, uname(&host) == 0 ? host.nodename : NULL);
    replace(&report->job, rank->job);
    for (size_t i = 0; i < command->count; i++)
        strings_add(&report->command, command->items[i]);
    report->has_rank = rank->known;
    report->rank = rank->number;
    report->ranks = rank->total;
    report->started_at = wall_clock_ms();
    /* Until the first sample a peak is 0, or unknown for a figure that can be unknown. */
    metrics_read(&(struct sample){0}, report->peak);
}

void report_add_sample(struct report *report, struct timeline_point sample)
{
    for (size_t i = 0; i < metric_count; i++)
        metric_raise(&report->peak[i], sample.values[i]);
    timeline_append(&report->timeline, sample);
}

void report_set_mechanism(struct report *report, const char *feature, const char *mechanism)
{
    for (size_t i = 0; i < report->mechanisms.count; i++)
        if (equal(report->mechanisms.items[i].feature, feature)) {
            replace(&report->mechanisms.items[i].mechanism, mechanism);
            return;
        }
    LIST_APPEND(&report->mechanisms, ((struct report_mechanism){xstrdup(feature), xstrdup(mechanism)}));
}

static void attempt_free(struct report_attempt *attempt)
{
    free(attempt->cause_name);
    free(attempt->summary);
}

/* The first attempt stays, since later ones often fail only because of what it left. */
static void forget_second_attempt(struct report *report)
{
    struct report_attempt *attempts = report->attempts.items;
    attempt_free(&attempts[1]);
    report->attempts.count--;
    memmove(&attempts[1], &attempts[2], (report->attempts.count - 1) * sizeof *attempts);
}

void report_end_attempt(struct report *report, int exit_code, enum cause cause, const char *summary,
                        int64_t start_ms, int64_t end_ms)
{
    const size_t earlier = report->attempts.count;
    const uint64_t number = earlier > 0 ? report->attempts.items[earlier - 1].number + 1 : 1;
    const struct report_attempt attempt = {number,           exit_code, xstrdup(cause_name(cause)),
                                           xstrdup(summary), start_ms,  end_ms};
    if (earlier == REPORT_MAX_ATTEMPTS)
        forget_second_attempt(report);
    LIST_APPEND(&report->attempts, attempt);
    report->exit_code = exit_code;
    report->cause = cause;
    replace(&report->summary, summary);
    strings_free(&report->evidence);
    strings_free(&report->advice);
    positions_free(&report->positions);
    report_set_error(report, &(struct job_error){0});
    report->failed_at = report->ended_at = wall_clock_ms();
}

static json_t *text_or_null(const char *raw)
{
    return json_from_text(*raw ? raw : NULL);
}

static json_t *number_or_null(bool is_known, json_int_t number)
{
    return is_known ? json_integer(number) : json_null();
}

void report_set_error(struct report *report, const struct job_error *error)
{
    json_decref(report->error);
    report->error = NULL;
    if (error->form == ERROR_NONE)
        return;
    const struct label signal = format_signal(error->signal);
    report->error =
        json_pack("{ss? so so so so so so}", "kind", error->known ? error->known->kind : NULL, "type",
                  text_or_null(error->signal && !error->type[0] ? signal.text : error->type), "message",
                  text_or_null(error->message), "file", text_or_null(error->where.file), "line",
                  number_or_null(error->where.line > 0, error->where.line), "rank",
                  number_or_null(error->rank != NO_RANK, error->rank), "pid",
                  number_or_null(error->pid > 0, error->pid));
}

void report_add_lines(struct strings *list, const struct text *lines)
{
    cleanup_free char *copy = xstrdup(text_string(lines));
    for (char *rest = copy; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        strings_add(list, starts_with(line, "  ") ? line + 2 : line);
    }
}

const char *report_cause_name(const struct report *report)
{
    return report->unknown_cause ?: cause_name(report->cause);
}

/* Prefers the attempts' times, which come from a clock that setting the date does not move. */
int64_t report_duration_ms(const struct report *report)
{
    const size_t attempts = report_is_unfinished(report) ? 0 : report->attempts.count;
    return MAX(attempts > 0 ? report->attempts.items[attempts - 1].end_ms
                            : report->ended_at - report->started_at,
               0);
}

void report_free(struct report *report)
{
    for (size_t i = 0; i < report->mechanisms.count; i++) {
        free(report->mechanisms.items[i].feature);
        free(report->mechanisms.items[i].mechanism);
    }
    for (size_t i = 0; i < report->attempts.count; i++)
        attempt_free(&report->attempts.items[i]);
    free(report->mechanisms.items);
    free(report->attempts.items);
    free(report->unknown_cause);
    json_decref(report->error);
    free(report->summary);
    free(report->name);
    free(report->host);
    free(report->job);
    free(report->id);
    free(report->folder);
    free(report->log);
    strings_free(&report->evidence);
    strings_free(&report->advice);
    strings_free(&report->command);
    positions_free(&report->positions);
    timing_free(&report->timing);
    timeline_free(&report->timeline);
    report_free_gpus(report);
    *report = (struct report){0};
}
