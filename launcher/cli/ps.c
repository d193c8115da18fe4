#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/runs.h"
#include "report/render.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

static const char help[] =
    "Usage: trainbox ps [-a] [--json]\n"
    "\n"
    "Lists your live boxes, oldest first: name, the supervisor's pid, age, processes, memory and command.\n"
    "If any uses a GPU, it also shows their GPU memory and how busy their GPUs are.\n"
    "\n"
    "  -a, --all    List past runs too: when, for how long, how they ended and their peak memory\n"
    "      --json   Print an array of objects, with times in seconds and memory in bytes\n"
    "\n"
    "Examples:\n"
    "  trainbox ps\n"
    "  trainbox ps -a --json | jq -r '.[] | select(.cause == \"failed\").name'\n";

enum { NARROWEST_COLUMN = 9 };

static int64_t age_ms(const struct known_run *run)
{
    return run->is_live ? live_box_age_ms(&run->box) : MAX(wall_clock_ms() - run->report.started_at, 0);
}

static int64_t duration_ms(const struct known_run *run)
{
    return run->report.cause == CAUSE_RUNNING ? age_ms(run) : report_duration_ms(&run->report);
}

/* A record may be a minute old, and a live box may have none. */
static double peak_memory(const struct known_run *run)
{
    double peak = run->report.peak[METRIC_MEMORY];
    if (run->is_live)
        metric_raise(&peak, run->status.metrics[METRIC_MEMORY]);
    return peak > 0 ? peak : NAN;
}

static json_t *json_history(const struct known_run *run)
{
    const struct report *report = &run->report;
    return json_pack("{so sf sf so so}", "host", json_from_text(report->host), "started_at",
                     (double)report->started_at / SECOND_MS, "duration", (double)duration_ms(run) / SECOND_MS,
                     "peak_memory", metric_to_json(&metrics[METRIC_MEMORY], peak_memory(run)), "summary",
                     json_from_text(report->summary));
}

static json_t *json_run(const struct known_run *run)
{
    const struct report *report = &run->report;
    const struct box_status *status = &run->status;
    const bool ended = !report_is_unfinished(report);
    json_t *row = json_pack("{so so? sI so?}", "name", json_from_text(report->name), "pid",
                            run->is_live ? json_integer(run->box.supervisor.pid) : NULL, "age",
                            (json_int_t)(age_ms(run) / SECOND_MS), "processes",
                            status->name ? json_integer((json_int_t)status->processes) : NULL);
    for (size_t i = 0; i < metric_count; i++)
        if (metrics[i].in_ps)
            json_object_set_new(row, metrics[i].key,
                                metric_to_json(&metrics[i], run->is_live ? status->metrics[i] : NAN));
    json_object_update_new(
        row, json_pack("{so? so ss so so? so so}", "command",
                       status->command ? json_incref(status->command)
                       : run->record   ? json_from_strings(&report->command)
                                       : NULL,
                       "id", json_from_text(report->id), "state", ended ? "ended" : cause_name(report->cause),
                       "cause", json_from_text(report_cause_name(report)), "exit_code",
                       ended ? json_integer(report->exit_code) : NULL, "folder",
                       json_from_text(report->folder), "log", json_from_text(report->log)));
    return row;
}

static void print_json(const struct known_runs *runs, bool all)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < runs->count; i++) {
        json_t *row = json_run(&runs->items[i]);
        if (all)
            json_object_update_new(row, json_history(&runs->items[i]));
        json_array_append_new(list, row);
    }
    json_print(list);
}

static int column_width(const struct metric *metric)
{
    return MAX((int)strlen(metric->title), NARROWEST_COLUMN);
}

/* A figure that no box has, such as GPU memory on a machine without a GPU, gets no column. */
static bool has_column(size_t metric, const struct known_runs *runs)
{
    bool is_known = metric == METRIC_MEMORY;
    for (size_t i = 0; i < runs->count; i++)
        is_known |= !isnan(runs->items[i].status.metrics[metric]);
    return metrics[metric].in_ps && is_known;
}

