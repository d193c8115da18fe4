#include "base/cleanup.h"
#include "base/json.h"
#include "report/report.h"

#include <sys/param.h>

/* JSON takes up to six bytes for one. Three lists and the attempts must still fit REPORT_MAX_BYTES. */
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

static json_t *integer(uint64_t value)
{
    return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *integer_or_null(uint64_t value)
{
    return value > 0 ? integer(value) : json_null();
}

static json_t *seconds(int64_t milliseconds)
{
    return json_real((double)milliseconds / 1000);
}

static json_t *cpus(double count)
{
    return json_real(count > 0 && count < 1e15 ? (double)(int64_t)(count * 1000 + 0.5) / 1000 : 0);
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *mechanisms(const struct report *report)
{
    json_t *object = json_object();
    for (size_t i = 0; i < report->mechanisms.count; i++)
        set(object, report->mechanisms.items[i].feature, string(report->mechanisms.items[i].mechanism));
    return object;
}

static json_t *peak(const struct report *report)
{
    return json_pack("{so so so}", "memory", integer(report->peak.memory), "shm", integer(report->peak.shm),
                     "pids", integer(report->peak.pids));
}

static json_t *limits(const struct report *report)
{
    json_t *object = json_object();
    set(object, "memory", integer_or_null(report->limits.memory));
    set(object, "shm", integer_or_null(report->limits.shm));
    set(object, "cpus", report->limits.cpus > 0 ? cpus(report->limits.cpus) : json_null());
    set(object, "pids", integer_or_null(report->limits.pids));
    return object;
}

static json_t *attempt_object(const struct report_attempt *attempt)
{
    json_t *object = json_object();
    set(object, "number", integer(attempt->number));
    set(object, "exit_code", json_integer(attempt->exit_code));
    set(object, "cause", json_string(cause_name(attempt->cause)));
    set(object, "summary", string(attempt->summary));
    set(object, "start", seconds(attempt->start_ms));
    set(object, "end", seconds(attempt->end_ms));
    return object;
}

static json_t *attempts(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->attempts.count; i++)
        json_array_append_new(array, attempt_object(&report->attempts.items[i]));
    return array;
}

static json_t *point_object(const struct timeline_point *point)
{
    json_t *object = json_object();
    set(object, "time", seconds(point->time_ms));
    set(object, "memory", integer(point->memory));
    set(object, "shm", integer(point->shm));
    set(object, "cpus", cpus(point->cpus));
    set(object, "pids", integer(point->pids));
    return object;
}

static json_t *timeline(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->timeline.count; i++)
        json_array_append_new(array, point_object(&report->timeline.items[i]));
    return array;
}

static void set_identity(json_t *object, const struct report *report)
{
    set(object, "name", string(report->name));
    set(object, "command", strings(&report->command));
    set(object, "host", string(report->host));
    set(object, "job", string(report->job));
    set(object, "rank", report->has_rank ? integer(report->rank) : json_null());
    set(object, "ranks", integer_or_null(report->ranks));
    set(object, "started_at", seconds(report->started_at));
    set(object, "failed_at", report->cause == CAUSE_OK ? json_null() : seconds(report->failed_at));
    set(object, "ended_at", seconds(report->ended_at));
}

void report_encode(const struct report *report, struct text *json)
{
    json_auto_t *object = json_object();
    set(object, "version", json_integer(REPORT_VERSION));
    set(object, "exit_code", json_integer(report->exit_code));
    set(object, "cause", json_string(cause_name(report->cause)));
    set(object, "summary", string(report->summary ? report->summary : ""));
    set(object, "evidence", strings(&report->evidence));
    set(object, "advice", strings(&report->advice));
    set_identity(object, report);
    set(object, "mechanisms", mechanisms(report));
    set(object, "limits", limits(report));
    set(object, "peak", peak(report));
    set(object, "attempts", attempts(report));
    set(object, "timeline", timeline(report));
    /* All in ASCII, since a report may be sent to a terminal. */
    cleanup_free char *line = json_dumps(object, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    text_printf(json, "%s\n", line ? line : "");
}
