#include "proc/descriptors.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

static struct descriptor_target read_target(int dir, const char *path)
{
    struct descriptor_target target;
    const ssize_t length = readlinkat(dir, path, target.text, sizeof target.text - 1);
    target.text[length > 0 ? length : 0] = '\0';
    return target;
}

struct descriptor_target descriptor_target(pid_t pid, int fd)
{
    char file[32];
    snprintf(file, sizeof file, "fd/%d", fd);
    return read_target(AT_FDCWD, proc_path(pid, file).text);
}

uint32_t target_inode(const struct descriptor_target *target, const char *kind)
{
    const char *rest = starts_with(target->text, kind) ? target->text + strlen(kind) : "";
    return starts_with(rest, ":[") ? (uint32_t)strtoul(rest + strlen(":["), NULL, 10) : 0;
}

struct descriptors descriptors_open(pid_t pid)
{
    return (struct descriptors){.folder = opendir(proc_path(pid, "fd").text)};
}

static bool advance(struct descriptors *walk)
{
    return walk->folder && (walk->name = next_name(walk->folder));
}

bool descriptors_next(struct descriptors *walk)
{
    if (!advance(walk))
        return false;
    walk->target = read_target(dirfd(walk->folder), walk->name);
    return true;
}

void descriptors_close(struct descriptors *walk)
{
    close_directory(&walk->folder);
}

/* Since Linux 6.2 the folder's size is the count. */
static uint64_t count_descriptors(pid_t pid)
{
    struct stat status;
    if (stat(proc_path(pid, "fd").text, &status) == 0 && status.st_size > 0)
        return (uint64_t)status.st_size;
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
    uint64_t count = 0;
    while (advance(&walk))
        count++;
    return count;
}

struct open_files open_files_read(const struct process *process)
{
    struct rlimit limit;
    if (prlimit(process->pid, RLIMIT_NOFILE, NULL, &limit) < 0)
        return (struct open_files){0};
    return (struct open_files){*process, count_descriptors(process->pid), limit.rlim_cur};
}

void sockets_add_held(pid_t pid, struct sockets *sockets)
{
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
    while (descriptors_next(&walk)) {
        const uint32_t inode = target_inode(&walk.target, "socket");
        if (inode)
            LIST_APPEND(sockets, inode);
    }
}

void sockets_free(struct sockets *sockets)
{
    free(sockets->items);
    *sockets = (struct sockets){0};
}
