/* The errors that NVIDIA's driver writes to the kernel's log. Each has a number, its Xid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct xid {
    uint32_t number;
    uint64_t address; /* of the GPU: see pci_address_find() */
    pid_t pid;        /* on the host, or 0 */
    bool is_hardware; /* otherwise a program's own bad access probably caused it */
    const char *meaning;
};

struct xids {
    struct xid *items;
    size_t count;
};

/* Opens the log at its end. That mostly takes privilege; without it the result is -1. */
int xid_log_open(void);
/* Appends the errors that were logged since the last call. It never blocks, and takes -1 too. */
void xid_log_read(int log, struct xids *xids);
/* Reads one line of /dev/kmsg. False unless it is an error that is known to matter. */
bool xid_parse(const char *line, struct xid *xid);
