/* The native stacks of another process's threads: the calls in C and C++ below the Python frames. */
#pragma once

#include "proc/thread_state.h"

enum { NATIVE_MOST_THREADS = 64 };

struct native_frame {
    char library[64];   /* the file's name; chosen by the job, so any bytes */
    char function[128]; /* likewise; "" unless the library exports it */
    uint64_t offset;    /* in the library */
    uint64_t state;     /* a digest of the frame's variables, on the stack and in registers */
    bool is_plumbing;   /* the C library, the interpreter and the like, which say nothing of the job */
};

/* The innermost frame comes first. In a Python thread the last one is the interpreter's. */
struct native_stack {
    struct native_frame *items;
    size_t count;
    pid_t thread;
};

struct native_stacks {
    struct native_stack *items;
    size_t count;
};

/* Gives a stack, which may be empty, for each of the first NATIVE_MOST_THREADS threads; or none at all. They
 * belong to one process. A thread that runs is stopped while its stack is copied, and one that sleeps is not
 * touched. It waits two seconds at most. */
void native_stacks_read(const struct threads *threads, struct native_stacks *stacks);
void native_stacks_free(struct native_stacks *stacks);
