/* Whether a job moves data, and to whom. A result of false means that the host will not tell. */
#pragma once

#include "proc/process.h"

/* Adds to `bytes` what the process has moved through read() and write(), or taken from a disk. */
bool io_add_bytes(pid_t pid, uint64_t *bytes);

/* In bytes; 0 if the host does not tell. */
struct writes {
    uint64_t all, to_disk;
};

struct writes process_writes(pid_t pid);
/* What one thread has passed to write(); 0 if the host does not tell. */
uint64_t thread_written_bytes(pid_t id);

/* TCP traffic, which io_add_bytes() misses where it goes through send() and recv(). */
struct traffic {
    uint64_t bytes;       /* on the connections that are open now */
    uint64_t connections; /* a digest of which those are */
    bool has_remote_peer; /* one of them leads to another host */
};

/* Where the kernel does not count bytes for each connection, this covers all of the job's network. */
bool traffic_read(const struct processes *job, struct traffic *traffic);

/* Appends "10.0.0.7:29500" for the other end of a TCP socket. */
bool append_peer_address(uint32_t socket_inode, struct text *out);
