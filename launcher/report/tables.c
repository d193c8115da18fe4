#include "report/render.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/utsname.h>

void table_add_cell(struct table *table, const char *raw)
{
    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, raw);
    strings_add(&table->cells, text_string(&printable));
}

static void add_number(struct table *table, uint64_t number)
{
    cleanup_free char *digits = xasprintf("%" PRIu64, number);
    table_add_cell(table, digits);
}

static void add_outcome(struct table *table, const char *cause, int exit_code, const char *summary)
{
    table_add_cell(table, cause);
    if (exit_code < 0)
        table_add_cell(table, "-");
    else
        add_number(table, (uint64_t)exit_code);
    table_add_cell(table, summary);
}

struct table headed_table(const char *const *names, size_t count)
{
    struct table table = {.columns = count, .has_heading = true};
    for (size_t i = 0; i < count; i++)
        strings_add(&table.cells, names[i]);
    return table;
}

static const char *comma(const struct text *text)
{
    return text->length > 0 ? ", " : "";
}

static void describe_ending(const struct report *report, struct text *text)
{
    text_printf(text, "%s", report_cause_name(report));
    if (!report_is_unfinished(report))
        text_printf(text, ", exit status %d", report->exit_code);
}

static void describe_command(const struct report *report, struct text *text)
{
    text_append_command(text, &report->command);
}

static void describe_folder(const struct report *report, struct text *text)
{
    text_printf(text, "%s", report->folder ?: "");
}

static void describe_log(const struct report *report, struct text *text)
{
    text_printf(text, "%s", report->log ?: "");
}

static void describe_box(const struct report *report, struct text *text)
{
    if (report->name)
        text_printf(text, "%s", report->name);
    if (report->id)
        text_printf(text, "%sid %s", comma(text), report->id);
    if (report->has_rank)
        text_printf(text, report->ranks ? "%srank %u of %u" : "%srank %u", comma(text), report->rank,
                    report->ranks);
    if (report->host)
        text_printf(text, "%son %s", comma(text), report->host);
    if (report->job)
        text_printf(text, "%sjob %s", comma(text), report->job);
}

static void describe_time(const struct report *report, struct text *text)
{
    const time_t seconds = report->started_at / SECOND_MS;
    struct tm date;
    char start[64];
    if (seconds == 0 || !gmtime_r(&seconds, &date) || !strftime(start, sizeof start, "%F %T UTC", &date))
        return;
    text_printf(text, "%s from %s", format_duration(report_duration_ms(report)).text, start);
}

static void describe_peak(const struct report *report, struct text *text)
{
    const bool sampled = report->peak[METRIC_MEMORY] > 0 || report->peak[METRIC_PIDS] > 0;
    for (size_t i = 0; sampled && i < metric_count; i++) {
        const struct metric *metric = &metrics[i];
        if (!metric->has_peak || isnan(report->peak[i]))
            continue;
        text_printf(text, "%s%s %s", comma(text), metric->title, metric_format(metric, report->peak[i]).text);
        if (report->limits[i] > 0)
            text_printf(text, " of %s", metric_format(metric, report->limits[i]).text);
    }
}

static void describe_mechanisms(const struct report *report, struct text *text)
{
    for (size_t i = 0; i < report->mechanisms.count; i++) {
        const struct report_mechanism *item = &report->mechanisms.items[i];
        /* For the network, "none" is the mechanism. */
        if (!equal(item->mechanism, "none") || equal(item->feature, "network"))
            text_printf(text, "%s%s: %s", comma(text), item->feature, item->mechanism);
    }
}

struct table report_facts(const struct report *report)
{
    static const struct {
        const char *name;
        void (*describe)(const struct report *, struct text *);
    } facts[] = {
        {"cause", describe_ending},  {"command", describe_command},
        {"folder", describe_folder}, {"log", describe_log},
        {"box", describe_box},       {"ran", describe_time},
        {"peak", describe_peak},     {"mechanisms", describe_mechanisms},
    };
    struct table table = {.columns = 2};
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        CLEANUP(text_free) struct text value = {0};
        facts[i].describe(report, &value);
        if (value.length > 0) {
            table_add_cell(&table, facts[i].name);
            table_add_cell(&table, value.data);
        }
    }
    for (size_t i = 0; i < report->gpus.count; i++) {
        cleanup_free char *name = xasprintf("GPU %u", report->gpus.items[i].index);
        CLEANUP(text_free) struct text value = {0};
        report_describe_gpu(report, i, &value);
        table_add_cell(&table, name);
        table_add_cell(&table, value.data);
    }
    return table;
}

struct table report_attempts(const struct report *report)
{
    static const char *const names[] = {"attempt", "ran", "cause", "status", "summary"};
    if (report->attempts.count < 2)
        return (struct table){.columns = COUNT_OF(names)};
    struct table table = headed_table(names, COUNT_OF(names));
    for (size_t i = 0; i < report->attempts.count; i++) {
        const struct report_attempt *attempt = &report->attempts.items[i];
        add_number(&table, attempt->number);
        table_add_cell(&table, format_duration(MAX(attempt->end_ms - attempt->start_ms, 0)).text);
        add_outcome(&table, attempt->cause_name, attempt->exit_code, attempt->summary);
    }
    return table;
}

struct table report_ranks(const struct report_set *set)
{
    static const char *const names[] = {"who", "when", "cause", "status", "summary"};
    struct table table = headed_table(names, COUNT_OF(names));
    for (size_t i = 0; i < set->count; i++) {
        const struct report *report = &set->items[i].report;
        const int64_t lag = report->failed_at - set->items[0].report.failed_at;
        cleanup_free char *label = saved_report_label(&set->items[i]);
        cleanup_free char *when = xasprintf("%c%s", lag < 0 ? '-' : '+', format_duration(imaxabs(lag)).text);
        table_add_cell(&table, label);
        table_add_cell(&table, report->cause == CAUSE_OK ? "" : i == 0 ? "first" : when);
        add_outcome(&table, report_cause_name(report), report_is_unfinished(report) ? -1 : report->exit_code,
                    report->summary);
    }
    return table;
}

const char *report_headline(const struct report *report)
{
    return *report->summary ? report->summary : report_cause_name(report);
}

char *report_outcome(const struct report *report)
{
    struct utsname host;
    if (report->cause == CAUSE_RUNNING) {
        const bool elsewhere = report->host && uname(&host) == 0 && !equal(host.nodename, report->host);
        return xasprintf("running%s%s%s", elsewhere ? " on " : "", elsewhere ? report->host : "",
                         report->presence.stalled ? " (stalled)" : "");
    }
    return report->exit_code == 0 ? xstrdup(report_cause_name(report))
                                  : xasprintf("%s (%d)", report_cause_name(report), report->exit_code);
}

void table_free(struct table *table)
{
    strings_free(&table->cells);
}
