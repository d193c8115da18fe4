#include "broker/broker.h"

#include "base/alloc.h"
#include "base/channel.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "broker/calls.h"
#include "broker/job_access.h"
#include "broker/notify.h"
#include "broker/server.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#define STOP_TIMEOUT_MS (5 * SECOND_MS)

struct broker {
    pid_t pid;
    int channel, wake;
    struct broker_state *state;
};

static bool fork_server(const struct broker_request *request, int opener, struct broker **broker,
                        struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    if (!channel_open(&ours, &theirs, err))
        return false;
    cleanup_close int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct broker_state *state =
        wake < 0 ? MAP_FAILED
                 : mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (state == MAP_FAILED)
        return fail_errno(err, "cannot start the shared-memory broker");
    const pid_t pid = fork();
    if (pid == 0)
        server_run(request, theirs, opener, wake, state);
    if (pid < 0) {
        fail_errno(err, "cannot start the shared-memory broker");
        munmap(state, sizeof *state);
        return false;
    }
    *broker = xcalloc(1, sizeof **broker);
    **broker = (struct broker){
        .pid = pid, .channel = take_descriptor(&ours), .wake = take_descriptor(&wake), .state = state};
    return true;
}

bool broker_start(const struct broker_request *request, struct broker **broker, struct error *err)
{
    cleanup_close int opener = -1;
    return opener_start(request->uid, request->gid, &opener, err) &&
           fork_server(request, opener, broker, err);
}

pid_t broker_pid(const struct broker *broker)
{
    return broker->pid;
}

static bool say_hello(const struct broker *broker, struct error *err)
{
    const struct hello hello = {
        .pid = getpid(), .capabilities = thread_capabilities_after_exec(), .address = &hello};
    struct answer answer;
    /* Changing user made this process non-dumpable, so the broker could not read its memory. The exec would
     * make it dumpable again anyway. */
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    if (!channel_send(broker->channel, &hello, sizeof hello, -1) ||
        !channel_receive(broker->channel, &answer, sizeof answer, 0, NULL))
        return fail(err, "the broker ended before the job began");
    if (!answer.ready) {
        *err = answer.err;
        return false;
    }
    cleanup_close int reached = open(answer.sample_link.text, O_PATH | O_CLOEXEC);
    return reached >= 0 || fail_errno(err, "the job cannot reach the broker's descriptors through /proc");
}

bool broker_attach(const struct broker *broker, struct error *err)
{
    cleanup_close int listener = -1;
    if (!say_hello(broker, err) || !listener_create(&listener, err))
        return false;
    return (channel_send(broker->channel, "", 1, listener) && channel_await_go(broker->channel)) ||
           fail_errno(err, "cannot hand over the seccomp listener");
}

uint64_t broker_named_bytes(const struct broker *broker)
{
    return broker->state->named_bytes;
}

void broker_ask_count(const struct broker *broker)
{
    broker->state->counts_asked++;
    eventfd_write(broker->wake, 1);
}

bool broker_has_counted(const struct broker *broker)
{
    return broker->state->counts_answered == broker->state->counts_asked;
}

int broker_failure(const struct broker *broker)
{
    return broker ? broker->state->failure : 0;
}

/* Waits for the channel to hang up, rather than for the pid, because the supervisor may already have reaped
 * the broker. */
static void await_exit(const struct broker *broker)
{
    const int64_t deadline = now_ms() + STOP_TIMEOUT_MS;
    struct pollfd hang_up = {.fd = broker->channel};
    if (TEMP_FAILURE_RETRY(poll(&hang_up, 1, ms_until(deadline))) == 0)
        kill(broker->pid, SIGKILL);
    while (waitpid(broker->pid, NULL, WNOHANG) == 0 && now_ms() < deadline + SECOND_MS)
        usleep(50);
}

static void sweep_after_crash(void)
{
    cleanup_close int folder = open(SHM_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    links_sweep(folder, 0);
}

void broker_stop(struct broker *broker)
{
    if (!broker)
        return;
    channel_send_go(broker->channel);
    await_exit(broker);
    if (!broker->state->swept)
        sweep_after_crash();
    close(broker->channel);
    close(broker->wake);
    munmap(broker->state, sizeof *broker->state);
    free(broker);
}

bool broker_is_inherited(void)
{
    struct statfs report;
    return TEMP_FAILURE_RETRY(statfs(SHM_FOLDER, &report)) == 0 &&
           memcmp(&report.f_fsid, &(fsid_t){{BROKER_FSID, BROKER_FSID}}, sizeof(fsid_t)) == 0;
}
