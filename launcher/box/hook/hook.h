/* --python-hook: a folder for PYTHONPATH that holds the Python files next to this one, and a named pipe
 * through which they report errors. A named pipe can be written even where --read-only shows it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Starts as {0}, which stands for no hook. */
struct python_hook {
    char *folder;
    /* These are valid only with a folder. */
    int pipe; /* open without blocking */
    int lock; /* on the folder around it, to show that the run is alive */
};

/* On failure errno says why. */
bool python_hook_create(uid_t job_uid, struct python_hook *hook);
void python_hook_remove(struct python_hook *hook);

/* In the job: puts the folder first on PYTHONPATH. */
bool python_hook_enter(const struct python_hook *hook);
