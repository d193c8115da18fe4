/* The sockets that processes have open, by inode. */
#pragma once

#include "proc/process.h"

struct sockets {
    uint32_t *items;
    size_t count;
};

void sockets_add_held(pid_t pid, struct sockets *sockets);
void sockets_free(struct sockets *sockets);
