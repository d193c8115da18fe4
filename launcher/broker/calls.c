#include "broker/calls.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

/* Each serve_ function returns false to leave the call to the kernel. */

/* A quick test of the path's last component. It saves the broker from resolving the job's other paths, any of
 * which could hang on a file server. */
static bool may_be_shm(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    const size_t length = end - start;
    return strncmp(path + start, "..", length) == 0 || (length == 3 && starts_with(path + start, "shm"));
}

/* The folder is compared as the caller sees it, which may be from another root or mount namespace. */
static bool is_shm(const struct segments *segments, const struct caller *caller, int dir, const char *path)
{
    struct statx theirs;
    struct stat ours;
    if (!may_be_shm(path)) {
        errno = 0;
        return false;
    }
    if (statx(AT_FDCWD, caller_path(caller, dir, path).text, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_INO,
              &theirs) < 0) {
        /* calls_serve() takes errno for a failure of the broker's own. A path that the job's file system
         * refuses is not one, so keep only the errors that have nothing to do with the path. */
        errno = errno == ENOMEM || errno == EPERM || errno == ENOSYS ? errno : 0;
        return false;
    }
    return fstat(segments->folder, &ours) == 0 && theirs.stx_ino == ours.st_ino &&
           makedev(theirs.stx_dev_major, theirs.stx_dev_minor) == ours.st_dev;
}

struct opening {
    char name[NAME_MAX + 1];
    int flags;
    mode_t mode;
};

/* The flags that still mean something once the segment is found. */
static int reopening_flags(const struct opening *opening)
{
    return opening->flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_TRUNC);
}

static bool serve_new(struct segments *segments, const struct caller *caller, const struct opening *opening)
{
    cleanup_close int fd = segments_create(segments, opening->name, reopening_flags(opening), opening->mode);
    if (fd < 0)
        return false;
    /* If a signal interrupted the call, the job will repeat it, and must not find that the name already
     * exists. */
    if (!caller_return_fd(caller, fd, opening->flags & O_CLOEXEC))
        unlinkat(segments->folder, opening->name, 0);
    return true;
}

static bool serve_existing(const struct caller *caller, const struct opening *opening, const char *target)
{
    const bool exclusive = (opening->flags & O_CREAT) && (opening->flags & O_EXCL);
    cleanup_close int fd = exclusive ? -1 : open(target, reopening_flags(opening) | O_CLOEXEC);
    if (fd < 0)
        caller_answer(caller, exclusive ? EEXIST : errno);
    else
        caller_return_fd(caller, fd, opening->flags & O_CLOEXEC);
    return true;
}

static bool is_alive(const struct segments *segments, struct link_owner owner)
{
    return (owner.pid == segments->owner.pid && owner.dir_fd == segments->owner.dir_fd) ||
           link_owner_is_alive(segments->folder, owner);
}

/* Another user's link is never followed: guarding against that is what O_NOFOLLOW is for. */
static bool read_own_link(int link, struct link_target *target, struct link_owner *owner)
{
    struct stat status;
    return fstat(link, &status) == 0 && status.st_uid == geteuid() &&
           readlinkat(link, "", target->text, sizeof target->text - 1) > 0 && link_parse(target->text, owner);
}

/* The broker returns EEXIST and ENOENT itself. If it left the call to the kernel, the name could change in
 * between, and the job would open the link instead of the segment. */
static bool serve_name(struct segments *segments, const struct caller *caller, const struct opening *opening)
{
    cleanup_close int link = openat(segments->folder, opening->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link >= 0) {
        struct link_target target = {{0}};
        struct link_owner owner;
        if (!read_own_link(link, &target, &owner))
            return false;
        if (is_alive(segments, owner))
            return serve_existing(caller, opening, target.text);
        unlinkat(segments->folder, opening->name, 0);
    } else if (errno != ENOENT) {
        return false;
    }
    if (opening->flags & O_CREAT)
        return serve_new(segments, caller, opening);
    caller_answer(caller, ENOENT);
    return true;
}

/* Splits `path` into its folder, which stays in `path`, and `name`. Returns false for semaphores, which glibc
 * names sem.NAME: they are small enough for the real /dev/shm. */
static bool split_segment_name(char *path, char name[static NAME_MAX + 1])
{
    char *slash = strrchr(path, '/');
    char *last = slash ? slash + 1 : path;
    const size_t length = strlen(last);
    if (length == 0 || length > NAME_MAX || starts_with(last, "sem."))
        return false;
    memcpy(name, last, length + 1);
    *last = '\0';
    return true;
}

