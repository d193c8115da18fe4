/* The mock driver that tests/rigs/with-gpus sets up. GPU N is the ordinary file /dev/nvidiaN, and an
 * allocation is a POSIX read lock on as many bytes of it. So the kernel frees it when its process ends, and
 * names its owner in the asker's PID namespace, as the real driver does. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define MOCK_TOTAL ((uint64_t)16 << 30)
/* Each process has one slot of the file, for its memory. Slot 0 is locked while a kernel runs. */
#define MOCK_SLOT ((off_t)1 << 36)
#define MOCK_SLOTS ((off_t)1 << 26)
#define MOCK_END (MOCK_SLOT * MOCK_SLOTS)

enum { MOCK_MOST_HOLDERS = 64 };

struct mock_holders {
    struct flock locks[MOCK_MOST_HOLDERS];
    unsigned count;
    uint64_t bytes;
};

static inline int mock_open(int gpu)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/nvidia%d", gpu);
    return open(path, O_RDONLY);
}

static inline int mock_count(void)
{
    int count = 0;
    for (int fd; (fd = mock_open(count)) >= 0; count++)
        close(fd);
    return count;
}

/* Adds other processes' locks from `start` up to `end`. */
static inline void mock_find(int fd, off_t start, off_t end, struct mock_holders *holders)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    if (start >= end || holders->count == MOCK_MOST_HOLDERS || fcntl(fd, F_GETLK, &lock) < 0 ||
        lock.l_type == F_UNLCK)
        return;
    holders->locks[holders->count++] = lock;
    holders->bytes += lock.l_len;
    mock_find(fd, start, lock.l_start, holders);
    mock_find(fd, lock.l_start + lock.l_len, end, holders);
}
