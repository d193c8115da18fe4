/* Reading processes from /proc. None of this takes the lock on a process's memory, so none of it blocks on
 * one that is wedged. */
#pragma once

#include "base/text.h"

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* What /proc/PID/stat says. */
struct process {
    pid_t pid, parent, group, session;
    char name[64]; /* chosen by the job: any bytes */
    char state; /* R, S, D, T, t or Z. Z with more than one thread is a live process whose first thread ended.
                 */
    uint32_t threads;
    uint64_t start_ticks; /* with the pid, identifies it for good */
    uint64_t cpu_ticks, reaped_cpu_ticks;
    uint64_t major_faults;
    uint64_t resident_pages;
    uint32_t last_cpu; /* of the main thread */
    bool forked_without_exec;
    int wait_status; /* of a zombie, as waitpid() would give it; 0 if it may not be read */
};

struct processes {
    struct process *items;
    size_t count;
};

/* Lets tests read a folder of fixtures in place of /proc. */
void proc_set_root(const char *path);

struct proc_path {
    char text[256];
};

/* "/proc/PID/FILE" */
struct proc_path proc_path(pid_t pid, const char *file);

/* Steps to the next numbered entry of /proc or /proc/PID/task. `folder` may be NULL. */
bool next_pid(DIR *folder, pid_t *pid);

bool process_parse(const char *stat, struct process *process);
bool process_read(pid_t pid, struct process *process);
/* The same figures for one thread. Unlike that of a whole process, their cost does not grow with its threads.
 */
bool process_read_thread(pid_t pid, pid_t thread, struct process *figures);
/* How many threads besides the main one are on a CPU, or queuing for one. */
uint64_t count_running_siblings(pid_t pid);
bool process_is_dead(const struct process *process);
/* Reads it again: whether this very process is still there, and is no zombie. */
bool process_is_alive(const struct process *process);
uint64_t process_resident_bytes(const struct process *process);
uint64_t ticks_to_ms(uint64_t ticks);

/* A process or thread as its own PID namespace knows it. */
struct inner_pid {
    pid_t pid;
    size_t depth; /* how many namespaces that lies below the one that /proc shows */
};

/* Appends /proc/PID/status. */
bool process_read_status(pid_t pid, struct text *status);
struct inner_pid parse_inner_pid(pid_t pid, const char *status);
/* If the process is gone, it fails and gives `pid` itself. */
bool process_inner_pid(pid_t pid, struct inner_pid *inner);

/* These append to `list`. A process comes before its descendants; `pid` itself is left out. */
void process_children(pid_t pid, struct processes *list);
void process_descendants(pid_t pid, struct processes *list);
/* Stops once `list` has `most`, for a caller that only wants examples. */
void process_first_descendants(pid_t pid, size_t most, struct processes *list);

bool processes_contain(const struct processes *list, const struct process *process);
/* Processes and threads, as the pids cgroup counts them. */
uint64_t count_tasks(const struct processes *list);
void processes_free(struct processes *list);

/* Signals this very process, and never one that has since been given its pid. */
bool process_signal(const struct process *process, int signal);

/* Sets of signals, as signal_bit() numbers them. */
struct signal_masks {
    uint64_t caught, blocked, ignored;
};

/* False, with empty sets, if the process is gone or the kernel does not tell. */
bool process_signal_masks(pid_t pid, struct signal_masks *masks);

/* What a process would do with a signal. */
enum disposition { TAKES_DEFAULT, IGNORES, HANDLES };

enum disposition process_disposition(const struct process *process, int signal);
