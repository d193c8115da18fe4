/* Who is who in a job. members_read() observes each process, and roles_assign(), which is pure, decides. */
#pragma once

#include "proc/process.h"

enum role {
    ROLE_LAUNCHER, /* starts trainers and waits for them: a shell, torchrun, mpirun, `uv run` */
    ROLE_TRAINER,  /* does the work */
    ROLE_WORKER,   /* serves a trainer: a DataLoader's or a Pool's */
    ROLE_HELPER,   /* the rest: `tee`, a logger's service, a resource tracker */
};

enum program {
    PROGRAM_OTHER,
    PROGRAM_SHELL,
    PROGRAM_PYTHON,
    /* These three are Pythons that the multiprocessing module starts. */
    PROGRAM_SPAWNED,
    PROGRAM_FORK_SERVER,
    PROGRAM_RESOURCE_TRACKER,
};

/* Whether a process would survive a signal by running a handler. gVisor does not tell. */
enum handler { HANDLER_NONE, HANDLER_PRESENT, HANDLER_UNKNOWN };

enum { NO_RANK = -1 };

/* One process of the job. */
struct member {
    struct process process;
    enum program program;
    enum handler handler; /* for the `signal` of `struct members` */
    /* Pipes, by inode; 0 for anything else. `input` is 0 for trainbox's own stdin too. */
    uint64_t input, output, errors;

    /* Only READ_ALL fills these in. */
    bool is_fork;          /* it runs the same program as its parent, without an exec */
    bool in_collective;    /* it has the threads of a PyTorch process group */
    bool spawns_ranks;     /* it waits in torch.multiprocessing.spawn() */
    bool has_remote_ranks; /* it is a rank of an MPI job that spans other nodes too */
    int32_t rank;          /* from its environment, or NO_RANK */
    int32_t ranks;         /* how many the whole job has, on all nodes; 0 or less if that is unknown */
    uint64_t group;        /* a digest of the variables that the ranks of one job share */
    char script[64];       /* the file name in the first argument that is not a flag */

    /* Set by roles_assign(), which also gives a worker its trainer's rank. */
    enum role role;
    struct member *parent; /* NULL if that is not in the job */
};

/* A process comes after its parent. */
struct members {
    struct member *items;
    size_t count;
    int signal; /* the one that the caller means to send, or 0: who handles it helps to tell the roles apart
                 */
};

enum read_depth {
    READ_WITHOUT_BLOCKING, /* enough to tell `tee` from a trainer that reads a pipe */
    READ_ALL,              /* also command lines and environments, which blocks on a wedged process */
};

/* members.c: appends the live processes of the job, and assigns their roles. */
void members_read(pid_t init, enum read_depth depth, struct members *job);
/* READ_ALL, unless that takes over two seconds. Then it gives the rest. */
void members_read_in_time(pid_t init, struct members *job);
/* NULL if it is not among them. */
const struct member *member_with_pid(const struct members *job, pid_t pid);
void members_free(struct members *job);
bool process_is_shell(const struct process *process);

void roles_assign(struct members *job);
/* Whether it is a launcher such as torchrun, whose own children are ranks. */
bool member_starts_ranks(const struct members *job, const struct member *member);
/* Scripts read these words, in JSON. */
const char *role_name(enum role role);
