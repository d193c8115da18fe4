#include "broker/caller.h"

#include "base/file.h"
#include "base/retry.h"
#include "proc/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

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

/* A stop of the broker interrupts these calls even though it blocks every signal. */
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

bool caller_give(const struct caller *caller, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd gift = {.id = caller->call.id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (uint32_t)fd,
                                       .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    if (control(caller, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) >= 0)
        return true;
    if (errno == EINVAL) {
        gift.flags = 0;
        const int number = control(caller, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
        if (number >= 0)
            return respond(caller, (struct seccomp_notif_resp){.val = number});
    }
    caller_answer(caller, errno);
    return false;
}
