#include "control/client.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "proc/descriptors.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#define LISTENING "00010000"
enum {
    LONGEST_TABLE = 1 << 30,
    LONGEST_ANSWER = 256 << 20,
    STATUS_TIMEOUT_MS = 5000,
    VIEW_TIMEOUT_MS = 20000,
    TIMEOUT_MS = 60000
};

static bool holds_socket(pid_t pid, uint32_t inode)
{
    CLEANUP(sockets_free) struct sockets held = {0};
    sockets_add_held(pid, &held);
    for (size_t i = 0; i < held.count; i++)
        if (held.items[i] == inode)
            return true;
    return false;
}

/* Searches this user's processes for the one that listens on the box's socket. Its forked children may hold
 * the socket too, and are skipped. */
static bool find_holder(const struct live_box *box, struct process *holder)
{
    cleanup_dir DIR *proc = box->inode ? opendir("/proc") : NULL;
    for (const char *name; proc && (name = next_name(proc));) {
        uint64_t pid = 0;
        struct stat owner;
        if (parse_uint64(name, &pid) && fstatat(dirfd(proc), name, &owner, 0) == 0 &&
            owner.st_uid == geteuid() && process_read((pid_t)pid, holder) && !holder->forked_without_exec &&
            holds_socket(holder->pid, box->inode) && !holds_socket(holder->parent, box->inode))
            return true;
    }
    return false;
}

/* Returns -1 unless a live process of this user listens there; errno is EAGAIN if whoever does has a full
 * queue. One outside this PID namespace is passed over: it belongs to the host or to another container that
 * shares the network. */
static int connect_to(const struct live_box *box, struct process *listener)
{
    const struct address address = address_of(box->key, box->salt);
    /* Non-blocking, or connect() could wait for ever on another user's socket that never accepts. */
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address.path, address.size) < 0)
        return -1;
    pid_t pid = 0;
    const enum peer peer = identify_peer(fd, &pid);
    if (peer == PEER_UNKNOWN
            ? find_holder(box, listener) && pass_credentials(fd)
            : peer == PEER_MINE && pid > 0 && process_read(pid, listener) && !process_is_dead(listener))
        return take_descriptor(&fd);
    errno = ESRCH;
    return -1;
}

/* An address can contain a newline, and so forge a line of the table with another socket's inode. The real
 * line of that socket is there too, so an inode that appears twice is not trusted. */
static bool is_listed_once(const char *table, uint32_t inode)
{
    cleanup_free char *column = xasprintf(" %" PRIu32 " ", inode);
    const char *first = strstr(table, column);
    return first && !strstr(first + 1, column);
}

/* The line is "NUMBER REFERENCES PROTOCOL FLAGS TYPE STATE INODE @ADDRESS". Connections have a line each too.
 */
static void add_box(const char *table, const char *line, struct live_boxes *boxes)
{
    char flags[16], inode_digits[16], address[128], *end = NULL;
    const struct address_prefix prefix = address_prefix();
    if (sscanf(line, "%*s %*s %*s %15s %*s %*s %15s @%127s", flags, inode_digits, address) != 3 ||
        !equal(flags, LISTENING) || !starts_with(address, prefix.text))
        return;
    struct live_box box = {.key = strtoull(address + strlen(prefix.text), &end, 16)};
    box.salt = *end == '/' ? strtoull(end + 1, NULL, 16) : 0;
    /* A table that changes while it is read may repeat a line. */
    for (size_t i = 0; i < boxes->count; i++)
        if (boxes->items[i].key == box.key && boxes->items[i].salt == box.salt)
            return;
    const uint32_t inode = (uint32_t)strtoul(inode_digits, NULL, 10);
    box.inode = is_listed_once(table, inode) ? inode : 0;
    cleanup_close int fd = connect_to(&box, &box.supervisor);
    /* A suspended box accepts no connection, so each `ps` leaves one in its queue. Once that is full,
     * connect() fails and cannot tell us the box's pid. */
    if (fd >= 0 || (errno == EAGAIN && find_holder(&box, &box.supervisor) && box.supervisor.state == 'T'))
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
    CLEANUP(text_free) struct text table = {0};
    if (!read_file(AT_FDCWD, "/proc/net/unix", LONGEST_TABLE, &table))
        return fail_errno(err, "cannot look for boxes in /proc/net/unix");
    cleanup_free char *lines = xstrdup(text_string(&table));
    for (char *rest = lines; rest;)
        add_box(text_string(&table), strsep(&rest, "\n"), boxes);
    if (boxes->count > 0)
        qsort(boxes->items, boxes->count, sizeof *boxes->items, compare_ages);
    return true;
}

