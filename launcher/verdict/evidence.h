/* What was seen of one attempt, as plain data. Times are in milliseconds since its job started. */
#pragma once

#include "base/error.h"
#include "dump/dump.h"
#include "plan/host.h"
#include "proc/descriptors.h"
#include "proc/footprint.h"
#include "proc/process.h"
#include "proc/python/stacks.h"
#include "verdict/errors/job_error.h"
#include "verdict/gpu_evidence.h"
#include "verdict/trend.h"

/* How an attempt ended, as the supervisor saw it. */

/* Why trainbox ended the job. Only the first reason counts. */
enum end_reason {
    END_NOT_BY_TRAINBOX,
    END_STOP_COMMAND,
    END_TIMEOUT,
    END_STALL,
    END_OOM_KILL, /* --on-oom stop */
    END_MEMORY,   /* by the watchdog */
    END_PIDS,     /* by the watchdog */
    END_INIT_LOST,
    END_BROKER_LOST,
};

struct ending {
    enum end_reason reason;
    int wait_status;     /* of the main process; SIGKILL if it was never seen to exit */
    int64_t duration_ms; /* until the main process exited */
    int64_t all_gone_ms;
    int64_t stop_ms;          /* when the job was last asked to stop, from outside or by trainbox */
    int outside_stop;         /* the last signal that asked for a stop, Ctrl-C included; or 0 */
    uint64_t forwarded;       /* bit N-1 for each signal N that came from outside */
    bool stop_requested;      /* by `trainbox stop`, even if the job was ending anyway */
    uint64_t largest_process; /* the highest resident size that any process reached, where it is known */
    int broker_errnum;        /* see broker_failure() */
    bool exec_failed;
    struct error exec_error;
    struct processes unkillable;
};

enum limit_owner {
    OWN_LIMIT,
    ENCLOSING_LIMIT,
    HIDDEN_LIMIT, /* an enclosing one that cannot be read, and is only inferred */
    HOST_LIMIT,
};

/* The limit that the job's memory would reach first. */
struct ceiling {
    enum limit_owner owner;
    uint64_t size;
    uint64_t room; /* what is left under it, which neighbours use up too */
};

/* What a Python stack shows the job to be doing. Where it shows two things, the later one here counts. */
enum phase { PHASE_UNSEEN, PHASE_UNCLEAR, PHASE_LOADING, PHASE_TRAINING };

/* Where the process that grew the most was, at a moment when the job's memory had grown. */
struct growth_mark {
    int64_t at_ms;
    uint64_t used; /* by the whole job */
    pid_t pid, inner_pid;
    int32_t rank;
    bool in_worker;
    struct source_line where;
    enum phase phase;
    struct python_loop loop;
    bool is_sparse; /* its huge pages are mostly empty */
};

enum { MARKS_KEPT = 8 };

struct memory_history {
    struct trend trend;
    struct footprint latest;
    struct footprint most_shared; /* from when forked processes shared the most */
    struct ceiling ceiling;
    uint64_t neighbours; /* what other processes are known to hold under an enclosing limit */
    struct growth_mark marks[MARKS_KEPT]; /* the latest comes last */
    size_t mark_count;
    bool has_trained; /* some mark, kept or not, was in a training step */
};

/* The last time that something ran out. */
struct shortage {
    bool seen;
    int64_t at_ms;
};

struct oom_evidence {
    struct shortage shortage;
    uint64_t kills;        /* by the kernel */
    bool inferred;         /* the kernel counted the kill in a group that the job shares with others */
    bool took_main;        /* the main process was the victim; it may take many seconds to exit */
    struct process victim; /* its pid is 0 if it is not known */
    struct memory_history before;
};

struct shm_evidence {
    struct shortage shortage;
    uint64_t size, used;
    uint64_t refused; /* the size of an empty segment that did not fit, or 0 */
    uint64_t huge;    /* in huge pages, if those were seen to be mostly empty */
    bool is_private, brokered;
};

struct pids_evidence {
    struct shortage shortage;
    enum limit_owner owner;
    uint64_t limit;
};

struct files_evidence {
    struct shortage shortage;
    struct open_files fullest;
};

struct mappings {
    struct process process;
    uint64_t count, limit;
};

struct maps_evidence {
    struct shortage shortage;
    struct mappings most;
};

struct disk_space {
    char name[256]; /* where it is mounted: any bytes */
    uint64_t size, room;
    bool lacks_inodes;
};

/* The disk that is the most likely to have run out; `space.size` is 0 if there is none. */
struct disk_evidence {
    struct shortage shortage; /* when it became full */
    struct disk_space space;
    bool is_full, is_written;
};

enum framework { FRAMEWORK_PYTORCH = 1, FRAMEWORK_JAX = 2, FRAMEWORK_TENSORFLOW = 4 };

/* What the advice for a failed job depends on. */
struct error_context {
    enum privilege privilege;
    rlim_t memlock, user_tasks;   /* `ulimit -Hl` in bytes, and `ulimit -u` */
    bool has_variable;            /* the job has the one that its known error suggests */
    bool has_expandable_segments; /* in the settings of PyTorch's GPU allocator */
};

/* The last time that the job's stacks were taken: because it had stopped moving, or just before --timeout. */
struct stall_evidence {
    bool stalled;                 /* and no progress since */
    int64_t since_ms, noticed_ms; /* when progress was last seen, and when it was last looked for */
    struct dump dump;
    size_t own_positions; /* the dump's others are those of ranks in other boxes */
    int64_t slack_ms;     /* progress may have ended this much before `since_ms` */
    int64_t moved_on_ms;  /* 0 unless the job moved again */
    bool is_still;        /* it had not moved for half of --stall or more */
    bool was_shown;       /* a warning has printed these stacks */
    bool lacks_heartbeat; /* its path has never existed */
    bool lacks_peers;     /* some ranks could not be seen */
};

struct throttling {
    double quota; /* in CPUs */
    uint64_t periods, throttled_periods;
    uint32_t most_threads; /* in one process */
};

/* Starts as {0}, and stays so for a job that ends before its first sample. */
struct evidence {
    struct job_error error; /* these two only for a job that failed or stalled, once it is gone */
    struct error_context context;
    unsigned frameworks; /* that some process had loaded */
    struct oom_evidence oom;
    uint64_t kills_printed; /* while the job ran */
    struct shm_evidence shm;
    struct pids_evidence pids;
    struct files_evidence files;
    struct maps_evidence maps;
    struct disk_evidence disk;
    struct stall_evidence stall;
    struct gpu_evidence gpus;
    struct trend most_processes; /* a point for each new high */
    struct throttling throttling;
    struct leftovers leftovers;
    uint64_t cpu_ms;
    bool checkpoint_sent; /* some process got --checkpoint-signal from trainbox */
    bool has_torchrun;
};
