/* Running something that can hang or crash in a child process, with a deadline. */
#pragma once

#include "base/text.h"

enum child_result {
    CHILD_ENDED,
    CHILD_NOT_STARTED, /* errno says why */
    CHILD_KILLED,      /* it took too long, or its output could not be read */
};

/* Forks, calls `run` in the child, and appends what it writes to the descriptor `output` to `text`. `run` may
 * exec. The exit status is not reported, because it is lost where trainbox's caller left SIGCHLD ignored. */
enum child_result child_run(void (*run)(const void *context, int output), const void *context,
                            int64_t timeout_ms, struct text *text);
/* The same, but the child is killed as soon as the descriptor `cancel` is readable. */
enum child_result child_run_unless(int cancel, void (*run)(const void *context, int output),
                                   const void *context, int64_t timeout_ms, struct text *text);

/* For a `run` that starts another program: makes `output` its stdout and stderr and /dev/null its stdin,
 * closes all else, and enters "/". If it gets stuck, it then holds none of the job's pipes, sockets or
 * folders. */
bool child_redirect(int output);
