#include "report/path.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { MAX_LINKS = 40 };

int report_path_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    uint64_t fd = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (starts_with(path, folders[i]) && parse_uint64(path + strlen(folders[i]), &fd) && fd <= INT_MAX)
            return (int)fd;
    return equal(path, "/dev/stdout") ? STDOUT_FILENO : equal(path, "/dev/stderr") ? STDERR_FILENO : -1;
}

int report_path_open_folder(const char *real)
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

/* Root follows only its own links. Others follow a colleague's too, unless anybody could have made it. */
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

/* Leaves `target` empty if `real` is not a link to be followed here. */
static bool read_link(const char *real, bool is_last, char target[PATH_MAX], struct error *err)
{
    cleanup_close int folder = report_path_open_folder(real);
    cleanup_close int file =
        folder < 0 ? -1 : openat(folder, basename(real), O_PATH | O_NOFOLLOW | O_CLOEXEC);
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

static bool resolve(const char *path, int links_left, struct text *real, struct error *err);

static bool follow(const char *target, const char *rest, int links_left, struct text *real, struct error *err)
{
    if (links_left == 0)
        return fail(err, "too many symbolic links at %s", real->data);
    cleanup_free char *path = xasprintf("%s%s", target, rest);
    drop_last_part(real);
    return resolve(path, links_left - 1, real, err);
}

/* Goes on from the folder `real`, in which the root is "". */
static bool resolve(const char *path, int links_left, struct text *real, struct error *err)
{
    if (path[0] == '/')
        text_free(real);
    if (report_path_descriptor(path) >= 0) {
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
        char target[PATH_MAX];
        text_printf(real, "/%s", part);
        if (!read_link(real->data, *path == '\0', target, err))
            return false;
        if (target[0] != '\0')
            return follow(target, path, links_left, real, err);
    }
    return real->length > 0 || fail(err, "it is a folder; name a file");
}

bool report_path_resolve(const char *path, struct text *real, struct error *err)
{
    cleanup_free char *here = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
    if (!here)
        return fail_errno(err, "cannot find the working folder");
    text_printf(real, "%s", equal(here, "/") ? "" : here);
    return resolve(path, MAX_LINKS, real, err);
}