void live_boxes_free(struct live_boxes *boxes)
{
    free(boxes->items);
    *boxes = (struct live_boxes){0};
}

int64_t live_box_age_ms(const struct live_box *box)
{
    return clock_ms(CLOCK_BOOTTIME) - (int64_t)ticks_to_ms(box->supervisor.start_ticks);
}

static bool read_supervisor(const struct live_box *box, struct process *now)
{
    return process_read(box->supervisor.pid, now) && now->start_ticks == box->supervisor.start_ticks &&
           !process_is_dead(now);
}

/* A suspended box's queue may be full, and drains only when the box runs. So continue it first. */
static int connect_waking(const struct live_box *box, int64_t deadline, struct process *listener)
{
    int fd = connect_to(box, listener);
    if (fd >= 0 || errno != EAGAIN)
        return fd;
    process_signal(&box->supervisor, SIGCONT);
    do
        usleep(10000);
    while ((fd = connect_to(box, listener)) < 0 && errno == EAGAIN && now_ms() < deadline);
    return fd;
}

static bool fail_unanswered(const struct live_box *box, struct error *err)
{
    return fail(err, "the box gave no answer; try again, or signal its supervisor, pid %d",
                box->supervisor.pid);
}

/* Leaves the connection in `*fd`, after a failure too. */
static bool send_request(const struct live_box *box, enum control_request request, int32_t argument, int *fd,
                         struct error *err)
{
    const bool stops = request == REQUEST_STOP || request == REQUEST_TIMED_STOP;
    const pid_t pid = box->supervisor.pid;
    struct process supervisor;
    if (!stops && read_supervisor(box, &supervisor) && supervisor.state == 'T')
        return fail(err, "the box is suspended and cannot answer; resume it with `fg` or `kill -CONT %d`",
                    pid);
    *fd = stops ? connect_waking(box, now_ms() + TIMEOUT_MS, &supervisor) : connect_to(box, &supervisor);
    if (*fd < 0 ? errno != EAGAIN : supervisor.pid != pid)
        return fail(err, "the box has just ended");
    char message[1 + sizeof argument] = {(char)request};
    memcpy(message + 1, &argument, sizeof argument);
    const size_t size = request == REQUEST_TIMED_STOP || request == REQUEST_TOP ? sizeof message : 1;
    if (*fd < 0 || send(*fd, message, size, MSG_NOSIGNAL) <= 0)
        return fail_unanswered(box, err);
    if (stops && supervisor.state == 'T')
        process_signal(&supervisor, SIGCONT);
    return true;
}

static bool ask(const struct live_box *box, enum control_request request, int32_t argument,
                struct text *answer, struct error *err)
{
    const int64_t deadline =
        now_ms() +
        (request == REQUEST_STATUS || request == REQUEST_OLD_STATUS ? STATUS_TIMEOUT_MS : TIMEOUT_MS);
    cleanup_close int fd = -1;
    return send_request(box, request, argument, &fd, err) &&
           ((read_all_by(deadline, fd, LONGEST_ANSWER, answer) && answer->length > 0) ||
            fail_unanswered(box, err));
}

int live_box_open_views(const struct live_box *box, bool with_stacks, struct error *err)
{
    cleanup_close int fd = -1;
    return send_request(box, REQUEST_TOP, with_stacks, &fd, err) ? take_descriptor(&fd) : -1;
}

