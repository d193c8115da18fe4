/* --read-only: the host's files, disks and kernel settings cannot be written, even by uid 0. */
#include "box/files/view.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "box/files/mount_point.h"
#include "box/files/mount_tree.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Entries of /dev that start with one of these stay usable: accelerators, fast networks and terminals. */
static const char *const needed_devices[] = {"nvidia",     "nvhost", "nvgpu", "nvmap", "gdrdrv",
                                             "dri",        "kfd",    "dxg",   "accel", "neuron",
                                             "infiniband", "cxi",    "hfi1",  "pts",   "shm"};

static bool is_needed_device(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(needed_devices); i++)
        if (starts_with(path + strlen("/dev/"), needed_devices[i]))
            return true;
    return false;
}

static bool bind_in_place(const char *path, struct error *err)
{
    return mount(path, path, NULL, MS_BIND | MS_REC, NULL) == 0 || fail_errno(err, "cannot protect %s", path);
}

typedef bool protect_fn(const char *path, mode_t mode, struct error *err);

/* Calls `protect` on each entry. One that we may not access is skipped, since the job cannot reach it either.
 * Any other failure is an error, because it could leave something writable. */
static bool protect_entries(const char *folder, protect_fn *protect, struct error *err)
{
    cleanup_dir DIR *dir = opendir(folder);
    if (!dir)
        return errno == EACCES || errno == ENOENT || fail_errno(err, "cannot read %s", folder);
    for (const char *name; (name = next_name(dir));) {
        cleanup_free char *path = xasprintf("%s/%s", folder, name);
        struct stat status;
        const bool found = lstat(path, &status) == 0;
        if (!found && errno != EACCES && errno != ENOENT)
            return fail_errno(err, "cannot look at %s", path);
        if (found && !protect(path, status.st_mode, err))
            return false;
    }
    return errno == 0 || fail_errno(err, "cannot read %s", folder);
}

/* A device can be written even on a read-only mount, and uid 0 owns the disks and the hardware watchdog. So
 * each device that is not writable by every user gets a nodev mount of its own. */
static bool close_device(const char *path, mode_t mode, struct error *err)
{
    if (is_needed_device(path))
        return true;
    if (S_ISDIR(mode))
        return protect_entries(path, close_device, err);
    if (!S_ISBLK(mode) && !(S_ISCHR(mode) && !(mode & S_IWOTH)))
        return true;
    return bind_in_place(path, err) &&
           (mount_add_flags(path, MS_NODEV) || fail_errno(err, "cannot protect %s", path));
}

/* /proc/PID stays writable, because CUDA writes under /proc/self. Everything else in /proc that can be
 * written is a setting of the whole machine. */
static bool close_kernel_setting(const char *path, mode_t mode, struct error *err)
{
    if (isdigit((unsigned char)path[strlen("/proc/")]) ||
        !(S_ISDIR(mode) || (S_ISREG(mode) && mode & S_IWUSR)))
        return true;
    return bind_in_place(path, err) && mount_tree_make_read_only(path, false, err);
}

/* Brings back the entry of the host's /tmp that holds `path`. */
static bool keep_from_tmp(int host_tmp, const char *path, struct error *err)
{
    if (!starts_with(path, "/tmp/"))
        return true;
    path += strlen("/tmp/");
    cleanup_free char *name = xstrndup(path, strcspn(path, "/"));
    cleanup_close int tmp = open("/tmp", O_PATH | O_CLOEXEC);
    struct stat status;
    return fstatat(tmp, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || show_entry(host_tmp, tmp, name) ||
           fail_errno(err, "cannot keep /tmp/%s in view", name) || mount_tree_explain(err);
}

/* The job gets an empty /tmp. If its working folder, its program or a PATH entry is under /tmp, that folder
 * stays visible, read-only. */
static bool make_private_tmp(const char *program, const char *folder, struct error *err)
{
    if (equal(folder, "/tmp"))
        return cover_keeping_entries("/tmp", err);
    cleanup_free char *resolved = realpath(program, NULL);
    cleanup_close int host_tmp = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (host_tmp < 0 || mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777") != 0)
        return fail_errno(err, "cannot mount a private /tmp");
    cleanup_free char *search_path = xstrdup(getenv("PATH") ?: "");
    for (char *rest = search_path; rest;)
        if (!keep_from_tmp(host_tmp, strsep(&rest, ":"), err))
            return false;
    return keep_from_tmp(host_tmp, folder, err) && keep_from_tmp(host_tmp, program, err) &&
           keep_from_tmp(host_tmp, resolved ?: "", err);
}

static bool put_back(int tree, const char *path, struct error *err)
{
    cleanup_free char *point = realpath(path, NULL);
    return (point && mount_tree_attach(tree, AT_FDCWD, point)) ||
           fail_errno(err, "cannot put %s back", path) || mount_tree_explain(err);
}

bool read_only_apply(const char *program, const char *folder, bool private_tmp, struct error *err)
{
    cleanup_close int dev = mount_tree_copy(AT_FDCWD, "/dev", 0);
    cleanup_close int proc = mount_tree_copy(AT_FDCWD, "/proc", 0);
    if (dev < 0 || proc < 0)
        return fail_errno(err, "cannot copy the mounts of /dev and /proc") || mount_tree_explain(err);
    cleanup_close int shm = mount_tree_copy(AT_FDCWD, "/dev/shm", 0);
    if (shm < 0 && errno != ENOENT)
        return fail_errno(err, "cannot copy the mount of /dev/shm") || mount_tree_explain(err);
    return mount_tree_make_read_only("/", true, err) && put_back(proc, "/proc", err) &&
           protect_entries("/proc", close_kernel_setting, err) && put_back(dev, "/dev", err) &&
           mount_tree_make_read_only("/dev", false, err) && protect_entries("/dev", close_device, err) &&
           (shm < 0 || put_back(shm, "/dev/shm", err)) &&
           (!private_tmp || make_private_tmp(program, folder, err));
}
