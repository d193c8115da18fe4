/* The file systems that the job may write to. All of this blocks on a file server that does not answer.
 *
 * Only paths are kept. An open folder would keep the job, or an administrator, from unmounting it. */
#pragma once

#include "verdict/evidence.h"

enum { MOST_DISKS = 12 };

struct disk {
    dev_t device;
    char folder[512]; /* some folder on it, as the job sees it */
    struct disk_space first, now;
    struct trend used;
    bool is_written;        /* the job was seen to, and not only to name it */
    bool is_in_error;       /* the job's error names a path on it */
    struct shortage filled; /* when it was first seen full; not if it has been full all along */
};

/* The caller sets the first three fields, and leaves the rest 0. */
struct disks {
    pid_t viewer; /* a process of the job, through whose mounts paths are looked up while it lives */
    bool is_root; /* the job may use the blocks that are reserved for root */
    char working_folder[512];
    struct disk items[MOST_DISKS];
    size_t count;
    uint64_t written; /* by the job's processes, to anything */
};

/* Adds those of the working folder, of the temporary folder, and of the paths in a command. */
void disks_add_named(struct disks *disks, const struct strings *command);
/* Adds those that the job has files open on for writing, and reads how full each is. */
void disks_look(struct disks *disks, const struct processes *job, int64_t at_ms);
/* Once the job is gone, for an error which says that a disk is full: adds the one that its message names, or
 * else any that is full. */
void disks_add_suspects(struct disks *disks, const char *message);

/* The one that is full, or that has lost more room during the attempt than it has left. Else {0}. */
struct disk_evidence disks_tightest(const struct disks *disks);
