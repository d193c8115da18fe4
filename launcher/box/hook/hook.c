#include "box/hook/hook.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <sys/file.h>
#include <sys/stat.h>

#define OUTER_PREFIX "trainbox-hook."
#define PIPE_NAME "errors"
#define STDERR_NAME "stderr"

/* Room for the tracebacks of many ranks, in case the sampler is slow to read them. */
enum { PIPE_BYTES = 256 << 10 };
enum { OUTER_MODE = 0711 };

static const struct {
    const char *name, *content;
} files[] = {
#include "hook.inc"
    /* A file of this name keeps Python from leaving compiled modules here. */
    {"__pycache__", ""},
};

static bool write_files(int folder)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        cleanup_close int fd = openat(folder, files[i].name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
        if (fd < 0 || !write_all(fd, files[i].content, strlen(files[i].content)) || fchmod(fd, 0444) < 0)
            return false;
    }
    return true;
}

/* We hold both ends, so the pipe never reads as ended and the job never gets SIGPIPE from it. */
static bool open_pipe(int folder, uid_t job_uid, struct python_hook *hook)
{
    if (mkfifoat(folder, PIPE_NAME, 0600) < 0 ||
        (hook->pipe = openat(folder, PIPE_NAME, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0)
        return false;
    fcntl(hook->pipe, F_SETPIPE_SZ, PIPE_BYTES);
    return job_uid == geteuid() || fchown(hook->pipe, job_uid, (gid_t)-1) == 0;
}

/* Tells the hook which stream our stderr is, unless it is a file, which we can read back. The text is kept as
 * the target of a link, which takes one call to read. */
static bool name_stderr(int folder)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0 || S_ISREG(status.st_mode))
        return true;
    cleanup_free char *name = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return symlinkat(name, folder, STDERR_NAME) == 0;
}

/* Removes only what create_in() makes, and follows no link. */
static void remove_folder(int place, const char *name)
{
    cleanup_dir DIR *outer = open_listing(place, name);
    for (const char *secret; outer && (secret = next_name(outer));) {
        cleanup_close int folder =
            openat(dirfd(outer), secret, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        for (size_t i = 0; i < COUNT_OF(files); i++)
            unlinkat(folder, files[i].name, 0);
        unlinkat(folder, PIPE_NAME, 0);
        unlinkat(folder, STDERR_NAME, 0);
        unlinkat(dirfd(outer), secret, AT_REMOVEDIR);
    }
    unlinkat(place, name, AT_REMOVEDIR);
}

static int open_outer(int place, const char *name)
{
    return openat(place, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Removes this user's folders that nobody holds the lock of, which a trainbox that got SIGKILL leaves. A
 * folder gets OUTER_MODE only after it is locked, so one that is just being made is never taken for dead. */
static void sweep(const char *place)
{
    cleanup_dir DIR *listing = open_listing(AT_FDCWD, place);
    for (const char *name; listing && (name = next_name(listing));) {
        struct stat status;
        cleanup_close int outer = starts_with(name, OUTER_PREFIX) ? open_outer(dirfd(listing), name) : -1;
        if (outer >= 0 && fstat(outer, &status) == 0 && status.st_uid == geteuid() &&
            (status.st_mode & ACCESSPERMS) == OUTER_MODE && flock(outer, LOCK_EX | LOCK_NB) == 0)
            remove_folder(dirfd(listing), name);
    }
}

/* Launchers copy PYTHONPATH to other nodes, where another user could make a folder of the same name and fill
 * it with code. So the name is a secret: it is random, and lies in a folder that nobody else can list.
 * The lock keeps sweep() away, and systemd-tmpfiles too. Where there are no locks, there is no sweeping. */
static bool create_in(const char *place, uid_t job_uid, struct python_hook *hook)
{
    sweep(place);
    cleanup_free char *outer = xasprintf("%s/" OUTER_PREFIX "XXXXXX", place);
    if (!mkdtemp(outer))
        return false;
    *hook =
        (struct python_hook){xasprintf("%s/XXXXXX", outer), .pipe = -1, .lock = open_outer(AT_FDCWD, outer)};
    flock(hook->lock, LOCK_EX | LOCK_NB);
    cleanup_close int folder = mkdtemp(hook->folder) ? open(hook->folder, O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0 && write_files(folder) && open_pipe(folder, job_uid, hook) && name_stderr(folder) &&
        fchmod(folder, 0755) == 0 && fchmod(hook->lock, OUTER_MODE) == 0)
        return true;
    const int saved = errno;
    python_hook_remove(hook);
    errno = saved;
    return false;
}

/* /tmp comes late because --read-only hides it. Root ignores XDG_RUNTIME_DIR, since under sudo that may be
 * another user's folder. */
bool python_hook_create(uid_t job_uid, struct python_hook *hook)
{
    const char *const places[] = {geteuid() == 0 ? "/run" : getenv("XDG_RUNTIME_DIR"), "/var/tmp", "/tmp",
                                  "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && places[i][0] == '/' && !strchr(places[i], ':') &&
            create_in(places[i], job_uid, hook))
            return true;
    return false;
}

void python_hook_remove(struct python_hook *hook)
{
    if (!hook->folder)
        return;
    *strrchr(hook->folder, '/') = '\0';
    remove_folder(AT_FDCWD, hook->folder);
    close_descriptor(&hook->pipe);
    close_descriptor(&hook->lock);
    free(hook->folder);
    *hook = (struct python_hook){0};
}

/* An empty entry in PYTHONPATH would stand for the working folder. */
bool python_hook_enter(const struct python_hook *hook)
{
    if (!hook || !hook->folder)
        return true;
    const char *rest = getenv("PYTHONPATH") ?: "";
    cleanup_free char *path = xasprintf("%s%s%s", hook->folder, *rest ? ":" : "", rest);
    return setenv("PYTHONPATH", path, 1) == 0;
}
