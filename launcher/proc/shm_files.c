#include "proc/shm_files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "base/cleanup.h"
#include "base/file.h"

enum { DEEPEST = 6 };

struct shm_space shm_space(const struct shm_folder *folder)
{
    struct statfs status;
    if (fstatfs(folder->fd, &status) < 0)
        return (struct shm_space){0};
    const uint64_t block = (uint64_t)status.f_bsize;
    return (struct shm_space){status.f_blocks * block, (status.f_blocks - status.f_bfree) * block};
}

bool shm_file_is_new(const struct shm_folder *folder, const struct stat *status)
{
    const struct timespec changed = status->st_mtim, since = folder->since;
    const bool later =
        changed.tv_sec != since.tv_sec ? changed.tv_sec > since.tv_sec : changed.tv_nsec >= since.tv_nsec;
    return folder->is_private || (later && status->st_uid == folder->job_uid);
}

struct walk {
    const struct shm_folder *folder;
    size_t entries_left;
    shm_visit_fn *visit;
    void *context;
};

static void walk_folder(struct walk *walk, int parent, const char *name, const char *top, int depth)
{
    cleanup_dir DIR *dir = depth <= DEEPEST ? open_listing(parent, name) : NULL;
    for (const struct dirent *entry; dir && walk->entries_left > 0 && (entry = readdir(dir));) {
        struct shm_file file = {
            .parent = dirfd(dir), .name = entry->d_name, .top = top ? top : entry->d_name};
        walk->entries_left--;
        if (entry->d_type == DT_DIR && !equal(file.name, ".") && !equal(file.name, ".."))
            walk_folder(walk, file.parent, file.name, file.top, depth + 1);
        else if (entry->d_type == DT_REG &&
                 fstatat(file.parent, file.name, &file.status, AT_SYMLINK_NOFOLLOW) == 0 &&
                 shm_file_is_new(walk->folder, &file.status))
            walk->visit(&file, walk->context);
    }
}

void shm_visit_new_files(const struct shm_folder *folder, size_t most_entries, shm_visit_fn *visit,
                         void *context)
{
    walk_folder(&(struct walk){folder, most_entries, visit, context}, folder->fd, ".", NULL, 0);
}

enum { MOST_LEFTOVERS = 100000 };

/* The kernel grants a write lease only on a file that nobody else has open or mapped. If someone opens the
 * file while we hold the lease, we get a signal, so F_SETSIG makes that a harmless one. */
static bool is_in_use(const struct shm_file *file)
{
    cleanup_close int fd = openat(file->parent, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_SETSIG, SIGCHLD) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) < 0 &&
           errno == EAGAIN;
}

struct search {
    struct leftovers leftovers;
    uint64_t largest;
};

static void add_leftover(const struct shm_file *file, void *context)
{
    struct search *search = context;
    const uint64_t bytes = allocated_bytes(&file->status);
    if (bytes == 0 || is_in_use(file))
        return;
    search->leftovers.count++;
    search->leftovers.bytes += bytes;
    if (bytes > search->largest)
        snprintf(search->leftovers.largest, sizeof search->leftovers.largest, "%s", file->top);
    search->largest = MAX(search->largest, bytes);
}

struct leftovers leftovers_find(const struct shm_folder *folder, uint64_t used_at_start)
{
    struct search search = {0};
    if (!folder->is_private && shm_space(folder).used > used_at_start)
        shm_visit_new_files(folder, MOST_LEFTOVERS, add_leftover, &search);
    return search.leftovers;
}
