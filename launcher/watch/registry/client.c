#include "watch/registry/client.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

enum { LONGEST_ANSWER = 4 << 20, STATUS_PATIENCE_MS = 5000, PATIENCE_MS = 60000 };

/* Returns -1 unless a live process of this user listens there. One outside this PID namespace is passed over:
 * it belongs to the host or to another container that shares the network. */
static int connect_to(uint64_t key, uint64_t salt, struct process *supervisor)
{
    const struct address address = address_of(key, salt);
    /* Blocking, it would wait for ever on a squatter who never accepts. */
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    pid_t pid = 0;
    const bool found = fd >= 0 && connect(fd, (const struct sockaddr *)&address.path, address.size) == 0 &&
                       peer_is_mine(fd, &pid) && pid > 0 && process_read(pid, supervisor) &&
                       !process_is_dead(supervisor);
    return found ? take_descriptor(&fd) : -1;
}

/* An address is listed again for each of its connections. */
static void add_box(const char *key_and_salt, struct live_boxes *boxes)
{
    char *end = NULL;
    struct live_box box = {.key = strtoull(key_and_salt, &end, 16)};
    box.salt = *end == '/' ? strtoull(end + 1, NULL, 16) : 0;
    for (size_t i = 0; i < boxes->count; i++)
        if (boxes->items[i].key == box.key && boxes->items[i].salt == box.salt)
            return;
    cleanup_close int fd = connect_to(box.key, box.salt, &box.supervisor);
    if (fd >= 0)
        LIST_APPEND(boxes, box);
}

static int compare_ages(const void *a, const void *b)
{
    const struct process *left = &((const struct live_box *)a)->supervisor;
    const struct process *right = &((const struct live_box *)b)->supervisor;
    if (left->start_ticks == right->start_ticks)
        return left->pid - right->pid;
    return left->start_ticks < right->start_ticks ? -1 : 1;
}

bool live_boxes_list(struct live_boxes *boxes, struct error *err)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    if (!sockets)
        return fail_errno(err, "cannot look for boxes in /proc/net/unix");
    const struct address_prefix prefix = address_prefix();
    for (char line[256]; fgets(line, sizeof line, sockets);) {
        const char *address = strstr(line, " @");
        if (address && starts_with(address + strlen(" @"), prefix.text))
            add_box(address + strlen(" @") + strlen(prefix.text), boxes);
    }
    fclose(sockets);
    if (boxes->count > 0)
        qsort(boxes->items, boxes->count, sizeof *boxes->items, compare_ages);
    return true;
}

void live_boxes_free(struct live_boxes *boxes)
{
    free(boxes->items);
    *boxes = (struct live_boxes){0};
}

bool live_box_exists(const struct live_box *box)
{
    struct process now;
    return process_read(box->supervisor.pid, &now) && now.start_ticks == box->supervisor.start_ticks &&
           !process_is_dead(&now);
}

static bool read_answer(int fd, int64_t deadline, struct text *answer)
{
    while (answer->length < LONGEST_ANSWER) {
        struct pollfd input = {.fd = fd, .events = POLLIN};
        char chunk[4096];
        if (TEMP_FAILURE_RETRY(poll(&input, 1, ms_until(deadline))) <= 0)
            return false;
        const ssize_t length = read(fd, chunk, sizeof chunk);
        if (length <= 0)
            return length == 0 && answer->length > 0;
        text_append(answer, chunk, (size_t)length);
    }
    return false;
}

bool live_box_ask(const struct live_box *box, enum request request, struct text *answer, struct error *err)
{
    struct process supervisor;
    cleanup_close int fd = connect_to(box->key, box->salt, &supervisor);
    const pid_t pid = box->supervisor.pid;
    if (fd < 0 || supervisor.pid != pid)
        return fail(err, "the box has just ended");
    if (supervisor.state == 'T' && request != REQUEST_STOP)
        return fail(err, "the box is suspended and cannot answer; resume it with `fg` or `kill -CONT %d`",
                    pid);
    const char byte = (char)request;
    const bool sent = send(fd, &byte, 1, MSG_NOSIGNAL) == 1;
    if (sent && supervisor.state == 'T')
        process_signal(&supervisor, SIGCONT);
    const int64_t deadline = now_ms() + (request == REQUEST_STATUS ? STATUS_PATIENCE_MS : PATIENCE_MS);
    return (sent && read_answer(fd, deadline, answer)) ||
           fail(err, "the box gave no answer; try again, or signal its supervisor, pid %d", pid);
}

void live_box_status(const struct live_box *box, struct box_status *status)
{
    enum { NAME, PROCESSES, MEMORY, COMMAND };
    struct error ignored;
    if (!live_box_ask(box, REQUEST_STATUS, &status->answer, &ignored))
        return;
    const char *end = status->answer.data + status->answer.length;
    size_t index = NAME;
    for (const char *word = status->answer.data; word < end; word += strlen(word) + 1, index++) {
        if (index == NAME)
            status->name = word;
        else if (index < COMMAND)
            parse_uint64(word, index == PROCESSES ? &status->processes : &status->memory);
        else
            strings_add(&status->command, word);
    }
}

void box_status_free(struct box_status *status)
{
    text_free(&status->answer);
    strings_free(&status->command);
}