/* `args` are those of open(): path, flags, mode. */
static bool serve_open(struct segments *segments, const struct caller *caller, int dir, const __u64 *args)
{
    char path[PATH_MAX];
    struct opening opening = {.flags = (int)args[1]};
    mode_t umask = 0;
    if (!caller_read_path(caller, args[0], path) || !split_segment_name(path, opening.name) ||
        !is_shm(segments, caller, dir, path) || !caller_confirm(caller, &umask))
        return false;
    opening.mode = (mode_t)args[2] & ALLPERMS & ~umask;
    pthread_mutex_lock(&segments->lock);
    const bool served = serve_name(segments, caller, &opening);
    pthread_mutex_unlock(&segments->lock);
    return served;
}

static bool serve_statfs(struct segments *segments, uint64_t size, const struct caller *caller, int dir,
                         const char *path)
{
    struct statfs report;
    if (!is_shm(segments, caller, dir, path) || fstatfs(segments->folder, &report) < 0)
        return false;
    const uint64_t block = (uint64_t)report.f_bsize;
    const uint64_t used = report.f_blocks - report.f_bfree + segments_total(segments).bytes / block;
    report.f_blocks = size / block;
    report.f_bfree = report.f_bavail = excess(report.f_blocks, used);
    report.f_fsid = (fsid_t){{BROKER_FSID, BROKER_FSID}};
    if (!caller_confirm(caller, NULL) ||
        pwrite(caller->memory, &report, sizeof report, (off_t)caller->call.data.args[1]) != sizeof report)
        return false;
    caller_answer(caller, 0);
    return true;
}

static bool copy_bytes(int from, int to)
{
    ssize_t copied = 0;
    while ((copied = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    return copied == 0 && fsync(to) == 0; /* the only other copy is about to go */
}

static void answer_with_copy(const struct caller *caller, const char *source, const char *destination)
{
    struct stat status = {0};
    cleanup_close int from = open(source, O_RDONLY | O_CLOEXEC);
    cleanup_close int to = from < 0 || fstat(from, &status) < 0
                               ? -1
                               : open(destination, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode);
    if (to >= 0 && copy_bytes(from, to) && caller_answer(caller, 0))
        return;
    const int errnum = errno;
    if (to >= 0)
        unlink(destination);
    caller_answer(caller, errnum);
}

/* `mv` to another file system copies a link as a link and then removes the original, which here would lose
 * the segment. So a new link to a segment is made as a file with its bytes. */
static bool serve_symlink(const struct segments *segments, const struct caller *caller, int dir,
                          uint64_t address)
{
    char target[PATH_MAX];
    char path[PATH_MAX];
    struct link_owner owner;
    if (!caller_read_path(caller, caller->call.data.args[0], target) || !link_parse(target, &owner) ||
        !is_alive(segments, owner) || !caller_read_path(caller, address, path))
        return false;
    if (caller_confirm(caller, NULL))
        answer_with_copy(caller, target, caller_path(caller, dir, path).text);
    else
        caller_answer(caller, EPERM);
    return true;
}

static bool serve(struct segments *segments, uint64_t size, const struct caller *caller)
{
    const __u64 *args = caller->call.data.args;
    char path[PATH_MAX];
    switch (caller->call.data.nr) {
    case SYS_openat:
        return serve_open(segments, caller, (int)args[0], args + 1);
    case SYS_statfs:
        return caller_read_path(caller, args[0], path) && path[0] != '\0' &&
               serve_statfs(segments, size, caller, AT_FDCWD, path);
    case SYS_fstatfs:
        return (int)args[0] >= 0 && serve_statfs(segments, size, caller, (int)args[0], "");
    case SYS_symlinkat:
        return serve_symlink(segments, caller, (int)args[1], args[2]);
#ifdef SYS_open
    case SYS_open:
        return serve_open(segments, caller, AT_FDCWD, args);
    case SYS_symlink:
        return serve_symlink(segments, caller, AT_FDCWD, args[1]);
#endif
    default:
        return false;
    }
}

/* Most calls are left to the kernel for ordinary reasons: the path is elsewhere or missing, or the caller has
 * gone or become another user. None of those gives one of these errors. */
static bool is_own_failure(int errnum)
{
    return errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE || errnum == ENOSPC || errnum == EPERM ||
           errnum == EINTR;
}

void calls_serve(struct segments *segments, uint64_t size, const struct caller *caller, atomic_int *failure)
{
    errno = caller->memory < 0 ? caller->memory_errnum : 0;
    if (caller->memory >= 0 && serve(segments, size, caller))
        return;
    if (is_own_failure(errno))
        *failure = errno;
    caller_continue(caller);
}
