#include "control/control.h"

#include "base/cleanup.h"
#include "base/random.h"
#include "control/client.h"
#include "control/reply.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>

struct control {
    int name_tag; /* see NAME_TAG */
    const struct report *report;
    _Atomic double latest[MOST_METRICS];
    pthread_mutex_t lock; /* guards `progress` and `gpus` */
    json_t *progress, *gpus;
    int listener;
    int events; /* an epoll of the listener and of the clients that have not sent their request */
};

enum { LONGEST_STEM = 24, NAMING_ATTEMPTS = 8, SEND_TIMEOUT_SECONDS = 10 };

/* "train-3f9a" for `python -u train.py`: the first script, or else the program. */
static char *generate_name(const struct strings *command)
{
    const char *word = command->count > 0 ? command->items[0] : "";
    for (size_t i = command->count; i-- > 0;) {
        const char *extension = strrchr(command->items[i], '.');
        if (extension && (equal(extension, ".py") || equal(extension, ".sh")))
            word = command->items[i];
    }
    const char *stem = strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
    const size_t length = strspn(stem, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return xasprintf("%.*s-%04x", (int)(length > 0 && length < LONGEST_STEM ? length : LONGEST_STEM),
                     length > 0 ? stem : "box", (unsigned)(random_number() & 0xffff));
}

static bool listen_at(int listener, uint64_t key, uint64_t salt)
{
    const struct address address = address_of(key, salt);
    return bind(listener, (const struct sockaddr *)&address.path, address.size) == 0 &&
           listen(listener, SOMAXCONN) == 0;
}

/* The supervisor of this user's box with that key, or 0. */
static pid_t find_owner(uint64_t key)
{
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    struct error ignored;
    live_boxes_list(&boxes, &ignored);
    for (size_t i = 0; i < boxes.count; i++)
        if (boxes.items[i].key == key)
            return boxes.items[i].supervisor.pid;
    return 0;
}

/* Returns the pid of the box that has the name already, or 0. If it cannot listen, it closes the listener. */
static pid_t claim_name(struct control *control)
{
    const uint64_t key = name_key(control->report->name);
    if (listen_at(control->listener, key, 0))
        return 0;
    const bool taken = errno == EADDRINUSE;
    pid_t owner = taken ? find_owner(key) : 0;
    /* Another box of the same name may be starting right now, and be between its bind() and its listen(). */
    if (taken && !owner && usleep(20000) == 0)
        owner = find_owner(key);
    if (!owner && !(taken && listen_at(control->listener, key, random_number())))
        close_descriptor(&control->listener);
    return owner;
}

static pid_t claim_generated_name(struct control *control, struct report *report)
{
    pid_t owner = 0;
    int attempts = NAMING_ATTEMPTS;
    do {
        free(report->name);
        report->name = generate_name(&report->command);
        owner = claim_name(control);
    } while (owner && --attempts > 0);
    return owner;
}

static bool watch_descriptor(const struct control *control, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    return epoll_ctl(control->events, EPOLL_CTL_ADD, fd, &event) == 0;
}

struct control *control_open(struct report *report, struct error *err)
{
    struct control *control = xcalloc(1, sizeof *control);
    control->report = report;
    control->name_tag = -1;
    pthread_mutex_init(&control->lock, NULL);
    for (size_t i = 0; i < metric_count; i++)
        control->latest[i] = NAN;
    control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    control->events = epoll_create1(EPOLL_CLOEXEC);
    const bool is_named = report->name != NULL;
    pid_t owner = is_named ? claim_name(control) : claim_generated_name(control, report);
    if (owner && is_named) {
        control_close(control);
        fail(err,
             "a box named '%s' is already running (pid %d); choose another --name, or end it with `trainbox "
             "stop`",
             report->name, owner);
        return NULL;
    }
    if (owner || !watch_descriptor(control, control->listener)) {
        close_descriptor(&control->listener);
        close_descriptor(&control->events);
    }
    cleanup_free char *tag = xasprintf(NAME_TAG "%s", report->name);
    control->name_tag = memfd_create(tag, MFD_CLOEXEC);
    return control;
}

void control_publish(struct control *control, const double values[MOST_METRICS])
{
    for (size_t i = 0; i < metric_count; i++)
        control->latest[i] = values[i];
}

static void publish_json(struct control *control, json_t **kept, const json_t *value)
{
    pthread_mutex_lock(&control->lock);
    json_decref(*kept);
    *kept = json_deep_copy(value);
    pthread_mutex_unlock(&control->lock);
}

void control_publish_progress(struct control *control, const json_t *progress)
{
    publish_json(control, &control->progress, progress);
}

void control_publish_gpus(struct control *control, const json_t *gpus)
{
    publish_json(control, &control->gpus, gpus);
}

int control_fd(const struct control *control)
{
    return control->events;
}

/* Whether the peer is in a PID namespace below ours. Root in a container that shares the host's network can
 * reach this socket, and must not be able to stop the host's boxes. */
static bool is_contained(pid_t peer)
{
    struct inner_pid inner;
    return peer > 0 && !(process_inner_pid(peer, &inner) && inner.depth == 0);
}

static void accept_client(const struct control *control)
{
    const int client = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return;
    pid_t pid = 0;
    const enum peer peer = identify_peer(client, &pid);
    const bool admitted =
        peer == PEER_UNKNOWN ? pass_credentials(client) : peer == PEER_MINE && !is_contained(pid);
    if (!admitted || !watch_descriptor(control, client))
        close(client);
}

/* A client that could not be identified when it connected is identified by its request. Returns NUL for
 * another user's. */
static char receive_request(int client, int32_t *argument)
{
    char request = '\0';
    pid_t pid = 0;
    struct ucred sender = {.uid = (uid_t)-1};
    _Alignas(struct cmsghdr) char attached[CMSG_SPACE(sizeof sender)];
    const bool is_unknown = identify_peer(client, &pid) == PEER_UNKNOWN;
    int32_t number = *argument;
    struct msghdr message = {.msg_iov = (struct iovec[]){{&request, 1}, {&number, sizeof number}},
                             .msg_iovlen = 2,
                             .msg_control = attached,
                             .msg_controllen = is_unknown ? sizeof attached : 0};
    const struct cmsghdr *header =
        recvmsg(client, &message, MSG_DONTWAIT) >= 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, attached + CMSG_LEN(0), sizeof sender);
    if (is_unknown && sender.uid != geteuid())
        return '\0';
    *argument = number;
    return request;
}

