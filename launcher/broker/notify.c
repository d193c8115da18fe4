#include "broker/notify.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/file.h"
#include "proc/process.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV /* Linux 5.19 */
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "trainbox runs on x86-64 and aarch64"
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define NOTIFY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
#define IF_EQUAL(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), action
#define UNLESS_EQUAL(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), action
#define IF_ANY_OF(bits, action) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1), action

/* A filter cannot see the path, so it goes by the flags: shm_open() passes O_NOFOLLOW, and mkstemp() passes
 * O_RDWR, O_CREAT and O_EXCL. Other opens must not be notified, because a notified call can fail with
 * EINTR. */
#define CHECK_OPEN_FLAGS(flags)                                                                              \
    LOAD(flags), IF_ANY_OF(O_DIRECTORY | O_PATH, ALLOW), IF_ANY_OF(O_NOFOLLOW, NOTIFY),                      \
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, O_ACCMODE | O_CREAT | O_EXCL),                                   \
        IF_EQUAL(O_RDWR | O_CREAT | O_EXCL, NOTIFY), ALLOW
#define LENGTH_OF(...) (sizeof((struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter))
#define IF_CALL(number, ...)                                                                                 \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, LENGTH_OF(__VA_ARGS__)), __VA_ARGS__

static int install(struct sock_fprog *program, unsigned long flags)
{
    /* Without SPEC_ALLOW, kernels before 5.16 turn on a Spectre mitigation that slows all of the job's code.
     */
    flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    const long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
    if (listener >= 0 || errno != EACCES || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return (int)listener;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
}

static bool listen_with(struct sock_fprog program, int *listener, struct error *err)
{
    /* With this flag a signal can interrupt a call only until the broker has received it. */
    *listener = install(&program, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (*listener < 0 && errno == EINVAL)
        *listener = install(&program, 0);
    if (*listener < 0 && errno == EBUSY)
        return fail(err, "another program already has the one seccomp listener that a process may have");
    return *listener >= 0 || fail_errno(err, "cannot get a seccomp listener");
}

bool listener_probe(struct error *err)
{
    struct sock_filter code[] = {ALLOW};
    cleanup_close int listener = -1;
    if (!listen_with((struct sock_fprog){COUNT_OF(code), code}, &listener, err))
        return false;
    struct seccomp_notif_addfd to_nobody = {.srcfd = (__u32)listener};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &to_nobody) < 0 && errno != ENOENT)
        return fail(err, "a seccomp listener cannot hand out descriptors here, which takes Linux 5.9");
    return true;
}

bool listener_create(int *listener, struct error *err)
{
    struct sock_filter code[] = {
        LOAD(arch),
        UNLESS_EQUAL(NATIVE_ARCH, ALLOW),
        LOAD(nr),
        IF_CALL(SYS_openat, CHECK_OPEN_FLAGS(args[2])),
        IF_CALL(SYS_statfs, NOTIFY),
        IF_CALL(SYS_fstatfs, NOTIFY),
        IF_CALL(SYS_symlinkat, NOTIFY),
#ifdef SYS_open
        IF_CALL(SYS_open, CHECK_OPEN_FLAGS(args[1])),
        IF_CALL(SYS_symlink, NOTIFY),
#endif
        ALLOW,
    };
    return listen_with((struct sock_fprog){COUNT_OF(code), code}, listener, err);
}

#ifndef SECCOMP_ADDFD_FLAG_SEND /* Linux 5.14 */
#define SECCOMP_ADDFD_FLAG_SEND (1UL << 1)
#endif

bool caller_read_path(const struct caller *caller, uint64_t address, char path[static PATH_MAX])
{
    /* The read ends early, without an error, at a page that is not mapped. */
    const ssize_t length = pread(caller->memory, path, PATH_MAX, (off_t)address);
    return length > 0 && memchr(path, '\0', (size_t)length);
}

struct caller_path caller_path(const struct caller *caller, int dir, const char *path)
{
    struct caller_path result;
    const uint32_t pid = caller->call.pid;
    if (path[0] == '/')
        snprintf(result.text, sizeof result.text, "/proc/%u/root%s", pid, path);
    else if (dir == AT_FDCWD)
        snprintf(result.text, sizeof result.text, "/proc/%u/cwd/%s", pid, path);
    else
        snprintf(result.text, sizeof result.text, "/proc/%u/fd/%d/%s", pid, dir, path);
    return result;
}

/* Whether the real, effective, saved and file-system ids on one line of /proc/PID/status are all `id`. */
static bool has_only_id(const char *status, const char *key, unsigned id)
{
    char line[64];
    snprintf(line, sizeof line, "\n%s:\t%u\t%u\t%u\t%u\n", key, id, id, id, id);
    return strstr(status, line);
}

bool caller_confirm(const struct caller *caller, mode_t *umask)
{
    static const char UMASK_KEY[] = "\nUmask:";
    char status[512]; /* the lines wanted come first */
    read_into(AT_FDCWD, proc_path((pid_t)caller->call.pid, "status").text, status, sizeof status);
    const char *umask_line = strstr(status, UMASK_KEY);
    if (!umask_line || !has_only_id(status, "Uid", geteuid()) || !has_only_id(status, "Gid", getegid()))
        return false;
    if (umask)
        *umask = (mode_t)strtoul(umask_line + strlen(UMASK_KEY), NULL, 8);
    return ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->call.id) == 0;
}

/* Stopping and continuing the broker interrupts these ioctls, even though it blocks every signal. */
static int control(const struct caller *caller, unsigned long request, void *argument)
{
    return (int)TEMP_FAILURE_RETRY(ioctl(caller->listener, request, argument));
}

static bool respond(const struct caller *caller, struct seccomp_notif_resp response)
{
    response.id = caller->call.id;
    return RETRIED(control(caller, SECCOMP_IOCTL_NOTIF_SEND, &response), ENOENT) == 0;
}

void caller_continue(const struct caller *caller)
{
    respond(caller, (struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

bool caller_answer(const struct caller *caller, int errnum)
{
    return respond(caller, (struct seccomp_notif_resp){.error = -errnum});
}

bool caller_return_fd(const struct caller *caller, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd request = {.id = caller->call.id,
                                          .flags = SECCOMP_ADDFD_FLAG_SEND,
                                          .srcfd = (uint32_t)fd,
                                          .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    if (control(caller, SECCOMP_IOCTL_NOTIF_ADDFD, &request) >= 0)
        return true;
    if (errno == EINVAL) {
        request.flags = 0;
        const int number = control(caller, SECCOMP_IOCTL_NOTIF_ADDFD, &request);
        if (number >= 0)
            return respond(caller, (struct seccomp_notif_resp){.val = number});
    }
    caller_answer(caller, errno);
    return false;
}
