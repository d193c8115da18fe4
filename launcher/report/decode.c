/* Reading a saved report. A field that is absent or null reads as empty, since an earlier release may not
 * have had it. */
#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "report/report.h"

#include <sys/stat.h>

/* These keep all later arithmetic in range. */
#define MAX_SECONDS 1e11 /* some 3,000 years */
#define MAX_WHOLE 0x1p62

static int64_t milliseconds(struct field_reader *reader, const json_t *object, const char *key)
{
    return (int64_t)(field_number(reader, object, key, MAX_SECONDS) * 1000 + 0.5);
}

static char *string(struct field_reader *reader, const json_t *object, const char *key, const char *otherwise)
{
    const char *text = field_string(reader, object, key) ?: otherwise;
    return text ? xstrdup(text) : NULL;
}

static void read_strings(struct field_reader *reader, const json_t *object, const char *key,
                         struct strings *out)
{
    const json_t *list = field_list(reader, object, key, JSON_STRING);
    for (size_t i = 0; i < json_array_size(list); i++)
        strings_add(out, json_string_value(json_array_get(list, i)));
}

static int exit_code(struct field_reader *reader, const json_t *object)
{
    if (!field_get(object, "exit_code"))
        field_refuse(reader, "exit_code", "there");
    return (int)field_number(reader, object, "exit_code", UINT8_MAX);
}

static char *read_cause_name(struct field_reader *reader, const json_t *object)
{
    char *name = string(reader, object, "cause", "");
    if (*name == '\0')
        field_refuse(reader, "cause", "there");
    return name;
}

/* Later releases add causes, so a name that this one does not know is kept and shown as it is. */
static void read_cause(struct field_reader *reader, const json_t *root, struct report *report)
{
    cleanup_free char *name = read_cause_name(reader, root);
    for (report->cause = 0; report->cause < CAUSE_UNKNOWN; report->cause++)
        if (equal(name, cause_name(report->cause)))
            return;
    report->unknown_cause = xstrdup(name);
}

static void read_identity(struct field_reader *reader, const json_t *root, struct report *report)
{
    report->name = string(reader, root, "name", NULL);
    read_strings(reader, root, "command", &report->command);
    report->host = string(reader, root, "host", NULL);
    report->job = string(reader, root, "job", NULL);
    report->has_rank = field_get(root, "rank") != NULL;
    report->rank = (uint32_t)field_number(reader, root, "rank", INT32_MAX);
    report->ranks = (uint32_t)field_number(reader, root, "ranks", INT32_MAX);
    report->started_at = milliseconds(reader, root, "started_at");
    report->ended_at = milliseconds(reader, root, "ended_at");
    report->failed_at = milliseconds(reader, root, field_get(root, "failed_at") ? "failed_at" : "ended_at");
}

static void read_places(struct field_reader *reader, const json_t *root, struct report *report)
{
    report->id = string(reader, root, "id", NULL);
    report->folder = string(reader, root, "folder", NULL);
    report->log = string(reader, root, "log", NULL);
    report->log_start = (uint64_t)field_number(reader, root, "log_start", MAX_WHOLE);
}

static void read_presence(struct field_reader *reader, const json_t *root, struct report *report)
{
    const json_t *object = field_object(reader, root, "presence");
    struct presence *presence = &report->presence;
    report->ended_at = milliseconds(reader, object, "updated_at");
    presence->next_update_at = milliseconds(reader, object, "next_update_at");
    snprintf(presence->boot_id, sizeof presence->boot_id, "%s",
             field_string(reader, object, "boot_id") ?: "");
    presence->pid_namespace = (uint64_t)field_number(reader, object, "pid_namespace", MAX_WHOLE);
    presence->pid = (pid_t)field_number(reader, object, "pid", INT32_MAX);
    presence->start_ticks = (uint64_t)field_number(reader, object, "start_ticks", MAX_WHOLE);
    presence->stalled = json_is_true(field_get(object, "stalled"));
    presence->memory =
        (struct ceiling){json_is_true(field_get(object, "memory_is_enclosed")) ? ENCLOSING_LIMIT : HOST_LIMIT,
                         (uint64_t)field_number(reader, object, "memory_size", MAX_WHOLE),
                         (uint64_t)field_number(reader, object, "memory_free", MAX_WHOLE)};
}

static void read_mechanisms(struct field_reader *reader, const json_t *root, struct report *report)
{
    json_t *object = field_object(reader, root, "mechanisms");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *feature = json_object_iter_key(at);
        const struct report_mechanism item = {xstrdup(feature), string(reader, object, feature, "none")};
        LIST_APPEND(&report->mechanisms, item);
    }
}

