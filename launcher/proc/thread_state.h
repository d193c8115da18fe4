/* The threads of a process, and what each one waits for. */
#pragma once

#include "proc/process.h"

enum wait_kind {
    WAIT_UNKNOWN,
    WAIT_LOCK,
    WAIT_FILE_LOCK,
    WAIT_CHILD,
    WAIT_TIMER,
    WAIT_SIGNAL,
    WAIT_READ,
    WAIT_WRITE,
    WAIT_POLL,
};

/* What is behind the descriptors that a thread waits on. */
enum { ON_PIPE = 1, ON_SOCKET = 2, ON_TERMINAL = 4, ON_STDIN = 8 };

struct thread {
    pid_t id;
    pid_t own_id; /* in the process's PID namespace */
    char state;
    char kernel_function[64]; /* "" if the kernel does not say */
    enum wait_kind wait;
    unsigned waits_on;
    bool call_hidden;   /* the host does not show which call it sleeps in */
    bool needs_sibling; /* it waits on a lock that only another thread of this process can release */
    bool has_timeout;   /* on that lock */
    int descriptor;     /* the only one that it waits on, or -1 */
    pid_t child;        /* the only one that it waits for, in its own PID namespace; or 0 */
    uint64_t stack_pointer, program_counter; /* of a thread that sleeps in a system call; or 0 */
    uint64_t switches;                       /* how often it has left the CPU; 0 if the kernel does not say */
};

enum { MOST_THREADS = 16384 };

struct threads {
    struct thread *items;
    size_t count;
};

/* Reads one live thread, as threads_read() does. */
bool thread_read(pid_t id, struct thread *thread);
/* Appends up to MOST_THREADS live threads, with their states and kernel functions alone. It never blocks. */
void threads_read(pid_t pid, struct threads *threads);
/* Fills in what a sleeping thread waits for. `memory` is its open /proc/PID/mem, or -1. It may block. */
void thread_read_wait(struct thread *thread, int memory);
bool thread_is_at_prompt(const struct thread *thread);
