#include "monitor/shm_tracker.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "proc/meminfo.h"
#include "proc/sparse.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>

enum {
    FASTEST_BYTES_PER_MS = 8 * MIB,
    SHORTEST_WAIT_MS = 2,
    LONGEST_WAIT_MS = 15000,
    WAIT_WITHOUT_EVENTS_MS = 50,
    SEARCH_INTERVAL_MS = 50,
    MOST_SEARCHED = 256,
};

/* With more free space than this, polling is enough. That saves one of the user's 128 inotify instances. */
#define PLENTY (2 * GIB)

struct shm_tracker shm_tracker_create(struct shm_folder folder, bool huge_pages)
{
    const uint64_t used = shm_space(&folder).used;
    return (struct shm_tracker){
        .folder = folder, .huge_pages = huge_pages, .events = -1, .used = used, .used_at_start = used};
}

void shm_tracker_free(struct shm_tracker *tracker)
{
    close_descriptor(&tracker->events);
    close_descriptor(&tracker->folder.fd);
}

/* Writing through a mapping causes no inotify event, but the ftruncate() that comes before it does. */
static int open_events(int folder)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
    cleanup_close int events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (events < 0 || inotify_add_watch(events, path, IN_MODIFY | IN_CLOSE_WRITE) < 0)
        return -1;
    return take_descriptor(&events);
}

static bool drain_events(int events)
{
    char ignored[16384];
    return events >= 0 && read(events, ignored, sizeof ignored) > 0;
}

static bool folder_has_changed(struct shm_tracker *tracker)
{
    struct stat status;
    if (fstat(tracker->folder.fd, &status) < 0)
        return false;
    const bool changed = memcmp(&status.st_mtim, &tracker->folder_changed, sizeof status.st_mtim) != 0;
    tracker->folder_changed = status.st_mtim;
    return changed;
}

static void keep_largest_empty(const struct shm_file *file, void *largest)
{
    if (file->status.st_blocks == 0)
        *(uint64_t *)largest = MAX(*(uint64_t *)largest, (uint64_t)file->status.st_size);
}

/* When fallocate() fails, PyTorch leaves the segment behind: named, at its full size, and without a page. */
static uint64_t find_refused_segment(struct shm_tracker *tracker, int64_t at_ms, uint64_t room)
{
    uint64_t largest = 0;
    if (at_ms < tracker->search_ms || !(folder_has_changed(tracker) || at_ms < tracker->busy_until_ms))
        return 0;
    tracker->search_ms = at_ms + SEARCH_INTERVAL_MS;
    shm_visit_new_files(&tracker->folder, MOST_SEARCHED, keep_largest_empty, &largest);
    return largest > room ? largest : 0;
}

struct poll_of_pages {
    int votes, probes_left;
};

static void probe_file(const struct shm_file *file, void *context)
{
    struct poll_of_pages *poll = context;
    if (poll->probes_left == 0 || allocated_bytes(&file->status) < 2UL * HUGE_PAGE_BYTES)
        return;
    cleanup_close int fd = openat(file->parent, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const off_t data = lseek(fd, 0, SEEK_DATA);
    poll->votes += data >= 0 ? huge_page_sparseness(fd, (uint64_t)data) : 0;
    poll->probes_left--;
}

/* Segments that have no name cannot be probed. PyTorch's are such, and it fills them whole. */
static uint64_t wasted_huge_pages(const struct shm_tracker *tracker)
{
    struct poll_of_pages poll = {.probes_left = HUGE_PAGES_PROBED};
    if (tracker->huge_pages)
        shm_visit_new_files(&tracker->folder, MOST_SEARCHED, probe_file, &poll);
    return poll.votes > 0 ? MIN(meminfo_read().huge_shared, tracker->used) : 0;
}

/* Records a shortage if /dev/shm is nearly full and being written. One that is full but idle, as with staged
 * data, is no shortage. Returns the free space. */
static uint64_t inspect(struct shm_tracker *tracker, int64_t at_ms, struct shm_evidence *evidence)
{
    const bool written = drain_events(tracker->events);
    const struct shm_space space = shm_space(&tracker->folder);
    if (space.size == 0)
        return UINT64_MAX;
    const uint64_t room = space.size - space.used;
    const bool active = written || space.used > tracker->used;
    tracker->used = space.used;
    if (active)
        tracker->busy_until_ms = at_ms + SECOND_MS;
    const uint64_t refused = find_refused_segment(tracker, at_ms, room);
    if (refused > 0 || (active && room <= MIN(space.size / 32, 32 * MIB))) {
        /* A segment that is too large is a shortage before it has any pages to probe. */
        if (!evidence->shortage.seen || at_ms - evidence->shortage.at_ms > LONGEST_WAIT_MS ||
            space.used > tracker->used_when_probed + space.size / 8) {
            evidence->huge = wasted_huge_pages(tracker);
            tracker->used_when_probed = space.used;
        }
        evidence->shortage = (struct shortage){true, at_ms};
        evidence->size = space.size;
        evidence->used = space.used;
        evidence->refused = refused;
    }
    return room;
}

void shm_tracker_look(struct shm_tracker *tracker, int64_t at_ms, struct shm_evidence *evidence)
{
    const uint64_t room = inspect(tracker, at_ms, evidence);
    if (tracker->events < 0 && room < PLENTY)
        tracker->events = open_events(tracker->folder.fd);
    const int64_t shortest_ms = at_ms < tracker->busy_until_ms ? SHORTEST_WAIT_MS
                                : tracker->events < 0          ? WAIT_WITHOUT_EVENTS_MS
                                                               : LONGEST_WAIT_MS;
    tracker->look_ms = at_ms + pace_ms(room, FASTEST_BYTES_PER_MS, shortest_ms, LONGEST_WAIT_MS);
}

void shm_tracker_last_look(struct shm_tracker *tracker, int64_t at_ms, struct shm_evidence *evidence)
{
    tracker->search_ms = 0;
    inspect(tracker, at_ms, evidence);
}

/* A busy job would cause a flood of events, so it is polled on a timer instead. */
int shm_tracker_fd(const struct shm_tracker *tracker)
{
    return tracker->look_ms < tracker->busy_until_ms ? -1 : tracker->events;
}
