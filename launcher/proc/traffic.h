/* Whether a job moves data. A digest is a number that changes whenever bytes move. These return false if the
 * host will not tell. */
#pragma once

#include "proc/process.h"

/* Adds to `digest` what the process has moved through read() and write(), or taken from a disk. */
bool io_add_digest(pid_t pid, uint64_t *digest);

/* For the TCP connections of these processes, which that misses when they use send() and recv(). Where the
 * kernel does not count bytes for each connection, this covers all the traffic of the job's network. */
bool traffic_digest(const struct processes *job, uint64_t *digest);
