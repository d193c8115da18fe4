/* The whole machine's memory. In a container too, /proc/meminfo shows the host's. */
#pragma once

#include <stdint.h>

/* All 0 if the file cannot be read. No working machine has a `total` or a `held` of 0, so that means unknown.
 */
struct meminfo {
    uint64_t total, available, swap, free_swap;
    uint64_t held;   /* what no reclaim can drop: heaps and shared memory, resident or swapped */
    uint64_t shared; /* the part of `held` that is resident shared memory */
    uint64_t huge_shared;
};

struct meminfo meminfo_read(void);

/* For the kernel's lines of the form "Key:  123 kB". 0 if there is none. */
uint64_t bytes_in_field(const char *lines, const char *key);
