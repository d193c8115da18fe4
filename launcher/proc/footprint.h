/* How much memory a tree of processes holds, where no cgroup counts it. Page cache is left out, and so is
 * anything that may not be the job's: it must never be killed for memory that is not its own. */
#pragma once

#include "proc/process.h"
#include "proc/shm_files.h"

struct footprint {
    uint64_t heap, shared, swap; /* each page once */
    uint64_t huge;               /* how much of that is in huge pages */
    uint64_t heap_apart;         /* what `heap` would be if forked processes shared no page */
    bool incomplete; /* some process's heap could not be read, so the job holds at least this much */
};

static inline uint64_t footprint_total(const struct footprint *footprint)
{
    return footprint->heap + footprint->shared + footprint->swap;
}

/* The state that one measurement leaves for the next. */
struct meter {
    struct shm_folder shm;
    uint64_t foreign_shm; /* what was in a shared /dev/shm before the job */
    uint64_t new_files;   /* the bytes in its files that are newer than the job */
    uint64_t own_files;   /* the part of those that counts as the job's */
    uint64_t written;     /* by the job, to anything but a disk */
    struct footprint measured;
    struct footprint guessed; /* what the cheap counters said at that time */
};

/* Before the job starts. */
struct meter meter_create(const struct shm_folder *shm);

/* Sets `measured`. `job` lists parents before their children, and `brokered` is what the broker holds by
 * name. This walks page tables: it takes about 10 ms for each GiB mapped, and blocks on a wedged process. */
void meter_measure(struct meter *meter, const struct processes *job, uint64_t brokered);

/* A shortcut that needs no walk of page tables: whether one process's heap plus the job's files in /dev/shm
 * already exceed `limit`. If so, that becomes the measurement. */
bool meter_plainly_exceeds(struct meter *meter, const struct processes *job, uint64_t brokered,
                           uint64_t limit);

/* The last measurement, moved by what the kernel's cheap counters have shown since. On Linux it never blocks.
 * It does not see forked processes unshare their pages. */
struct footprint meter_estimate(const struct meter *meter, const struct processes *job, uint64_t brokered);
