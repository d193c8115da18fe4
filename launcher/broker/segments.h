/* The segments that have a name. The broker keeps a memfd for each, and an inotify watch on its link. The
 * watch is on the link's inode, so it ends with the last name however the link was renamed or linked
 * meanwhile. */
#pragma once

#include "broker/links.h"

#include <pthread.h>
#include <stdint.h>

struct segment {
    int memfd;
    int watch;
};

struct segments {
    int folder; /* /dev/shm */
    int events; /* inotify */
    struct link_owner owner;
    size_t most;
    /* Guards the list. It is also held from reading a link until its target is open. Otherwise the memfd
     * could be closed in between, and its number be reused for another segment. */
    pthread_mutex_t lock;
    struct segment *items;
    size_t count;
};

/* Also removes the links that dead brokers left. */
bool segments_open(struct segments *segments, size_t most, struct error *err);
/* Removes the links, and keeps the lock so that no more are made. */
void segments_close(struct segments *segments);

/* With the lock held: makes a segment and opens it. Returns -1 if the name is taken, or there is no room. */
int segments_create(struct segments *segments, const char *name, int flags, mode_t mode);

/* Closes the segments whose last name was removed. Call it when `events` is readable. */
void segments_collect(struct segments *segments);

struct segments_total {
    size_t count;
    uint64_t bytes;
};

struct segments_total segments_total(struct segments *segments);
