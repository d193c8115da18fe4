/* What a process has open, from the links in /proc/PID/fd. Only the links are read: a stat() of the file
 * behind one could hang on its file system. */
#pragma once

#include "proc/process.h"

#include <dirent.h>

/* As the link reads: "/data/a.h5", "pipe:[123]" or "socket:[456]". It is cut if long, and "" if unreadable.
 */
struct descriptor_target {
    char text[256];
};

struct descriptor_target descriptor_target(pid_t pid, int fd);
/* The inode of a "pipe" or a "socket", whichever `kind` says; 0 if it is something else. */
uint32_t target_inode(const struct descriptor_target *target, const char *kind);

/* A walk over a process's descriptors:
 *
 *     CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
 *     while (descriptors_next(&walk))
 *         use(walk.target.text); */
struct descriptors {
    DIR *folder;
    const char *name; /* of the current link in `folder` */
    struct descriptor_target target;
};

struct descriptors descriptors_open(pid_t pid);
bool descriptors_next(struct descriptors *walk);
void descriptors_close(struct descriptors *walk);

struct open_files {
    struct process process;
    uint64_t count, limit;
};

/* `limit` is 0 if the process is gone or may not be asked. */
struct open_files open_files_read(const struct process *process);

/* Sockets, by inode number. */
struct sockets {
    uint32_t *items;
    size_t count;
};

void sockets_add_held(pid_t pid, struct sockets *sockets);
void sockets_free(struct sockets *sockets);