static void read_attempts(struct field_reader *reader, const json_t *root, struct report *report)
{
    const json_t *list = field_list(reader, root, "attempts", JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(list) && !reader->failed; i++) {
        const json_t *item = json_array_get(list, i);
        const struct report_attempt attempt = {.number =
                                                   (uint64_t)field_number(reader, item, "number", MAX_WHOLE),
                                               .exit_code = exit_code(reader, item),
                                               .cause_name = read_cause_name(reader, item),
                                               .summary = string(reader, item, "summary", ""),
                                               .start_ms = milliseconds(reader, item, "start"),
                                               .end_ms = milliseconds(reader, item, "end")};
        LIST_APPEND(&report->attempts, attempt);
    }
}

static void read_timeline(struct field_reader *reader, const json_t *root, struct report *report)
{
    const json_t *list = field_list(reader, root, "timeline", JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        struct timeline_point point = {.time_ms = milliseconds(reader, item, "time")};
        metrics_from_json(reader, item, point.values);
        report_add_sample(report, point);
    }
}

static bool check_version(const json_t *root, struct error *err)
{
    const json_int_t version = json_integer_value(field_get(root, "version"));
    if (version > REPORT_VERSION)
        return fail(err, "it has version %lld, and this trainbox reads version %d; use a newer trainbox",
                    (long long)version, REPORT_VERSION);
    return version == REPORT_VERSION ||
           fail(err,
                "it has no \"version\": 1, so it is not a report; `trainbox run --report FILE` writes one");
}

bool report_decode(const char *json, size_t length, struct report *report, struct error *err)
{
    if (length == 0)
        return fail(err, "it is empty; `trainbox run --report FILE` writes a report when the job ends");
    json_error_t fault;
    json_auto_t *root = json_loadb(json, length, 0, &fault);
    if (!root)
        return fail(err, "it is not JSON: line %d, column %d: %s", fault.line, fault.column, fault.text);
    if (!check_version(root, err))
        return false;
    struct field_reader reader = {.err = err, .complaint = "is not"};
    read_cause(&reader, root, report);
    report->exit_code = report_is_unfinished(report) ? 0 : exit_code(&reader, root);
    report->summary = string(&reader, root, "summary", "");
    read_strings(&reader, root, "evidence", &report->evidence);
    read_strings(&reader, root, "advice", &report->advice);
    report->error = json_incref(field_object(&reader, root, "error"));
    positions_from_json(&reader, root, &report->positions);
    read_identity(&reader, root, report);
    read_places(&reader, root, report);
    if (report_is_unfinished(report))
        read_presence(&reader, root, report);
    read_mechanisms(&reader, root, report);
    metrics_from_json(&reader, field_object(&reader, root, "peak"), report->peak);
    metrics_from_json(&reader, field_object(&reader, root, "limits"), report->limits);
    timing_from_json(&reader, root, &report->timing);
    read_attempts(&reader, root, report);
    read_timeline(&reader, root, report);
    report_gpus_from_json(&reader, root, report);
    return !reader.failed || fail_within(err, "the report is damaged");
}

/* A stdin that is a socket, or another user's pipe, cannot be opened anew. */
static bool read_json(const char *path, struct text *json)
{
    return equal(path, "/dev/stdin") ? read_all(STDIN_FILENO, REPORT_MAX_BYTES, json)
                                     : read_file(AT_FDCWD, path, REPORT_MAX_BYTES, json);
}

bool report_read(const char *path, struct report *report, struct error *err)
{
    CLEANUP(text_free) struct text json = {0};
    if (read_json(path, &json))
        return report_decode(json.data, json.length, report, err) || fail_within(err, "%.300s", path);
    if (errno == EFBIG)
        return fail(err, "%.300s: it is over %s, which no report is", path,
                    format_size(REPORT_MAX_BYTES).text);
    return fail_errno(err, "cannot read %.300s", path);
}

/* Appends what comes before the attempts, as a JSON object. Fails for a file that was cut short, or that is
 * not laid out as report_encode() does it. The marker cannot be part of a string, where its quotes are
 * escaped. */
static bool read_head(const char *path, struct text *json)
{
    static const char marker[] = ", \"attempts\": [";
    cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    char chunk[4096];
    if (fd < 0 || fstat(fd, &status) != 0 || pread(fd, chunk, 3, status.st_size - 3) != 3 ||
        memcmp(chunk, "]}\n", 3) != 0)
        return false;
    for (ssize_t length; json->length < REPORT_MAX_BYTES && (length = read(fd, chunk, sizeof chunk)) > 0;) {
        const size_t searched = excess(json->length, sizeof marker);
        text_append(json, chunk, (size_t)length);
        const char *end = strstr(json->data + searched, marker);
        if (end) {
            json->length = (size_t)(end - json->data);
            text_printf(json, "}");
            return true;
        }
    }
    return false;
}

bool report_read_head(const char *path, struct report *report, struct error *err)
{
    CLEANUP(text_free) struct text json = {0};
    if (read_head(path, &json) && report_decode(json.data, json.length, report, err))
        return true;
    report_free(report);
    return report_read(path, report, err);
}
