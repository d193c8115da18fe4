#include "broker/links.h"

#include "base/cleanup.h"
#include "base/file.h"

#include <stdio.h>

enum { MOST_DIR_FDS = 1024 };

struct link_target link_target(struct link_owner owner, int fd)
{
    struct link_target target;
    snprintf(target.text, sizeof target.text, "/proc/%d/fd/%d/%d", owner.pid, owner.dir_fd, fd);
    return target;
}

/* Steps over `prefix` and the number that follows it. */
static bool take_number(const char **text, const char *prefix, int *number)
{
    if (!starts_with(*text, prefix))
        return false;
    const char *digits = *text + strlen(prefix);
    const size_t length = strspn(digits, "0123456789");
    *number = (int)strtol(digits, NULL, 10);
    *text = digits + length;
    return length >= 1 && length <= 9;
}

bool link_parse(const char *target, struct link_owner *owner)
{
    int fd = -1;
    return take_number(&target, "/proc/", &owner->pid) && take_number(&target, "/fd/", &owner->dir_fd) &&
           take_number(&target, "/", &fd) && *target == '\0' && owner->dir_fd < MOST_DIR_FDS;
}

static struct flock lock_of(struct link_owner owner, short type)
{
    return (struct flock){
        .l_type = type, .l_start = (off_t)owner.pid * MOST_DIR_FDS + owner.dir_fd, .l_len = 1};
}

static bool set_lock(int folder, struct link_owner owner, short type)
{
    struct flock lock = lock_of(owner, type);
    return fcntl(folder, F_OFD_SETLK, &lock) == 0;
}

bool link_owner_is_alive(int folder, struct link_owner owner)
{
    struct flock lock = lock_of(owner, F_WRLCK);
    return fcntl(folder, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

bool links_claim(int folder, struct link_owner *owner, struct error *err)
{
    cleanup_close int descriptors = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (descriptors < 0)
        return fail_errno(err, "cannot open /proc/self/fd");
    for (*owner = (struct link_owner){.pid = getpid()}; owner->dir_fd < MOST_DIR_FDS; owner->dir_fd++) {
        /* A folder cannot be opened for writing, so it takes only shared locks. We therefore lock first, and
         * then check whether another broker holds the same byte. */
        owner->dir_fd = fcntl(descriptors, F_DUPFD_CLOEXEC, owner->dir_fd);
        if (owner->dir_fd < 0 || !set_lock(folder, *owner, F_RDLCK))
            return fail_errno(err, "cannot lock " SHM_FOLDER);
        if (!link_owner_is_alive(folder, *owner))
            return true;
        set_lock(folder, *owner, F_UNLCK);
        close(owner->dir_fd);
    }
    return fail(err, "another program holds a lock on all of " SHM_FOLDER);
}

static bool is_stale(int folder, int parent, const char *name)
{
    struct link_target target = {{0}};
    struct link_owner owner;
    return readlinkat(parent, name, target.text, sizeof target.text - 1) > 0 &&
           link_parse(target.text, &owner) && !link_owner_is_alive(folder, owner);
}

static void sweep(int folder, int parent, const char *name, int depth)
{
    cleanup_dir DIR *entries = open_listing(parent, name);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const int here = dirfd(entries);
        if (entry->d_type == DT_LNK && is_stale(folder, here, entry->d_name))
            unlinkat(here, entry->d_name, 0);
        else if (entry->d_type == DT_DIR && depth > 0 && !equal(entry->d_name, ".") &&
                 !equal(entry->d_name, ".."))
            sweep(folder, here, entry->d_name, depth - 1);
    }
}

void links_sweep(int folder, int depth)
{
    sweep(folder, folder, ".", depth);
}
