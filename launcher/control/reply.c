#include "control/reply.h"

#include "base/cleanup.h"
#include "base/thread.h"
#include "control/control.h"
#include "dump/dump.h"
#include "proc/job.h"

enum { MOST_REPLIES = 32 };

static void write_json(const json_t *value, struct text *out)
{
    cleanup_free char *json = json_dumps(value, JSON_COMPACT);
    text_printf(out, "%s", json ?: "");
}

static void write_status(const struct reply *reply, struct text *out)
{
    CLEANUP(processes_free) struct processes job = {0};
    if (reply->init > 0)
        job_processes(reply->init, &job);
    size_t live = 0;
    uint64_t resident = 0;
    for (size_t i = 0; i < job.count; i++) {
        live += !process_is_dead(&job.items[i]);
        resident += process_resident_bytes(&job.items[i]);
    }
    json_t *values = json_object();
    for (size_t i = 0; i < metric_count; i++) {
        double value = live > 0 ? reply->values[i] : NAN;
        /* Until the first sample, the sum of resident sizes stands in for the memory. */
        if (i == METRIC_MEMORY && !(value > 0))
            value = (double)resident;
        json_object_set_new(values, metrics[i].key, metric_to_json(&metrics[i], value));
    }
    json_auto_t *status = json_pack("{sI so}", "processes", (json_int_t)live, "metrics", values);
    json_object_update(status, reply->identity);
    if (reply->progress && live > 0)
        json_object_set(status, "progress", reply->progress);
    write_json(status, out);
}

static void write_dump(const struct reply *reply, struct text *out)
{
    CLEANUP(dump_free) struct dump dump = {0};
    const char *name = json_string_value(json_object_get(reply->identity, "name"));
    const enum dump_form form = reply->request == REQUEST_DUMP       ? DUMP_BRIEF
                                : reply->request == REQUEST_DUMP_ALL ? DUMP_ALL
                                                                     : DUMP_JSON;
    if (reply->init > 0)
        dump_job(reply->init, form, &dump);
    if (form == DUMP_JSON) {
        json_auto_t *json = dump_to_json(name, &dump);
        json_object_set_new(json, "gpus", json_incref(json_object_get(reply->gpus, "list")) ?: json_array());
        write_json(json, out);
        return;
    }
    text_append_printable(out, name);
    text_printf(out, ":\n%s", dump.tree.length > 0 ? dump.tree.data : "  no process is running\n");
    if (dump.positions.count > 1) {
        text_printf(out, "\n  ");
        positions_describe(&dump.positions, out);
        text_printf(out, "\n");
    }
    if (json_string_length(json_object_get(reply->gpus, "text")) > 0)
        text_printf(out, "\n%s", json_string_value(json_object_get(reply->gpus, "text")));
    if (dump.findings.length > 0)
        text_printf(out, "\n%s%s", dump.findings.data, text_string(&dump.advice));
}

static void reply_free(void *context)
{
    struct reply *reply = context;
    /* A child forked meanwhile shares the descriptor, so closing it would not end the answer. */
    shutdown(reply->client, SHUT_RDWR);
    close(reply->client);
    json_decref(reply->progress);
    json_decref(reply->gpus);
    json_decref(reply->identity);
    free(reply);
}

static void write_reply(void *argument)
{
    struct reply *reply = argument;
    CLEANUP(text_free) struct text answer = {0};
    (reply->request == REQUEST_STATUS ? write_status : write_dump)(reply, &answer);
    control_answer(reply->client, &answer);
}

static json_t *identity_of(const struct report *report)
{
    CLEANUP(text_free) struct text line = {0};
    text_append_command(&line, &report->command);
    return json_pack("{so so ss so so so}", "name", json_from_text(report->name), "command",
                     json_from_strings(&report->command), "command_line", text_string(&line), "id",
                     json_from_text(report->id), "folder", json_from_text(report->folder), "log",
                     json_from_text(report->log));
}

void reply_start(struct reply reply, const struct report *report)
{
    static struct async_kind replies = {.run = write_reply, .release = reply_free, .most = MOST_REPLIES};
    struct reply *owned = xcalloc(1, sizeof *owned);
    *owned = reply;
    owned->identity = identity_of(report);
    struct async *sender = async_start(&replies, owned);
    if (!sender)
        reply_free(owned);
    async_abandon(sender);
}
