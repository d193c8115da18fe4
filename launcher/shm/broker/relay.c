#include "shm/broker/relay.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/proc.h"
#include "shm/broker/channel.h"
#include "shm/broker/thread.h"

#include <pthread.h>
#include <sys/fsuid.h>

struct relay {
    int channel;
    uid_t uid;
    gid_t gid;
};

static int open_memory(pid_t pid)
{
    return open(proc_path(pid, "mem").text, O_RDWR | O_CLOEXEC);
}

bool relay_is_needed(void)
{
    uint64_t scope = 0;
    return read_number(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope) && scope == 1;
}

/* These calls change this thread alone. It must open nothing for the broker that only privilege could. */
static bool act_as(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    return (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid &&
           thread_keep_capabilities(~MAY_TRACE_ANY);
}

/* The supervisor forks while this runs, so the loop takes no lock and allocates nothing. */
static void *run_relay(void *argument)
{
    cleanup_free struct relay *relay = argument;
    const bool ready = act_as(relay->uid, relay->gid);
    for (pid_t pid; channel_receive(relay->channel, &pid, sizeof pid, NULL);) {
        cleanup_close int memory = ready ? open_memory(pid) : -1;
        const int errnum = ready ? errno : EPERM;
        channel_send(relay->channel, &errnum, sizeof errnum, memory);
    }
    close(relay->channel);
    return NULL;
}

bool relay_start(int channel, uid_t uid, gid_t gid, struct error *err)
{
    struct relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct relay){.channel = channel, .uid = uid, .gid = gid};
    if (thread_start(run_relay, relay))
        return true;
    fail_errno(err, "cannot start a thread for the shared-memory broker");
    close(channel);
    free(relay);
    return false;
}

int relay_open_memory(int channel, pid_t pid)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (channel < 0)
        return open_memory(pid);
    int memory = -1;
    int errnum = EPIPE;
    pthread_mutex_lock(&turn);
    if (channel_send(channel, &pid, sizeof pid, -1))
        channel_receive(channel, &errnum, sizeof errnum, &memory);
    pthread_mutex_unlock(&turn);
    errno = errnum;
    return memory;
}
