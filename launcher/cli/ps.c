#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "control/client.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

static const char help[] =
    "Usage: trainbox ps [--json]\n"
    "\n"
    "Lists your live boxes, oldest first: name, the supervisor's pid, age, processes, memory and command.\n"
    "If any uses a GPU, it also shows their GPU memory and how busy their GPUs are.\n"
    "\n"
    "  --json   Print an array of objects, with ages in seconds and memory in bytes\n"
    "\n"
    "Examples:\n"
    "  trainbox ps\n"
    "  trainbox ps --json | jq -r '.[].name'\n";

enum { NARROWEST_COLUMN = 9 };

static int64_t age_ms(const struct live_box *box)
{

    const int64_t started = (int64_t)box->supervisor.start_ticks * SECOND_MS / sysconf(_SC_CLK_TCK);
    return clock_ms(CLOCK_BOOTTIME) - started;
}

static json_t *json_box(const struct live_box *box, const struct box_status *status)
{
    json_t *row = json_pack("{so si sI so?}", "name", json_from_text(status->name), "pid",
                            box->supervisor.pid, "age", (json_int_t)(age_ms(box) / SECOND_MS), "processes",
                            status->name ? json_integer((json_int_t)status->processes) : NULL);
    for (size_t i = 0; i < metric_count; i++)
        if (metrics[i].in_ps)
            json_object_set_new(row, metrics[i].key, metric_to_json(&metrics[i], status->metrics[i]));
    json_object_set(row, "command", status->command ?: json_null());
    return row;
}

static void print_json(const struct live_boxes *boxes, const struct box_status *statuses)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < boxes->count; i++)
        json_array_append_new(list, json_box(&boxes->items[i], &statuses[i]));
    json_print(list);
}

static int column_width(const struct metric *metric)
{
    return MAX((int)strlen(metric->title), NARROWEST_COLUMN);
}

/* A figure that no box has, such as GPU memory on a machine without a GPU, gets no column. */
static bool has_column(size_t metric, const struct box_status *statuses, size_t count)
{
    bool is_known = metric == METRIC_MEMORY;
    for (size_t i = 0; i < count; i++)
        is_known |= !isnan(statuses[i].metrics[metric]);
    return metrics[metric].in_ps && is_known;
}

static void print_row(const struct live_box *box, const struct box_status *status, size_t name_width,
                      const bool columns[MOST_METRICS])
{
    CLEANUP(text_free) struct text name = {0}, padded = {0}, command = {0};
    text_append_printable(&name, status->name ? status->name : "-");
    text_append_padded(&padded, text_string(&name), name_width);
    printf("%s  %7d  %7s  ", padded.data, box->supervisor.pid, format_duration(age_ms(box)).text);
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

static void print_table(const struct live_boxes *boxes, const struct box_status *statuses)
{
    bool columns[MOST_METRICS] = {false};
    size_t width = strlen("NAME");
    for (size_t i = 0; i < boxes->count; i++)
        if (statuses[i].name && utf8_count(statuses[i].name) > width)
            width = utf8_count(statuses[i].name);
    printf("%-*s  %7s  %7s  %9s  ", (int)width, "NAME", "PID", "AGE", "PROCESSES");
    for (size_t i = 0; i < metric_count; i++) {
        cleanup_free char *heading = xstrdup(metrics[i].title);
        for (char *at = heading; *at; at++)
            *at = (char)toupper((uint8_t)*at);
        columns[i] = has_column(i, statuses, boxes->count);
        if (columns[i])
            printf("%*s  ", column_width(&metrics[i]), heading);
    }
    puts("COMMAND");
    for (size_t i = 0; i < boxes->count; i++)
        print_row(&boxes->items[i], &statuses[i], width, columns);
}

/* Leaves out the boxes that end meanwhile. */
static void ask_all(struct live_boxes *boxes, struct box_status *statuses)
{
    size_t kept = 0;
    for (size_t i = 0; i < boxes->count; i++) {
        struct box_status status = {0};
        live_box_status(&boxes->items[i], &status);
        if (status.name || process_is_alive(&boxes->items[i].supervisor)) {
            boxes->items[kept] = boxes->items[i];
            statuses[kept++] = status;
        } else {
            box_status_free(&status);
        }
    }
    boxes->count = kept;
}

int command_ps(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    bool as_json = false;
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    if (!read_json_flag("ps", argv, &as_json, err) || !live_boxes_list(&boxes, err))
        return COMMAND_FAILED;
    cleanup_free struct box_status *statuses = xcalloc(boxes.count, sizeof *statuses);
    ask_all(&boxes, statuses);
    if (as_json)
        print_json(&boxes, statuses);
    else
        print_table(&boxes, statuses);
    for (size_t i = 0; i < boxes.count; i++)
        box_status_free(&statuses[i]);
    return 0;
}
