#include "report/target.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "report/path.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

struct report_target {
    struct text path; /* absolute, and without links */
    int fd;           /* -1 unless the path names an open descriptor */
    bool in_place;    /* a pipe, a device, or a file that is mounted there and so cannot be replaced */
};

struct temporary_name {
    char text[32];
};

static int create_temporary(int folder, mode_t mode, struct temporary_name *name)
{
    /* Ranks on several hosts share the folder, so the pid alone would not do. */
    uint64_t unique = 0;
    if (getrandom(&unique, sizeof unique, GRND_NONBLOCK) < 0)
        unique = (uint64_t)now_ms() << 22 | (uint64_t)getpid();
    snprintf(name->text, sizeof name->text, ".trainbox-%016" PRIx64, unique);
    return openat(folder, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/* A disk that is full now may have room when the job ends. */
static bool check_creation(int folder, struct error *err)
{
    struct temporary_name name;
    int fd = create_temporary(folder, S_IRUSR | S_IWUSR, &name);
    if (fd < 0)
        return errno == ENOSPC || errno == EDQUOT || fail_errno(err, "cannot make a file in its folder");
    close_descriptor(&fd);
    unlinkat(folder, name.text, 0);
    return true;
}

static bool check_replacement(int folder, uid_t owner, struct error *err)
{
    struct stat status;
    const uid_t us = geteuid();
    if (us != 0 && us != owner && fstat(folder, &status) == 0 && (status.st_mode & S_ISVTX) &&
        us != status.st_uid)
        return fail(err, "it is another user's file; choose another name");
    return check_creation(folder, err);
}

/* Sharing the open file, and not opening it anew, puts the report after the job's output in `>log`, and
 * reaches a socket or another user's pipe too. */
static bool share_descriptor(struct report_target *target, int fd, struct error *err)
{
    const int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || (fcntl(fd, F_GETFD) & FD_CLOEXEC))
        return fail(err, "it is not open for writing");
    target->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return target->fd >= 0 || fail_errno(err, "cannot keep it open");
}

static bool is_mount_point(int folder, const char *name)
{
    struct statx status;
    return statx(folder, name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static bool check_file(struct report_target *target, struct error *err)
{
    const char *name = basename(target->path.data);
    cleanup_close int folder = report_path_open_folder(target->path.data);
    struct stat file;
    if (folder < 0)
        return fail_errno(err, "cannot open its folder");
    if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return check_creation(folder, err);
    if (S_ISLNK(file.st_mode) && starts_with(target->path.data, "/proc/")) {
        target->fd = openat(folder, name, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        return target->fd >= 0 || fail_errno(err, "cannot open it");
    }
    if (S_ISDIR(file.st_mode))
        return fail(err, "it is a folder; name a file");
    if (!S_ISREG(file.st_mode) && !S_ISFIFO(file.st_mode) && !S_ISCHR(file.st_mode))
        return fail(err, "it is not a file, a pipe or a character device");
    target->in_place = !S_ISREG(file.st_mode) || is_mount_point(folder, name);
    if (!target->in_place)
        return check_replacement(folder, file.st_uid, err);
    return faccessat(folder, name, W_OK, 0) == 0 || fail_errno(err, "cannot open it");
}

static bool check(struct report_target *target, struct error *err)
{
    const int fd = report_path_descriptor(target->path.data);
    return fd >= 0 ? share_descriptor(target, fd, err) : check_file(target, err);
}

bool report_target_find(const char *path, struct report_target **target, struct error *err)
{
    *target = xcalloc(1, sizeof **target);
    (*target)->fd = -1;
    if (report_path_resolve(path, &(*target)->path, err) && check(*target, err))
        return true;
    report_target_free(*target);
    *target = NULL;
    return fail_within(err, "cannot write to %.300s", path);
}

void report_target_free(struct report_target *target)
{
    if (!target)
        return;
    close_descriptor(&target->fd);
    text_free(&target->path);
    free(target);
}

const char *report_target_path(const struct report_target *target)
{
    return target->path.data;
}

/* The job shares its stdout with us, and may have left it non-blocking. */
static bool write_stream(int fd, const struct text *bytes)
{
    for (size_t done = 0; done < bytes->length;) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes->data + done, bytes->length - done));
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else
            return false;
    }
    return true;
}

static bool write_in_place(int folder, const char *name, const struct text *bytes)
{
    cleanup_close int fd = openat(folder, name, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    /* A pipe may since have been swapped for a hard link to somebody's file. */
    errno = EEXIST;
    if (S_ISREG(status.st_mode) && (!is_mount_point(folder, name) || ftruncate(fd, 0) != 0))
        return false;
    return write_stream(fd, bytes);
}

/* A command line can hold a secret, so a report that was made private stays so. The new file has that mode
 * from the start: whoever had opened it before a chmod could go on reading. */
static mode_t replacement_mode(int folder, const char *name)
{
    struct stat old;
    return fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 ? DEFFILEMODE & (old.st_mode | S_IRWXU)
                                                                 : DEFFILEMODE;
}

static bool replace_file(int folder, const char *name, const struct text *bytes)
{
    struct temporary_name temporary;
    cleanup_close int fd = create_temporary(folder, replacement_mode(folder, name), &temporary);
    if (fd < 0)
        return false;
    if (write_all(fd, bytes->data, bytes->length) && (fsync(fd) == 0 || errno == EINVAL) &&
        close(take_descriptor(&fd)) == 0 && renameat(folder, temporary.text, folder, name) == 0)
        return true;
    const int reason = errno;
    unlinkat(folder, temporary.text, 0);
    errno = reason;
    return false;
}

/* The folder is opened anew, since many jobs delete their output folder and make it again. */
static bool put(const struct report_target *target, const struct text *bytes)
{
    if (target->fd >= 0)
        return write_stream(target->fd, bytes);
    const char *name = basename(target->path.data);
    cleanup_close int folder = report_path_open_folder(target->path.data);
    return folder >= 0 && (target->in_place ? write_in_place : replace_file)(folder, name, bytes);
}

bool report_target_put(const struct report_target *target, const struct text *bytes, struct error *err)
{
    return put(target, bytes) || fail_errno(err, "cannot write to %.300s", target->path.data);
}
