#include "proc/sockets.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

void sockets_add_held(pid_t pid, struct sockets *sockets)
{
    static const char prefix[] = "socket:[";
    cleanup_dir DIR *descriptors = opendir(proc_path(pid, "fd").text);
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        char target[32] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            starts_with(target, prefix))
            LIST_APPEND(sockets, (uint32_t)strtoul(target + strlen(prefix), NULL, 10));
    }
}

void sockets_free(struct sockets *sockets)
{
    free(sockets->items);
    *sockets = (struct sockets){0};
}
