/* The Python interpreter of a live process, opened for reading. */
#pragma once

#include "proc/python/objects.h"

/* It points into itself, so it must not be copied. */
struct interpreter {
    int fd;         /* of the process's memory, or -1 */
    bool is_denied; /* that may not be read */
    struct memory memory;
    struct images images;
    enum python_match match;
    struct python_layout layout; /* these two are valid for a KNOWN_PYTHON */
    struct python python;
};

/* Takes any process, Python or not. Once the main thread has ended, `pid` must be that of another thread. It
 * may block. */
void interpreter_open(pid_t pid, struct interpreter *interpreter);
void interpreter_close(struct interpreter *interpreter);
