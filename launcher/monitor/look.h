/* One look at a job for signs of progress, as plain data. look.c fills it in, and progress.c judges it. */
#pragma once

#include "dump/dump.h"
#include "proc/traffic.h"

/* The main thread of a Python process. */
struct main_thread {
    bool is_read;
    uint64_t state; /* a digest of its stack and variables */
    enum awaited awaited;
    uint64_t switches; /* see `struct thread` */
    uint64_t written;  /* bytes, by this thread alone */
    bool was_running;  /* while it was read */
    bool on_socket;    /* or the host does not tell */
    bool is_repl;
    bool may_spin;                /* the process has loaded a library that spins while it waits */
    uint64_t instruction_address; /* where the interpreter notes how far the waiting frame has come */
};

struct observed {
    pid_t pid;
    uint64_t start_ticks;
    enum role role;
    bool starts_ranks;
    uint64_t cpu_ms, bytes; /* so far, with those of the children that it has collected */
    bool is_runnable;
    struct main_thread main;
};

/* The ranks of the same job that are in other boxes. */
struct peers {
    bool are_seen;                /* some are, and then the times are the shortest among them */
    int64_t unmoved_ms, stuck_ms; /* see `struct stillness` */
    bool are_missing;             /* some are on other nodes, or do not answer */
};

/* Starts as {0}. */
struct look {
    int64_t at_ms;  /* since the job started */
    int64_t cpu_us; /* what it cost to read the processes */
    struct {
        struct observed *items;
        size_t count;
    } processes;
    struct traffic traffic, own_traffic; /* the second is without that of torchrun and its like */
    bool is_suspended;
    struct positions positions;
    uint64_t group; /* see `struct member` */
    int32_t ranks;
    bool in_collective;

    /* Only a close look has these. */
    enum prompt prompt;
    struct peers peers;
    const char *doubt; /* why a stall would not be certain enough to end the job for; or NULL */
};

/* look.c. A close look costs more, and is for a job that seems not to move. If a process is wedged, the look
 * takes two seconds and has no stacks. It leaves `at_ms` and `peers` to the caller. */
void look_take(pid_t init, pid_t main, bool closely, struct look *look);
void look_free(struct look *look);
