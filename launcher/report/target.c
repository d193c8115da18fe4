#include "report/target.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/random.h"

enum { MAX_LINKS = 40 };

/* N for /dev/stdout, /dev/fd/N and the like, or else -1. */
static int named_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    uint64_t fd = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (starts_with(path, folders[i]) && parse_uint64(path + strlen(folders[i]), &fd) && fd <= INT_MAX)
            return (int)fd;
    return equal(path, "/dev/stdout") ? STDOUT_FILENO : equal(path, "/dev/stderr") ? STDERR_FILENO : -1;
}

/* Opens the folder that holds `real`, with O_PATH and without following a link. On failure errno says why. */
static int open_parent(const char *real)
{
    cleanup_free char *copy = xstrdup(real);
    int folder = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *rest = copy + 1;
    for (const char *part = strsep(&rest, "/"); rest && folder >= 0; part = strsep(&rest, "/")) {
        cleanup_close int parent = folder;
        folder = openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return folder;
}

/* Whether a symlink may be followed. Root follows only root's links. Other users also follow another user's,
 * except in a folder that everybody can write. */
static bool is_trusted(int link, int folder)
{
    struct stat of_link, of_folder;
    if (fstat(link, &of_link) != 0 || fstat(folder, &of_folder) != 0)
        return false;
    const uid_t us = geteuid();
    return of_link.st_uid == 0 || of_link.st_uid == us || (us != 0 && !(of_folder.st_mode & S_IWOTH));
}

static bool is_in_proc(int folder)
{
    struct statfs system;
    return fstatfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

enum missing_folders { MISSING_REFUSED, MISSING_MADE };

/* Leaves `target` empty if `real` is not a link to be followed here. */
static bool read_link(const char *real, bool is_last, enum missing_folders missing, char target[PATH_MAX],
                      struct error *err)
{
    cleanup_close int folder = open_parent(real);
    cleanup_close int file =
        folder < 0 ? -1 : openat(folder, basename(real), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 && errno == ENOENT && !is_last && missing == MISSING_MADE) {
        if (mkdirat(folder, basename(real), ACCESSPERMS) != 0 && errno != EEXIST)
            return fail_errno(err, "cannot make the folder %s", real);
        return read_link(real, is_last, MISSING_REFUSED, target, err);
    }
    const ssize_t length = file < 0 ? 0 : readlinkat(file, "", target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    if (file < 0 && errno == ENOENT && !is_last)
        return fail(err, "the folder %s does not exist; make it first", real);
    if (file < 0)
        return errno == ENOENT || fail_errno(err, "cannot reach %s", real);
    if (length > 0 && !is_trusted(file, folder))
        return fail(err, "%s is another user's symbolic link; give the path that it leads to", real);
    if (is_last && is_in_proc(folder))
        target[0] = '\0';
    return true;
}

static void drop_last_part(struct text *real)
{
    char *slash = real->length > 0 ? strrchr(real->data, '/') : NULL;
    if (slash) {
        *slash = '\0';
        real->length = (size_t)(slash - real->data);
    }
}

static bool resolve(const char *path, int links_left, enum missing_folders missing, struct text *real,
                    struct error *err);

static bool follow(const char *target, const char *rest, int links_left, enum missing_folders missing,
                   struct text *real, struct error *err)
{
    if (links_left == 0)
        return fail(err, "too many symbolic links at %s", real->data);
    cleanup_free char *path = xasprintf("%s%s", target, rest);
    drop_last_part(real);
    return resolve(path, links_left - 1, missing, real, err);
}

/* Goes on from the folder `real`, in which the root is "". */
static bool resolve(const char *path, int links_left, enum missing_folders missing, struct text *real,
                    struct error *err)
{
    if (path[0] == '/')
        text_free(real);
    if (named_descriptor(path) >= 0) {
        text_printf(real, "%s", path);
        return true;
    }
    while (*(path += strspn(path, "/"))) {
        cleanup_free char *part = xstrndup(path, strcspn(path, "/"));
        path += strlen(part);
        if (equal(part, ".."))
            drop_last_part(real);
        if (equal(part, "..") || equal(part, "."))
            continue;
        char target[PATH_MAX] = "";
        text_printf(real, "/%s", part);
        if (!read_link(real->data, *path == '\0', missing, target, err))
            return false;
        if (target[0] != '\0')
            return follow(target, path, links_left, missing, real, err);
    }
    return real->length > 0 || fail(err, "it is a folder; name a file");
}

/* Sets `real` to an absolute path without links; its last part need not exist. It stops early, and leaves the
 * last link in place, at a name for an open descriptor such as /dev/stdout or /proc/1/fd/1. */
static bool resolve_path(const char *path, enum missing_folders missing, struct text *real, struct error *err)
{
    cleanup_free char *here = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
    if (!here)
        return fail_errno(err, "cannot find the working folder");
    text_printf(real, "%s", equal(here, "/") ? "" : here);
    return resolve(path, MAX_LINKS, missing, real, err);
}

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
    snprintf(name->text, sizeof name->text, ".trainbox-%016" PRIx64, random_number());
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

/* Duplicates the descriptor instead of opening its path. That keeps the file offset, so under `>log` the
 * report follows the job's output. It also works for a socket, or for another user's pipe. */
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
    cleanup_close int folder = open_parent(target->path.data);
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
    const int fd = named_descriptor(target->path.data);
    return fd >= 0 ? share_descriptor(target, fd, err) : check_file(target, err);
}

static bool find(const char *path, enum missing_folders missing, struct report_target **target,
                 struct error *err)
{
    *target = xcalloc(1, sizeof **target);
    (*target)->fd = -1;
    if (resolve_path(path, missing, &(*target)->path, err) && check(*target, err))
        return true;
    report_target_free(*target);
    *target = NULL;
    return fail_within(err, "cannot write to %.300s", path);
}

bool report_target_find(const char *path, struct report_target **target, struct error *err)
{
    return find(path, MISSING_REFUSED, target, err);
}

bool report_target_make(const char *path, struct report_target **target, struct error *err)
{
    return find(path, MISSING_MADE, target, err);
}

/* O_NONBLOCK only keeps a pipe that nobody reads from hanging us; the job must not inherit it. */
static bool open_log(struct report_target *target, struct error *err)
{
    const int named = named_descriptor(text_string(&target->path));
    target->in_place = true;
    if (named >= 0)
        return share_descriptor(target, named, err);
    cleanup_close int folder = open_parent(text_string(&target->path));
    if (folder < 0)
        return fail_errno(err, "cannot open its folder");
    const bool in_proc = is_in_proc(folder);
    const int flags =
        O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (in_proc ? 0 : O_NOFOLLOW);
    struct stat status;
    target->fd = openat(folder, basename(text_string(&target->path)), flags, DEFFILEMODE);
    if (target->fd < 0 || fcntl(target->fd, F_SETFL, O_APPEND) != 0 || fstat(target->fd, &status) != 0)
        return fail_errno(err, "cannot open it");
    target->in_place = !S_ISREG(status.st_mode) || in_proc;
    /* Like a symbolic link, a hard link that another user made could lead root to any file. */
    return geteuid() != 0 || target->in_place || status.st_nlink <= 1 ||
           fail(err, "it is a hard link, which root does not write to; choose another name");
}

int log_file_open(const char *path, char **real, struct error *err)
{
    struct report_target target = {.fd = -1};
    const bool opened = resolve_path(path, MISSING_MADE, &target.path, err) && open_log(&target, err);
    *real = opened && !target.in_place ? xstrdup(target.path.data) : NULL;
    text_free(&target.path);
    if (!opened) {
        close_descriptor(&target.fd);
        fail_within(err, "cannot write to %.300s", path);
    }
    return target.fd;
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
    /* The target was a pipe or a device when the run began. It may have been replaced since by a hard link to
     * somebody else's file, which must not be overwritten. */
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

static bool replace_file(int folder, const char *name, mode_t mode, const struct text *bytes)
{
    struct temporary_name temporary;
    cleanup_close int fd = create_temporary(folder, mode, &temporary);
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

bool report_target_is_replaced(const struct report_target *target)
{
    return target->fd < 0 && !target->in_place;
}

/* The folder is opened anew, since many jobs delete their output folder and make it again. */
int report_target_folder(const struct report_target *target)
{
    return open_parent(target->path.data);
}

static bool put(const struct report_target *target, const struct text *bytes)
{
    if (target->fd >= 0)
        return write_stream(target->fd, bytes);
    const char *name = basename(target->path.data);
    cleanup_close int folder = report_target_folder(target);
    return folder >= 0 &&
           (target->in_place ? write_in_place(folder, name, bytes)
                             : replace_file(folder, name, replacement_mode(folder, name), bytes));
}

bool report_target_put(const struct report_target *target, const struct text *bytes, struct error *err)
{
    return put(target, bytes) || fail_errno(err, "cannot write to %.300s", target->path.data);
}

bool report_target_put_beside(const struct report_target *target, const char *name, const struct text *bytes,
                              struct error *err)
{
    cleanup_close int folder = report_target_folder(target);
    return (folder >= 0 &&
            replace_file(folder, name, replacement_mode(folder, basename(target->path.data)), bytes)) ||
           fail_errno(err, "cannot write to %.200s, beside %.300s", name, target->path.data);
}