static void print_row(const struct known_run *run, size_t name_width, const bool columns[MOST_METRICS])
{
    const struct live_box *box = &run->box;
    const struct box_status *status = &run->status;
    CLEANUP(text_free) struct text name = {0}, padded = {0}, command = {0};
    text_append_printable(&name, run->report.name ?: "-");
    text_append_padded(&padded, text_string(&name), name_width);
    printf("%s  %7d  %7s  ", padded.data, box->supervisor.pid, format_duration(age_ms(run)).text);
    if (status->name)
        printf("%9" PRIu64 "  ", status->processes);
    else
        printf("%9s  ", "-");
    for (size_t i = 0; i < metric_count; i++)
        if (columns[i])
            printf("%*s  ", column_width(&metrics[i]), metric_format(&metrics[i], status->metrics[i]).text);
    text_append_printable(&command, status->command_line);
    puts(status->name ? text_string(&command) : box->supervisor.state == 'T' ? "(suspended)" : "(no answer)");
}

static void print_table(const struct known_runs *runs)
{
    bool columns[MOST_METRICS] = {false};
    size_t width = strlen("NAME");
    for (size_t i = 0; i < runs->count; i++)
        width = MAX(width, utf8_count(runs->items[i].report.name ?: ""));
    printf("%-*s  %7s  %7s  %9s  ", (int)width, "NAME", "PID", "AGE", "PROCESSES");
    for (size_t i = 0; i < metric_count; i++) {
        cleanup_free char *heading = xstrdup(metrics[i].title);
        for (char *at = heading; *at; at++)
            *at = (char)toupper((uint8_t)*at);
        columns[i] = has_column(i, runs);
        if (columns[i])
            printf("%*s  ", column_width(&metrics[i]), heading);
    }
    puts("COMMAND");
    for (size_t i = 0; i < runs->count; i++)
        print_row(&runs->items[i], width, columns);
}

static void print_history(const struct known_runs *runs)
{
    static const char *const names[] = {"NAME", "ID", "STARTED", "RAN", "OUTCOME", "PEAK MEMORY", "COMMAND"};
    CLEANUP(table_free) struct table table = headed_table(names, COUNT_OF(names));
    CLEANUP(text_free) struct text text = {0};
    for (size_t i = 0; i < runs->count; i++) {
        const struct known_run *run = &runs->items[i];
        const bool suspended = run->is_live && run->box.supervisor.state == 'T';
        CLEANUP(text_free) struct text command = {0};
        cleanup_free char *outcome = report_outcome(&run->report);
        text_append_command(&command, &run->report.command);
        table_add_cell(&table, run->report.name ?: "-");
        table_add_cell(&table, run->report.id ?: "-");
        table_add_cell(&table, format_time(run->report.started_at).text);
        table_add_cell(&table, format_duration(duration_ms(run)).text);
        table_add_cell(&table, suspended ? "suspended" : outcome);
        table_add_cell(&table, metric_format(&metrics[METRIC_MEMORY], peak_memory(run)).text);
        table_add_cell(&table, run->status.name ? run->status.command_line : text_string(&command));
    }
    append_table_text(&text, &table);
    fputs(text.data, stdout);
}

int command_ps(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    bool all = false, as_json = false;
    const struct flag flags[] = {{"--all", "-a", .is_given = &all}, {"--json", .is_given = &as_json}, {0}};
    CLEANUP(known_runs_free) struct known_runs runs = {0};
    if (!read_arguments("ps", argv, flags, NULL, err) || !known_runs_add_live(&runs, err) ||
        (all && !known_runs_add_recorded(&runs, err)))
        return COMMAND_FAILED;
    if (as_json)
        print_json(&runs, all);
    else
        (all ? print_history : print_table)(&runs);
    return 0;
}
