/* The file or folder of --heartbeat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Starts as {0}. */
struct heartbeat {
    uint64_t digest;
    bool has_existed;
    const char *doubt; /* why a beat may have been missed; or NULL */
};

/* Whether anything at `path` has changed since the last call. It blocks for as long as the file system does.
 */
bool heartbeat_has_beaten(struct heartbeat *heartbeat, const char *path, pid_t main);
