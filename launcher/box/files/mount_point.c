#include "box/files/mount_point.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/paths.h"
#include "box/files/mount_tree.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { MAX_ENTRIES = 4096 };

/* Jobs do not write directly in these folders, so they get a cover even when root could write there. The
 * exception is a job whose working folder is one of them. */
static const char *const system_folders[] = {"/", "/home", "/media", "/mnt", "/opt", "/srv", "/usr", "/var"};

static bool make_entry(int dir, const char *name, bool folder)
{
    const mode_t mask = umask(0); /* the job may be another user */
    const bool made = (folder ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0644, 0)) == 0;
    umask(mask);
    return made || errno == EEXIST;
}

bool show_entry(int original, int cover, const char *name)
{
    char link[PATH_MAX] = {0};
    if (readlinkat(original, name, link, sizeof link - 1) >= 0)
        return symlinkat(link, cover, name) == 0;
    struct stat status;
    cleanup_close int tree = mount_tree_copy(original, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT);
    if (tree < 0 || fstat(tree, &status) != 0)
        return errno == ENOENT || errno == EACCES; /* just removed, or another user's FUSE mount */
    return make_entry(cover, name, S_ISDIR(status.st_mode)) && mount_tree_attach(tree, cover, name);
}

static bool show_entries(DIR *original, int cover, const char *folder, struct error *err)
{
    size_t count = 0;
    for (const char *name; (name = next_name(original));) {
        if (++count > MAX_ENTRIES)
            return fail(err, "%s has more than %d entries to mount again", folder, MAX_ENTRIES);
        if (!show_entry(dirfd(original), cover, name))
            return fail_errno(err, "cannot mount \"%s\" of %s again", name, folder) ||
                   mount_tree_explain(err);
    }
    return errno == 0 || fail_errno(err, "cannot read %s", folder);
}

bool cover_keeping_entries(const char *folder, struct error *err)
{
    cleanup_dir DIR *original = opendir(folder);
    struct stat status;
    if (!original || fstat(dirfd(original), &status) != 0)
        return fail_errno(err, "cannot read %s", folder);
    cleanup_free char *options = xasprintf("mode=%o", status.st_mode & ALLPERMS);
    if (mount("tmpfs", folder, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return fail_errno(err, "cannot mount a tmpfs on %s", folder);

    /* A path lookup starts in the old root, beneath the tmpfs that we just mounted on it. "/.." resolves to
     * that new mount. */
    const bool is_root = equal(folder, "/");
    cleanup_close int cover = open(is_root ? "/.." : folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: the owner has no id in this user namespace. */
    if (cover < 0 || (fchown(cover, status.st_uid, status.st_gid) != 0 && errno != EINVAL && errno != EPERM))
        return fail_errno(err, "cannot cover %s", folder);
    if (!show_entries(original, cover, folder, err))
        return false;
    return !is_root || chroot("/..") == 0 || fail_errno(err, "cannot change the root");
}

static bool is_cover(const struct covers *covers, const char *folder)
{
    struct stat status, other;
    for (size_t i = 0; i < covers->count; i++)
        if (stat(folder, &status) == 0 && fstat(covers->items[i], &other) == 0 &&
            status.st_dev == other.st_dev)
            return true;
    return false;
}

static bool needs_cover(const char *folder, const char *working_folder)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (equal(folder, system_folders[i]) && !equal(folder, working_folder))
            return true;
    return access(folder, W_OK) != 0;
}

/* A real entry stays on the host and belongs to root, so a found profile must not choose where it goes. */
static bool check_bounds(const struct covers *covers, const char *folder, struct error *err)
{
    struct stat status;
    if (!covers->bounded ||
        (stat(folder, &status) == 0 && status.st_mode & S_ISVTX && status.st_mode & S_IWOTH))
        return true;
    for (size_t i = 0; i < covers->bounds.count; i++)
        if (path_within(folder, covers->bounds.items[i]))
            return true;
    fail(err, "a profile that was found, not named, cannot make a mount point in %.300s under --user",
         folder);
    return fail_advising(err, "make it first, or if you trust the profile, name it with --profile");
}

static bool make_room(struct covers *covers, const char *folder, struct error *err)
{
    struct statfs system;
    if (statfs(folder, &system) == 0 &&
        (system.f_type == AUTOFS_SUPER_MAGIC || system.f_type == PROC_SUPER_MAGIC))
        return fail(err, "nothing can be added to %s, whose entries come and go", folder);
    if (is_cover(covers, folder))
        return true;
    if (!needs_cover(folder, covers->working_folder))
        return check_bounds(covers, folder, err);
    if (!cover_keeping_entries(folder, err))
        return false;
    const int root = open(folder, O_PATH | O_CLOEXEC);
    if (root < 0)
        return fail_errno(err, "cannot open %s", folder);
    LIST_APPEND(covers, root);
    return true;
}

char *mount_point_make(struct covers *covers, const char *target, bool folder, struct error *err)
{
    char *point = realpath(target, NULL);
    const char *slash = strrchr(target, '/');
    if (!point && errno == ENOENT && slash) {
        cleanup_free char *above = xstrndup(target, slash == target ? 1 : (size_t)(slash - target));
        cleanup_free char *parent = mount_point_make(covers, above, true, err);
        if (!parent || !make_room(covers, parent, err))
            return NULL;
        point = make_entry(AT_FDCWD, target, folder) ? realpath(target, NULL) : NULL;
        if (point && covers->bounded)
            strings_add(&covers->bounds, point); /* a deeper mount point may need an entry in it */
    }
    if (!point)
        fail_errno(err, "cannot make %s", target);
    return point;
}

bool covers_seal(const struct covers *covers, struct error *err)
{
    for (size_t i = 0; i < covers->count; i++) {
        /* By descriptor, since a later mount may have covered it. */
        cleanup_free char *path = xasprintf("/proc/self/fd/%d", covers->items[i]);
        if (!mount_add_flags(path, MS_RDONLY))
            return fail_errno(err, "cannot make the folder around a new mount point read-only");
    }
    return true;
}

void covers_free(struct covers *covers)
{
    for (size_t i = 0; i < covers->count; i++)
        close(covers->items[i]);
    free(covers->items);
    strings_free(&covers->bounds);
}