/* The job's environment may hold secrets. A container that only shares our network and uid must not get it.
 */
static bool is_in_sight(int client)
{
    pid_t pid = 0;
    identify_peer(client, &pid);
    return pid > 0;
}

static void answer(struct control *control, int client, enum control_request request, pid_t init)
{
    struct reply reply = {.client = client, .request = request, .init = init};
    for (size_t i = 0; i < metric_count; i++)
        reply.values[i] = control->latest[i];
    pthread_mutex_lock(&control->lock);
    reply.progress = json_deep_copy(control->progress);
    reply.gpus = json_deep_copy(control->gpus);
    pthread_mutex_unlock(&control->lock);
    reply_start(reply, control->report);
}

struct control_order control_serve(struct control *control, pid_t init)
{
    struct control_order order = {.argument = -1, .client = -1};
    struct epoll_event event;
    if (epoll_wait(control->events, &event, 1, 0) != 1)
        return order;
    if (event.data.fd == control->listener) {
        accept_client(control);
        return order;
    }
    cleanup_close int client = event.data.fd;
    epoll_ctl(control->events, EPOLL_CTL_DEL, client, NULL);
    const char request = receive_request(client, &order.argument);
    if (request == REQUEST_STATUS || request == REQUEST_DUMP || request == REQUEST_DUMP_ALL ||
        request == REQUEST_DUMP_JSON) {
        answer(control, take_descriptor(&client), (enum control_request)request, init);
    } else if (request == REQUEST_STOP || request == REQUEST_TIMED_STOP) {
        send(client, &request, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        shutdown(client, SHUT_RDWR);
        order.request = REQUEST_STOP;
    } else if (request == REQUEST_REPORT || request == REQUEST_TOP ||
               (request == REQUEST_ENTRY && is_in_sight(client))) {
        order.request = (enum control_request)request;
        order.client = take_descriptor(&client);
    }
    return order;
}

bool control_answer(int client, const struct text *answer)
{
    const struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    return setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
           send(client, answer->data, answer->length, MSG_NOSIGNAL) == (ssize_t)answer->length;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    close_descriptor(&control->listener);
    close_descriptor(&control->events);
    close_descriptor(&control->name_tag);
    json_decref(control->progress);
    json_decref(control->gpus);
    free(control);
}
