#include "broker/segments.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "broker/broker.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* How deep in /dev/shm the last sweep looks for links that the job moved into folders. */
enum { SWEEP_DEPTH = 8 };

bool segments_open(struct segments *segments, size_t most, struct error *err)
{
    *segments = (struct segments){.most = most, .lock = PTHREAD_MUTEX_INITIALIZER};
    segments->folder = open(SHM_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (segments->folder < 0 || access(SHM_FOLDER, W_OK) < 0)
        return fail_errno(err, "cannot write in " SHM_FOLDER);
    segments->events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (segments->events < 0)
        return fail_errno(err, "cannot get an inotify instance (see fs.inotify.max_user_instances)");
    if (!links_claim(segments->folder, &segments->owner, err))
        return false;
    links_sweep(segments->folder, 0);
    return true;
}

void segments_close(struct segments *segments)
{
    segments_collect(segments);
    pthread_mutex_lock(&segments->lock);
    if (segments->count > 0)
        links_sweep(segments->folder, SWEEP_DEPTH);
}

/* The link is made under a temporary name, watched, and then renamed, so that the job cannot move it before
 * the watch exists. Returns the inotify watch. */
static int publish(const struct segments *segments, const char *target, const char *name)
{
    char temporary[64];
    snprintf(temporary, sizeof temporary, SHM_FOLDER "/.trainbox-%d-%d", segments->owner.pid,
             segments->owner.dir_fd);
    if (symlink(target, temporary) < 0)
        return -1;
    const int watch = inotify_add_watch(segments->events, temporary, IN_DELETE_SELF | IN_DONT_FOLLOW);
    if (watch >= 0 && renameat2(AT_FDCWD, temporary, segments->folder, name, RENAME_NOREPLACE) == 0)
        return watch;
    unlink(temporary);
    return -1;
}

static int create_memfd(const char *name)
{
    /* A program that resolves the link with readlink() gets this label as a path. The slash in it makes
     * creating that path fail, which is better than silently writing to a new file. */
    char label[128];
    snprintf(label, sizeof label, "%s/%.100s", strchr(BROKER_MEMFD_PREFIX, ':') + 1, name);
    return memfd_create(label, MFD_CLOEXEC);
}

int segments_create(struct segments *segments, const char *name, int flags, mode_t mode)
{
    errno = EMFILE; /* if there is no room for another */
    cleanup_close int memfd = segments->count < segments->most ? create_memfd(name) : -1;
    if (memfd < 0)
        return -1;
    /* The memfd is opened again so that the job has its own access mode and file locks. This must come before
     * fchmod(), since the new mode may forbid it. */
    const struct link_target target = link_target(segments->owner, memfd);
    cleanup_close int opened =
        openat(segments->owner.dir_fd, strrchr(target.text, '/') + 1, flags | O_CLOEXEC);
    const int watch = opened < 0 || fchmod(memfd, mode) < 0 ? -1 : publish(segments, target.text, name);
    if (watch < 0)
        return -1;
    LIST_APPEND(segments, ((struct segment){.memfd = take_descriptor(&memfd), .watch = watch}));
    return take_descriptor(&opened);
}

/* With the lock held. Returns the segment's memfd. */
static int take_segment(struct segments *segments, size_t index)
{
    const int memfd = segments->items[index].memfd;
    segments->items[index] = segments->items[--segments->count];
    return memfd;
}

static void forget(struct segments *segments, int watch)
{
    int memfd = -1;
    pthread_mutex_lock(&segments->lock);
    for (size_t i = segments->count; memfd < 0 && i-- > 0;)
        if (segments->items[i].watch == watch)
            memfd = take_segment(segments, i);
    pthread_mutex_unlock(&segments->lock);
    close_descriptor(&memfd); /* not under the lock: freeing gigabytes takes a while */
}

static int compare_watches(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

struct watches {
    int *items;
    size_t count;
};

static bool read_live_watches(int events, struct watches *live)
{
    static const char KEY[] = "inotify wd:";
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", events);
    CLEANUP(text_free) struct text info = {0};
    if (!read_file(AT_FDCWD, path, SIZE_MAX - 1, &info))
        return false;
    LIST_APPEND(live, 0); /* no watch has this number; the list is then never NULL */
    for (char *next = info.data; (next = strstr(next, KEY));)
        LIST_APPEND(live, (int)strtol(next + strlen(KEY), &next, 16));
    qsort(live->items, live->count, sizeof(int), compare_watches);
    return true;
}

/* After events were lost, the kernel's own list says which watches have ended. */
static void forget_unwatched(struct segments *segments)
{
    struct watches live = {0};
    pthread_mutex_lock(&segments->lock);
    for (size_t i = read_live_watches(segments->events, &live) ? segments->count : 0; i-- > 0;)
        if (!bsearch(&segments->items[i].watch, live.items, live.count, sizeof(int), compare_watches))
            close(take_segment(segments, i));
    pthread_mutex_unlock(&segments->lock);
    free(live.items);
}

void segments_collect(struct segments *segments)
{
    /* A watch on a file gives events without a name, so all have the same size. */
    _Alignas(struct inotify_event) char buffer[256 * sizeof(struct inotify_event)];
    for (ssize_t length; (length = read(segments->events, buffer, sizeof buffer)) > 0;) {
        for (size_t at = 0; at < (size_t)length; at += sizeof(struct inotify_event)) {
            const struct inotify_event *event = (const void *)(buffer + at);
            if (event->mask & IN_Q_OVERFLOW)
                forget_unwatched(segments);
            else if (event->mask & IN_DELETE_SELF)
                forget(segments, event->wd);
        }
    }
}

struct segments_total segments_total(struct segments *segments)
{
    pthread_mutex_lock(&segments->lock);
    struct segments_total total = {.count = segments->count};
    struct stat status;
    for (size_t i = 0; i < segments->count; i++)
        if (fstat(segments->items[i].memfd, &status) == 0)
            total.bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
    pthread_mutex_unlock(&segments->lock);
    return total;
}
