#include "monitor/disks.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/format.h"
#include "base/paths.h"
#include "proc/mounts.h"
#include "proc/traffic.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* These bound the cost of a look. */
enum { MOST_PROCESSES = 64, MOST_DESCRIPTORS = 256, MOST_ARGUMENTS = 64 };

static int open_folder(const struct disks *disks, const char *folder)
{
    cleanup_free char *inside = xasprintf("%s%s", proc_path(disks->viewer, "root").text, folder);
    const int fd = open(inside, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? fd : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* 0 if it cannot be told. */
static dev_t device_of(int fd, const char *path)
{
    struct stat status;
    return fstatat(fd, path, &status, AT_EMPTY_PATH) == 0 ? status.st_dev : 0;
}

/* Fails for one that nothing can be stored on, such as /proc. */
static bool read_space(const struct disks *disks, int folder, struct disk_space *space)
{
    struct statvfs status;
    if (fstatvfs(folder, &status) < 0 || status.f_blocks == 0 || (status.f_flag & ST_RDONLY))
        return false;
    space->size = status.f_blocks * status.f_frsize;
    space->room = (disks->is_root ? status.f_bfree : status.f_bavail) * status.f_frsize;
    space->lacks_inodes = status.f_files > 0 && status.f_ffree == 0;
    return true;
}

/* A file system refuses writes a little before its last block is gone. */
static bool is_full(const struct disk_space *space)
{
    return space->lacks_inodes || space->room <= MIN(space->size / 100, 16 * MIB);
}

/* Climbs from `folder` to the top of its file system. */
static void name_disk(const struct disks *disks, const char *folder, struct disk *disk)
{
    cleanup_free char *path = xstrdup(folder);
    for (char *at = path;; at = dirname(at)) {
        cleanup_close int fd = open_folder(disks, at);
        if (device_of(fd, "") != disk->device)
            break;
        snprintf(disk->now.name, sizeof disk->now.name, "%s", at);
        if (equal(at, "/"))
            break;
    }
}

/* Returns the disk of an absolute folder, which it adds if that is new. NULL if there is none. */
static struct disk *disk_of(struct disks *disks, const char *folder)
{
    cleanup_close int fd = open_folder(disks, folder);
    const dev_t device = device_of(fd, "");
    for (size_t i = 0; i < disks->count; i++)
        if (disks->items[i].device == device)
            return &disks->items[i];
    struct disk_space space = {0};
    if (disks->count == MOST_DISKS || strlen(folder) >= sizeof disks->items->folder ||
        !read_space(disks, fd, &space))
        return NULL;
    struct disk *disk = &disks->items[disks->count++];
    *disk = (struct disk){.device = device, .first = space, .now = space};
    snprintf(disk->folder, sizeof disk->folder, "%s", folder);
    name_disk(disks, folder, disk);
    return disk;
}

/* For a file, or a path that is yet to be made: goes by the nearest folder above it. /dev/shm is watched
 * more closely elsewhere. */
static struct disk *disk_under(struct disks *disks, const char *path)
{
    const char *base = path[0] == '/' ? "" : disks->working_folder;
    cleanup_free char *whole = xasprintf("%s%s%s", base, *base ? "/" : "", path);
    char *start = whole;
    while (starts_with(start, "//")) /* dirname() keeps two leading slashes, so no climb would reach "/" */
        start++;
    if (start[0] != '/' || path_within(start, "/dev") || strlen(start) >= sizeof disks->items->folder)
        return NULL;
    for (char *at = start;; at = dirname(at)) {
        cleanup_close int fd = open_folder(disks, at);
        if (fd >= 0 || equal(at, "/"))
            return disk_of(disks, at);
    }
}

void disks_add_named(struct disks *disks, const struct strings *command)
{
    disk_under(disks, disks->working_folder);
    disk_under(disks, getenv("TMPDIR") ?: "/tmp");
    for (size_t i = 1; i < MIN(command->count, MOST_ARGUMENTS); i++) {
        const char *equals = strchr(command->items[i], '=');
        disk_under(disks, equals ? equals + 1 : command->items[i]);
    }
}

/* The mode of a link in /proc/PID/fd shows how the file was opened. */
static void add_open_files(struct disks *disks, pid_t pid)
{
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
    for (size_t seen = 0; seen < MOST_DESCRIPTORS && descriptors_next(&walk); seen++) {
        struct stat link;
        if (walk.target.text[0] != '/' || starts_with(walk.target.text, "/memfd:") ||
            fstatat(dirfd(walk.folder), walk.name, &link, AT_SYMLINK_NOFOLLOW) < 0 ||
            !(link.st_mode & S_IWUSR))
            continue;
        struct disk *disk = disk_under(disks, dirname(walk.target.text));
        if (disk)
            disk->is_written = true;
    }
}

/* A checkpoint is open too briefly to be seen. So a disk also counts as written if it has lost a tenth of its
 * room, and the job has written about that much. */
static void look_at(struct disks *disks, struct disk *disk, int64_t at_ms)
{
    cleanup_close int fd = open_folder(disks, disk->folder);
    if (device_of(fd, "") != disk->device || !read_space(disks, fd, &disk->now))
        return;
    const uint64_t lost = excess(disk->first.room, disk->now.room);
    disk->is_written |= lost > disk->first.room / 10 && disks->written >= lost / 2;
    trend_add(&disk->used, at_ms, disk->now.size - MIN(disk->now.room, disk->now.size));
    if (!is_full(&disk->now))
        disk->filled.seen = false;
    else if (!disk->filled.seen && !is_full(&disk->first))
        disk->filled = (struct shortage){true, at_ms};
}

void disks_look(struct disks *disks, const struct processes *job, int64_t at_ms)
{
    uint64_t written = 0;
    for (size_t i = 0; i < MIN(job->count, MOST_PROCESSES); i++) {
        written += process_writes(job->items[i].pid).all;
        add_open_files(disks, job->items[i].pid);
    }
    disks->written = MAX(disks->written, written);
    for (size_t i = 0; i < disks->count; i++)
        look_at(disks, &disks->items[i], at_ms);
}

/* Looking at an automount point would mount it. */
static void add_full_mounts(struct disks *disks)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};
    struct error ignored;
    mounts_read(&mounts, &ignored);
    for (const struct mount_entry *mount = mounts.items; mount < mounts.items + mounts.count; mount++) {
        struct disk_space space;
        cleanup_close int fd = equal(mount->type, "autofs") ? -1 : open_folder(disks, mount->point);
        if (read_space(disks, fd, &space) && is_full(&space))
            disk_of(disks, mount->point);
    }
}

