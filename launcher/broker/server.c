#include "broker/server.h"

#include "base/channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "broker/calls.h"
#include "broker/job_access.h"
#include "broker/notify.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP (1UL << 0)
#endif

enum {
    MOST_WORKERS = 8,
    SPARE_DESCRIPTORS = 16 + 3 * MOST_WORKERS, /* never given to segments */
    COUNT_INTERVAL_MS = 200,
    SEGMENTS_PER_MS_OF_PAUSE = 16,
};

struct server {
    uint64_t size;
    int channel, opener, wake, listener;
    sem_t listening;
    atomic_int workers, idle_workers;
    struct segments segments;
    struct broker_state *state;
};

/* If the broker kept an inherited pipe open, its reader would never see the end. */
static bool close_inherited(const struct server *server, struct error *err)
{
    const int kept[] = {server->channel, server->opener, server->wake};
    if (!close_other_descriptors(kept, COUNT_OF(kept)))
        return fail_errno(err, "cannot list the broker's descriptors");
    /* Fill descriptors 0 to 2, so that a library's error message is never written into a segment. */
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/", O_PATH | O_CLOEXEC);
    return chdir("/") == 0 || fail_errno(err, "cannot enter /");
}

/* Returns how many segments there is room for. */
static size_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    const rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    return most > SPARE_DESCRIPTORS ? most - SPARE_DESCRIPTORS : 0;
}

static bool become_user(uid_t uid, gid_t gid, struct error *err)
{
    if (uid == geteuid() && gid == getegid())
        return true;
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return fail_errno(err, "cannot become user %u:%u", uid, gid);
    return true;
}

/* The broker reads the job's memory, and the job opens the broker's descriptors. The kernel allows each only
 * to a process that holds every capability of the other, so the two must hold the same. */
static bool match_job(struct server *server, const struct hello *hello, struct error *err)
{
    if (!thread_keep_capabilities(hello->capabilities) || prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot take on the job's capabilities");
    if (hello->capabilities & MAY_TRACE_ANY)
        close_descriptor(&server->opener);
    struct hello seen;
    cleanup_close int memory = open_job_memory(server->opener, hello->pid);
    if (memory < 0 || pread(memory, &seen, sizeof seen, (off_t)(uintptr_t)hello->address) < 0)
        return fail_errno(err, "cannot read the job's memory (see kernel.yama.ptrace_scope)");
    return true;
}

static bool is_unused(int listener)
{
    struct pollfd watched = {.fd = listener};
    return poll(&watched, 1, 0) > 0 && (watched.revents & POLLHUP);
}

static bool add_worker(struct server *server);

/* One worker is always kept waiting for the next call. A signal can interrupt a call only until it is
 * received, so that time stays short. And a caller whose memory is slow to read blocks only its own
 * worker. */
static void *work(void *argument)
{
    struct server *server = argument;
    sem_wait(&server->listening);
    sem_post(&server->listening);
    for (;;) {
        struct caller caller = {.listener = server->listener};
        if (ioctl(server->listener, SECCOMP_IOCTL_NOTIF_RECV, &caller.call) < 0) {
            if (is_unused(server->listener))
                return NULL;
            continue; /* the call was interrupted first */
        }
        if (--server->idle_workers == 0)
            add_worker(server);
        caller.memory = open_job_memory(server->opener, (pid_t)caller.call.pid);
        caller.memory_errnum = errno;
        calls_serve(&server->segments, server->size, &caller, &server->state->failure);
        close_descriptor(&caller.memory);
        server->idle_workers++;
    }
}

static bool add_worker(struct server *server)
{
    server->idle_workers++;
    if (++server->workers <= MOST_WORKERS && thread_start_detached(work, server))
        return true;
    server->workers--;
    server->idle_workers--;
    return false;
}

/* Everything that can fail is tried before the job loads its filter, because a filter cannot be removed. */
static bool handshake(struct server *server, const struct broker_request *request)
{
    struct answer answer = {0};
    struct error *err = &answer.err;
    const bool prepared = close_inherited(server, err) && become_user(request->uid, request->gid, err) &&
                          listener_probe(err) &&
                          segments_open(&server->segments, raise_descriptor_limit(), err);
    struct hello hello;
    if (!channel_receive(server->channel, &hello, sizeof hello, 0, NULL))
        return false;
    answer.ready = prepared && match_job(server, &hello, err) &&
                   (add_worker(server) || fail_errno(err, "cannot start a thread"));
    answer.sample_link = link_target(server->segments.owner, server->segments.folder);
    char byte = 0;
    struct ancillary attached;
    if (!channel_send(server->channel, &answer, sizeof answer, -1) ||
        !channel_receive(server->channel, &byte, sizeof byte, 0, &attached))
        return false;
    server->listener = attached.fd;
    return server->listener >= 0 && channel_send_go(server->channel);
}

/* Returns the earliest time to count again: the more segments, the later. */
static int64_t count_named_bytes(struct server *server, struct broker_state *state)
{
    /* In this order, the answer leaves out every name that was removed before the question. */
    const uint64_t asked = state->counts_asked;
    segments_collect(&server->segments);
    const struct segments_total total = segments_total(&server->segments);
    state->named_bytes = total.bytes;
    state->counts_answered = asked;
    return now_ms() + (int64_t)total.count / SEGMENTS_PER_MS_OF_PAUSE;
}

static void keep_segments(struct server *server, struct broker_state *state)
{
    enum { REMOVAL, QUESTION, END };
    struct pollfd watched[] = {[REMOVAL] = {.fd = server->segments.events, .events = POLLIN},
                               [QUESTION] = {.fd = server->wake, .events = POLLIN},
                               [END] = {.fd = server->channel, .events = POLLIN}};
    struct pollfd *end = &watched[END];
    for (int64_t earliest_count = 0, next_count = 0;;) {
        if (now_ms() >= next_count) {
            earliest_count = count_named_bytes(server, state);
            next_count = earliest_count + COUNT_INTERVAL_MS;
        }
        if (poll(watched, COUNT_OF(watched), ms_until(next_count)) <= 0)
            continue;
        if (watched[REMOVAL].revents) {
            segments_collect(&server->segments);
            next_count = earliest_count;
        }
        eventfd_t ignored = 0;
        if (watched[QUESTION].revents && eventfd_read(server->wake, &ignored) == 0)
            next_count = 0;
        if (!end->revents)
            continue;
        char byte = 0;
        if (end->fd == server->listener || read(server->channel, &byte, sizeof byte) > 0)
            return;
        /* The supervisor was killed. What is left of the job is served until the listener hangs up. */
        *end = (struct pollfd){.fd = server->listener};
    }
}

void server_run(const struct broker_request *request, int channel, int opener, int wake,
                struct broker_state *state)
{
    struct server server = {
        .size = request->size, .channel = channel, .opener = opener, .wake = wake, .state = state};
    sem_init(&server.listening, 0, 0);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "trainbox-shm", 0, 0, 0);
    umask(0);
    if (handshake(&server, request)) {
        /* Wakes the broker on the caller's CPU, which is faster than waking another CPU. */
        ioctl(server.listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
        sem_post(&server.listening);
        keep_segments(&server, state);
        segments_close(&server.segments);
    }
    state->swept = true;
    _exit(0);
}
