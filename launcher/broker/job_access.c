#include "broker/job_access.h"

#include <pthread.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/thread.h"
#include "proc/process.h"

static uint64_t permitted_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};
    syscall(SYS_capget, &header, halves);
    return (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
}

/* libcap is not used here, because it allocates memory, which run_opener() must not do. */
bool thread_keep_capabilities(uint64_t wanted)
{
    const uint64_t kept = permitted_capabilities() & wanted;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {
        {.permitted = (uint32_t)kept, .effective = (uint32_t)kept},
        {.permitted = (uint32_t)(kept >> 32), .effective = (uint32_t)(kept >> 32)},
    };
    return syscall(SYS_capset, &header, halves) == 0;
}

static bool survives_exec(unsigned long number)
{
    if (geteuid() == 0)
        return prctl(PR_CAPBSET_READ, number, 0, 0, 0) > 0;
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, number, 0, 0) > 0;
}

uint64_t thread_capabilities_after_exec(void)
{
    uint64_t held = permitted_capabilities();
    for (unsigned long number = 0; number < 64; number++)
        if ((held >> number & 1) && !survives_exec(number))
            held &= ~((uint64_t)1 << number);
    return held;
}

struct user_ids {
    uid_t uid;
    gid_t gid;
};

static int open_memory(pid_t pid)
{
    return open(proc_path(pid, "mem").text, O_RDWR | O_CLOEXEC);
}

/* Changes the ids and capabilities of this thread alone, so that it can open only what the job's user
 * could. */
static bool act_as(struct user_ids user)
{
    const int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    setfsgid(user.gid);
    setfsuid(user.uid);
    prctl(PR_SET_DUMPABLE, dumpable, 0, 0, 0); /* setfsuid() just cleared it for the whole process */
    return (gid_t)setfsgid(user.gid) == user.gid && (uid_t)setfsuid(user.uid) == user.uid &&
           thread_keep_capabilities(~MAY_TRACE_ANY);
}

/* The supervisor forks init with a raw clone() while this thread runs. A lock that it held, such as malloc's,
 * would stay locked in the child. So it must never allocate, and even its argument comes over the channel. */
static void *run_opener(void *argument)
{
    cleanup_close int channel = (int)(intptr_t)argument;
    struct user_ids user;
    const bool ready = channel_receive(channel, &user, sizeof user, 0, NULL) && act_as(user);
    for (pid_t pid; channel_receive(channel, &pid, sizeof pid, 0, NULL);) {
        cleanup_close int memory = ready ? open_memory(pid) : -1;
        const int errnum = ready ? errno : EPERM;
        channel_send(channel, &errnum, sizeof errnum, memory);
    }
    return NULL;
}

bool opener_start(uid_t uid, gid_t gid, int *channel, struct error *err)
{
    uint64_t scope = 0;
    if (!read_number(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &scope) || scope != 1)
        return true;
    cleanup_close int openers_end = -1;
    if (!channel_open(channel, &openers_end, err))
        return false;
    if (!channel_send(*channel, &(struct user_ids){uid, gid}, sizeof(struct user_ids), -1) ||
        !thread_start_detached(run_opener, (void *)(intptr_t)openers_end))
        return fail_errno(err, "cannot start a thread for the shared-memory broker");
    take_descriptor(&openers_end);
    return true;
}

int open_job_memory(int channel, pid_t pid)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    if (channel < 0)
        return open_memory(pid);
    struct ancillary memory = {.fd = -1};
    int errnum = EPIPE;
    pthread_mutex_lock(&turn);
    if (channel_send(channel, &pid, sizeof pid, -1))
        channel_receive(channel, &errnum, sizeof errnum, 0, &memory);
    pthread_mutex_unlock(&turn);
    errno = errnum;
    return memory.fd;
}
