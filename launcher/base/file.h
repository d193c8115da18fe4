/* Small files, folders and descriptors. Paths are relative to `dir`, which may be AT_FDCWD. On failure errno
 * says why. */
#pragma once

#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>

/* For a kernel file of known size: reads what fits into `buffer`, and ends it with a NUL. */
bool read_into(int dir, const char *path, char *buffer, size_t size);
/* Appends the file to `content`. More than `limit` bytes is EFBIG. */
bool read_file(int dir, const char *path, size_t limit, struct text *content);
bool read_all(int fd, size_t limit, struct text *content);
/* For a pipe or a socket. If its end has not come by `deadline`, that is ETIMEDOUT. */
bool read_all_by(int64_t deadline, int fd, size_t limit, struct text *content);
/* The same, but the deadline comes at once when the descriptor `cancel` is readable. */
bool read_all_unless(int cancel, int64_t deadline, int fd, size_t limit, struct text *content);
/* A file that holds one number. */
bool read_number(int dir, const char *path, uint64_t *value);
/* One write to an existing file, as the kernel's control files want it. */
bool write_control(int dir, const char *path, const char *value);
bool write_all(int fd, const void *bytes, size_t length);

/* opendir() that does not follow a symlink. */
DIR *open_listing(int dir, const char *path);
/* The next name in a folder, other than "." and "..". After NULL, errno is 0 unless the listing failed. */
const char *next_name(DIR *folder);

/* Closes every descriptor except those in `kept`, where -1 is ignored. For a child that never execs, in which
 * O_CLOEXEC has no effect. */
bool close_other_descriptors(const int *kept, size_t count);
/* Closes the descriptors above stderr that trainbox inherited. Call it once the job has its own copies, so
 * that a pipe's reader sees the end when the job closes it. Descriptors with O_CLOEXEC are ours, and stay. */
void close_callers_descriptors(void);

/* The number after `key` in lines such as "MemTotal:  123 kB" or "oom_kill 1". */
bool find_field(const char *lines, const char *key, uint64_t *value);
