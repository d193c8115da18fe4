/* What is in the job's /dev/shm. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct shm_folder {
    int fd;          /* -1 if there is none */
    bool is_private; /* everything in it is the job's */
    uid_t job_uid;
    struct timespec since; /* when the job started, by the clock that stamps files */
};

struct shm_space {
    uint64_t size, used;
};

struct shm_space shm_space(const struct shm_folder *folder);

/* Whether the job may have made or written it. */
bool shm_file_is_new(const struct shm_folder *folder, const struct stat *status);

struct shm_file {
    int parent;
    const char *name;
    const char *top; /* its own name, or that of the folder in /dev/shm that it is under */
    struct stat status;
};

typedef void shm_visit_fn(const struct shm_file *file, void *context);

/* Visits the new regular files among the first `most_entries`, at any depth up to a few folders. */
void shm_visit_new_files(const struct shm_folder *folder, size_t most_entries, shm_visit_fn *visit,
                         void *context);

static inline uint64_t allocated_bytes(const struct stat *status)
{
    return (uint64_t)status->st_blocks * S_BLKSIZE;
}

/* Files that the job probably left in a /dev/shm that outlives it. */
struct leftovers {
    uint64_t count, bytes;
    char largest[256]; /* its name in /dev/shm, or that of the folder that it is under */
};

struct leftovers leftovers_find(const struct shm_folder *folder, uint64_t used_at_start);
