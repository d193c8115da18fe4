#include "broker/job_access.h"

#include "base/channel.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/thread.h"
#include "broker/thread_capabilities.h"
#include "proc/process.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>

struct user {
    uid_t uid;
    gid_t gid;
};

static int open_memory(pid_t pid)
{
    return open(proc_path(pid, "mem").text, O_RDWR | O_CLOEXEC);
}

/* The ids and capabilities change for this thread alone, which must open nothing that takes privilege. */
static bool act_as(struct user user)
{
    const int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    setfsgid(user.gid);
    setfsuid(user.uid);
    prctl(PR_SET_DUMPABLE, dumpable, 0, 0, 0); /* the whole process's, and just cleared */
    return (gid_t)setfsgid(user.gid) == user.gid && (uid_t)setfsuid(user.uid) == user.uid &&
           thread_keep_capabilities(~MAY_TRACE_ANY);
}

/* The supervisor clones itself while this runs, so it must take no lock and never touch the heap. That is why
 * even the user comes over the channel. */
static void *run_relay(void *argument)
{
    cleanup_close int channel = (int)(intptr_t)argument;
    struct user user;
    const bool ready = channel_receive(channel, &user, sizeof user, 0, NULL) && act_as(user);
    for (pid_t pid; channel_receive(channel, &pid, sizeof pid, 0, NULL);) {
        cleanup_close int memory = ready ? open_memory(pid) : -1;
        const int errnum = ready ? errno : EPERM;
        channel_send(channel, &errnum, sizeof errnum, memory);
    }
    return NULL;
}

bool relay_start(uid_t uid, gid_t gid, int *channel, struct error *err)
{
    uint64_t scope = 0;
    if (!read_number(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope) || scope != 1)
        return true;
    cleanup_close int relays_end = -1;
    if (!channel_open(channel, &relays_end, err))
        return false;
    if (!channel_send(*channel, &(struct user){uid, gid}, sizeof(struct user), -1) ||
        !thread_start(run_relay, (void *)(intptr_t)relays_end, NULL))
        return fail_errno(err, "cannot start a thread for the shared-memory broker");
    take_descriptor(&relays_end);
    return true;
}

int relay_open_memory(int channel, pid_t pid)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (channel < 0)
        return open_memory(pid);
    struct enclosures memory = {.fd = -1};
    int errnum = EPIPE;
    pthread_mutex_lock(&turn);
    if (channel_send(channel, &pid, sizeof pid, -1))
        channel_receive(channel, &errnum, sizeof errnum, 0, &memory);
    pthread_mutex_unlock(&turn);
    errno = errnum;
    return memory.fd;
}
