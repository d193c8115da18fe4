/* Writing a report as JSON. */
#include "base/cleanup.h"
#include "base/json.h"
#include "report/report.h"

#include <sys/param.h>

/* Escaping can turn one byte into six. With these bounds, three lists and all attempts still fit into
 * REPORT_MAX_BYTES. */
enum { MAX_STRING_BYTES = 4 << 10, MAX_LIST_BYTES = 128 << 10 };

static json_t *string(const char *raw)
{
    size_t length = 0;
    for (size_t bytes = 0; raw && raw[length] && bytes < MAX_STRING_BYTES;) {
        const size_t character = utf8_length(raw + length);
        bytes += character > 0 ? character : strlen("\\xNN");
        length += MAX(character, 1);
    }
    cleanup_free char *cut = raw && raw[length] ? xasprintf("%.*s…", (int)length, raw) : NULL;
    return json_from_text(cut ? cut : raw);
}

static json_t *strings(const struct strings *list)
{
    json_t *array = json_array();
    size_t bytes = 0;
    for (size_t i = 0; i < list->count && bytes < MAX_LIST_BYTES; i++) {
        json_t *item = string(list->items[i]);
        bytes += json_string_length(item) + 1;
        json_array_append_new(array, item);
    }
    if (json_array_size(array) < list->count)
        json_array_append_new(array, json_string("…"));
    return array;
}

static json_t *seconds(int64_t milliseconds)
{
    return json_real((double)milliseconds / 1000);
}

static json_t *mechanisms(const struct report *report)
{
    json_t *object = json_object();
    for (size_t i = 0; i < report->mechanisms.count; i++)
        json_object_set_new(object, report->mechanisms.items[i].feature,
                            string(report->mechanisms.items[i].mechanism));
    return object;
}

static void set_metric(json_t *object, size_t index, double value)
{
    json_object_set_new(object, metrics[index].key, metric_to_json(&metrics[index], value));
}

static json_t *peak(const struct report *report)
{
    json_t *object = json_object();
    for (size_t i = 0; i < metric_count; i++)
        if (metrics[i].has_peak)
            set_metric(object, i, report->peak[i]);
    return object;
}

static json_t *limits(const struct report *report)
{
    json_t *object = json_object();
    for (size_t i = 0; i < metric_count; i++)
        set_metric(object, i, report->limits[i] > 0 ? report->limits[i] : NAN);
    return object;
}

static json_t *attempts(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->attempts.count; i++) {
        const struct report_attempt *attempt = &report->attempts.items[i];
        json_array_append_new(array,
                              json_pack("{sI si so so so so}", "number", (json_int_t)attempt->number,
                                        "exit_code", attempt->exit_code, "cause", string(attempt->cause_name),
                                        "summary", string(attempt->summary), "start",
                                        seconds(attempt->start_ms), "end", seconds(attempt->end_ms)));
    }
    return array;
}

static json_t *timeline(const struct timeline *timeline)
{
    json_t *array = json_array();
    for (size_t i = 0; i < timeline->count; i++) {
        json_t *point = json_pack("{so}", "time", seconds(timeline->items[i].time_ms));
        for (size_t metric = 0; metric < metric_count; metric++)
            set_metric(point, metric, timeline->items[i].values[metric]);
        json_array_append_new(array, point);
    }
    return array;
}

static json_t *presence(const struct report *report)
{
    const struct presence *presence = &report->presence;
    const struct ceiling *memory = &presence->memory;
    if (!report_is_unfinished(report))
        return json_null();
    return json_pack("{so so so sI si sI sb sb sI sI}", "updated_at", seconds(report->ended_at),
                     "next_update_at", seconds(presence->next_update_at), "boot_id",
                     string(presence->boot_id), "pid_namespace", (json_int_t)presence->pid_namespace, "pid",
                     presence->pid, "start_ticks", (json_int_t)presence->start_ticks, "stalled",
                     presence->stalled, "memory_is_enclosed", memory->owner == ENCLOSING_LIMIT, "memory_size",
                     (json_int_t)memory->size, "memory_free", (json_int_t)memory->room);
}

/* report_read_head() stops at the attempts, so whatever can be long goes after them. It takes a file for
 * whole if it ends with a list. */
json_t *report_to_json(const struct report *report)
{
    const bool ended = !report_is_unfinished(report);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"version", json_integer(REPORT_VERSION)},
        {"exit_code", ended ? json_integer(report->exit_code) : json_null()},
        {"cause", string(report_cause_name(report))},
        {"summary", string(report->summary ?: "")},
        {"id", string(report->id)},
        {"name", string(report->name)},
        {"command", strings(&report->command)},
        {"folder", string(report->folder)},
        {"log", string(report->log)},
        {"log_start", report->log ? json_integer((json_int_t)report->log_start) : json_null()},
        {"host", string(report->host)},
        {"job", string(report->job)},
        {"rank", report->has_rank ? json_integer(report->rank) : json_null()},
        {"ranks", report->ranks > 0 ? json_integer(report->ranks) : json_null()},
        {"started_at", seconds(report->started_at)},
        {"failed_at", report->cause == CAUSE_OK || report->cause == CAUSE_RUNNING
                          ? json_null()
                          : seconds(report->failed_at)},
        {"ended_at", ended ? seconds(report->ended_at) : json_null()},
        {"presence", presence(report)},
        {"mechanisms", mechanisms(report)},
        {"limits", limits(report)},
        {"peak", peak(report)},
        {"attempts", attempts(report)},
        {"evidence", strings(&report->evidence)},
        {"advice", strings(&report->advice)},
        {"error", report->error ? json_incref(report->error) : json_null()},
        {"positions", positions_to_json(&report->positions)},
        {"gpus", report_gpus_to_json(report)},
        {"time_split", time_split_to_json(&report->timing)},
        {"hot_lines", hot_lines_to_json(&report->timing)},
        {"bottleneck", bottleneck_to_json(&report->timing)},
        {"timeline", timeline(&report->timeline)},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].key, fields[i].value);
    return object;
}

void report_encode(const struct report *report, struct text *json)
{
    json_auto_t *object = report_to_json(report);
    /* All in ASCII, since a report may be sent to a terminal. */
    cleanup_free char *line = json_dumps(object, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    text_printf(json, "%s\n", line ?: "");
}