/* Python ends an OSError's message with the path, in quotes. */
void disks_add_suspects(struct disks *disks, const char *message)
{
    const char *quoted = strstr(message, ": '");
    cleanup_free char *path = quoted ? xstrndup(quoted + 3, strcspn(quoted + 3, "'")) : NULL;
    struct disk *named = path ? disk_under(disks, path) : NULL;
    if (named)
        named->is_in_error = true;
    else if (disks_tightest(disks).space.size == 0)
        add_full_mounts(disks);
}

/* A program that fails to write a file often deletes it, and then the disk is no longer quite full. */
static int tightness(const struct disk *disk)
{
    const bool is_tight = excess(disk->first.room, disk->now.room) > disk->now.room;
    return disk->is_in_error ? 4 : disk->filled.seen ? 3 : is_full(&disk->now) ? 2 : is_tight;
}

struct disk_evidence disks_tightest(const struct disks *disks)
{
    const struct disk *tightest = NULL;
    for (const struct disk *disk = disks->items; disk < disks->items + disks->count; disk++)
        if (tightness(disk) > (tightest ? tightness(tightest) : 0))
            tightest = disk;
    if (!tightest)
        return (struct disk_evidence){0};
    return (struct disk_evidence){.shortage = tightest->filled,
                                  .space = tightest->now,
                                  .is_full = is_full(&tightest->now),
                                  .is_written = tightest->is_written};
}
