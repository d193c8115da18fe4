/* Noticing that /dev/shm is full. That may last only milliseconds, because a worker that dies of it, or a
 * fallocate() that fails, frees the space at once. Times are since the job started. */
#pragma once

#include "verdict/evidence.h"

struct shm_tracker {
    struct shm_folder folder;
    bool huge_pages;
    uint64_t used_when_probed; /* for huge pages that are mostly empty */
    int events;                /* inotify; -1 while there is plenty of room */
    uint64_t used, used_at_start;
    struct timespec folder_changed;
    int64_t look_ms, busy_until_ms, search_ms;
};

/* Before the job starts. It takes over the folder's descriptor. */
struct shm_tracker shm_tracker_create(struct shm_folder folder, bool huge_pages);
void shm_tracker_free(struct shm_tracker *tracker);

/* Checks the free space, and sets `look_ms` to the time of the next check. */
void shm_tracker_look(struct shm_tracker *tracker, int64_t at_ms, struct shm_evidence *evidence);
/* Once the job is gone. */
void shm_tracker_last_look(struct shm_tracker *tracker, int64_t at_ms, struct shm_evidence *evidence);

/* Readable when it is worth looking before `look_ms`; or -1. */
int shm_tracker_fd(const struct shm_tracker *tracker);
