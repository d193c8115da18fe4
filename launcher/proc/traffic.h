/* Network traffic, which /proc/PID/io misses when it goes through send() and recv(). */
#pragma once

#include "proc/process.h"

/* A number that changes whenever bytes move over a TCP connection of these processes. 0 if there is none, or
 * the kernel will not tell. */
uint64_t traffic_digest(const struct processes *job);
