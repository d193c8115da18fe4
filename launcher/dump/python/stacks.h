/* The Python stack of each thread of another process, for CPython 3.9 to 3.14. The process is not stopped. */
#pragma once

#include "dump/python/layout.h"

#include <sys/types.h>

enum { PYTHON_READ_BUDGET = 32 << 20 };

struct python_frame {
    char *file, *function; /* chosen by the job: any bytes */
    uint32_t line;         /* 0 if it has none */
};

/* The innermost frame comes first. */
struct python_stack {
    struct python_frame *items;
    size_t count;
    bool cut_short; /* it was too deep, or changed while it was read */
    pid_t thread;   /* as the process itself numbers it; may be 0 or wrong */
};

struct python_stacks {
    struct python_stack *items;
    size_t count;
};

/* `memory` is the process's open /proc/PID/mem. This blocks while the process is wedged. */
enum python_match python_read_process(pid_t pid, int memory, struct python_stacks *stacks);

void python_read_stacks(struct memory *memory, const struct python_layout *layout,
                        struct python_stacks *stacks);
void python_stacks_free(struct python_stacks *stacks);