/* A box sends no more than was asked for, so the line ends where a read does. */
json_t *live_box_next_view(int fd)
{
    const int64_t deadline = now_ms() + VIEW_TIMEOUT_MS;
    CLEANUP(text_free) struct text line = {0};
    char chunk[1 << 16];
    for (ssize_t length; line.length == 0 || line.data[line.length - 1] != '\n';
         text_append(&line, chunk, (size_t)length))
        if (line.length > LONGEST_ANSWER ||
            poll(&(struct pollfd){fd, POLLIN, 0}, 1, ms_until(deadline)) != 1 ||
            (length = read(fd, chunk, sizeof chunk)) <= 0)
            return NULL;
    return json_loadb(line.data, line.length, 0, NULL);
}

bool live_box_ask(const struct live_box *box, enum control_request request, struct text *answer,
                  struct error *err)
{
    return ask(box, request, 0, answer, err);
}

bool live_box_stop_within(const struct live_box *box, int32_t timeout_ms, struct error *err)
{
    CLEANUP(text_free) struct text answer = {0};
    return ask(box, REQUEST_TIMED_STOP, timeout_ms, &answer, err);
}

/* The link reads "/memfd:TAGNAME (deleted)". */
char *live_box_tagged_name(const struct live_box *box)
{
    static const char before[] = "/memfd:" NAME_TAG;
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(box->supervisor.pid);
    while (descriptors_next(&walk)) {
        const char *name = walk.target.text + strlen(before), *end = strrchr(walk.target.text, ' ');
        if (starts_with(walk.target.text, before) && end && end > name)
            return xstrndup(name, (size_t)(end - name));
    }
    return NULL;
}

/* A job may run for weeks, and trainbox be upgraded meanwhile. A box of release 0.1.0 hangs up on
 * REQUEST_STATUS, and answers REQUEST_OLD_STATUS with words that each end in a NUL. */
static json_t *ask_old_status(const struct live_box *box)
{
    enum { NAME, PROCESSES, MEMORY, COMMAND };
    CLEANUP(text_free) struct text answer = {0}, line = {0};
    CLEANUP(strings_free) struct strings words = {0};
    struct error ignored;
    const bool answered = live_box_ask(box, REQUEST_OLD_STATUS, &answer, &ignored);
    for (size_t at = 0; answered && at < answer.length; at += strlen(answer.data + at) + 1)
        strings_add(&words, answer.data + at);
    if (words.count < COMMAND)
        return NULL;
    const struct strings command = {words.items + COMMAND, words.count - COMMAND};
    text_append_command(&line, &command);
    return json_pack("{so sI s{sI} so ss}", "name", json_from_text(words.items[NAME]), "processes",
                     strtoll(words.items[PROCESSES], NULL, 10), "metrics", metrics[METRIC_MEMORY].key,
                     strtoll(words.items[MEMORY], NULL, 10), "command", json_from_strings(&command),
                     "command_line", text_string(&line));
}

void live_box_status(const struct live_box *box, struct box_status *status)
{
    CLEANUP(text_free) struct text json = {0};
    struct error ignored;
    const int64_t deadline = now_ms() + STATUS_TIMEOUT_MS;
    if (live_box_ask(box, REQUEST_STATUS, &json, &ignored))
        status->answer = json_loadb(json.data, json.length, 0, NULL);
    else if (now_ms() < deadline) /* a box that is merely slow is not waited for twice */
        status->answer = ask_old_status(box);

    struct field_reader reader = {.err = &ignored, .complaint = "is not"};
    status->name = field_string(&reader, status->answer, "name");
    status->processes = (uint64_t)field_number(&reader, status->answer, "processes", UINT32_MAX);
    metrics_from_json(&reader, field_object(&reader, status->answer, "metrics"), status->metrics);
    status->command = field_list(&reader, status->answer, "command", JSON_STRING);
    status->command_line = field_string(&reader, status->answer, "command_line") ?: "";
    status->id = field_string(&reader, status->answer, "id");
    status->folder = field_string(&reader, status->answer, "folder");
    status->log = field_string(&reader, status->answer, "log");
}

void box_status_free(struct box_status *status)
{
    json_decref(status->answer);
}
