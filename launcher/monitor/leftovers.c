#include "monitor/leftovers.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

enum { MOST_LEFTOVERS = 100000 };

/* The kernel grants a write lease only on a file that nobody else has open or mapped. Should somebody open it
 * in this instant, the signal that says so must be a harmless one. */
static bool is_in_use(const struct shm_file *file)
{
    cleanup_close int fd = openat(file->parent, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_SETSIG, SIGCHLD) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) < 0 &&
           errno == EAGAIN;
}

struct tally {
    struct leftovers leftovers;
    uint64_t largest;
};

static void add_leftover(const struct shm_file *file, void *context)
{
    struct tally *tally = context;
    const uint64_t bytes = allocated_bytes(&file->status);
    if (bytes == 0 || is_in_use(file))
        return;
    tally->leftovers.count++;
    tally->leftovers.bytes += bytes;
    if (bytes > tally->largest)
        snprintf(tally->leftovers.largest, sizeof tally->leftovers.largest, "%s", file->top);
    tally->largest = MAX(tally->largest, bytes);
}

struct leftovers leftovers_find(const struct shm_folder *folder, uint64_t used_at_start)
{
    struct tally tally = {0};
    if (!folder->is_private && shm_space(folder).used > used_at_start)
        shm_visit_new_files(folder, MOST_LEFTOVERS, add_leftover, &tally);
    return tally.leftovers;
}
