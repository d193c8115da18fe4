#include "control/reply.h"

#include "base/cleanup.h"
#include "base/thread.h"
#include "dump/dump.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { MOST_REPLIES = 32, SEND_PATIENCE_SECONDS = 10 };

struct reply {
    int client;
    enum request request;
    pid_t init;
    uint64_t memory;
    char *name;
    struct text command; /* words that end in NULs */
};

static atomic_int replies;

static void write_status(const struct reply *reply, struct text *out)
{
    CLEANUP(processes_free) struct processes job = {0};
    if (reply->init > 0)
        process_descendants(reply->init, &job);
    size_t live = 0;
    uint64_t resident = 0;
    for (size_t i = 0; i < job.count; i++) {
        live += !process_is_dead(&job.items[i]);
        resident += process_resident_bytes(&job.items[i]);
    }
    text_printf(out, "%s%c%zu%c%" PRIu64 "%c", reply->name, '\0', live, '\0',
                reply->memory > 0 && live > 0 ? reply->memory : resident, '\0');
    text_append(out, text_string(&reply->command), reply->command.length);
}

static void write_dump(const struct reply *reply, struct text *out)
{
    CLEANUP(tree_description_free) struct tree_description description = {0};
    if (reply->init > 0)
        tree_describe(reply->init, &description);
    text_append_printable(out, reply->name);
    text_printf(out, ":\n%s",
                description.tree.length > 0 ? description.tree.data : "  no process is running\n");
    if (description.findings.length > 0)
        text_printf(out, "\n%s%s", description.findings.data, text_string(&description.advice));
}

static void reply_free(struct reply *reply)
{
    /* A child forked meanwhile shares the descriptor, so closing it would not end the answer. */
    shutdown(reply->client, SHUT_RDWR);
    close(reply->client);
    free(reply->name);
    text_free(&reply->command);
    free(reply);
    atomic_fetch_sub(&replies, 1);
}

static void *send_reply(void *argument)
{
    struct reply *reply = argument;
    CLEANUP(text_free) struct text answer = {0};
    if (reply->request == REQUEST_DUMP)
        write_dump(reply, &answer);
    else
        write_status(reply, &answer);
    const struct timeval patience = {.tv_sec = SEND_PATIENCE_SECONDS};
    if (setsockopt(reply->client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0)
        send(reply->client, answer.data, answer.length, MSG_NOSIGNAL);
    reply_free(reply);
    return NULL;
}

void reply_start(int client, enum request request, const struct box_facts *facts)
{
    struct reply *reply = xcalloc(1, sizeof *reply);
    *reply = (struct reply){client, request, facts->init, facts->memory, xstrdup(facts->name), {0}};
    for (size_t i = 0; i < facts->command->count; i++)
        text_append(&reply->command, facts->command->items[i], strlen(facts->command->items[i]) + 1);
    if (atomic_fetch_add(&replies, 1) >= MOST_REPLIES || !thread_start(send_reply, reply, NULL))
        reply_free(reply);
}
