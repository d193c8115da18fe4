/* What was seen of one attempt, as plain data. Times are in milliseconds since its job started. */
#pragma once

#include "dump/dump.h"
#include "proc/footprint.h"
#include "verdict/trend.h"

enum limit_owner {
    OWN_LIMIT,
    ENCLOSING_LIMIT,
    HIDDEN_LIMIT, /* an enclosing one that cannot be read, and is only inferred */
    HOST_LIMIT,
};

/* The limit that memory would reach first. */
struct ceiling {
    enum limit_owner owner;
    uint64_t size;
    uint64_t room; /* what is left under it, which neighbours use up too */
};

struct memory_history {
    struct trend trend;
    struct footprint latest;
    struct footprint most_shared; /* from when forked processes shared the most */
    struct ceiling ceiling;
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
    bool took_main;        /* which may then take many seconds to give back its memory */
    struct process victim; /* its pid is 0 if it is not known */
    struct memory_history before;
};

struct shm_evidence {
    struct shortage shortage;
    uint64_t size, used;
    uint64_t refused; /* the size of an empty segment that did not fit, or 0 */
    uint64_t huge;
    bool is_private, brokered;
};

struct pids_evidence {
    struct shortage shortage;
    enum limit_owner owner;
    uint64_t limit;
};

struct open_files {
    struct process process;
    uint64_t count, limit;
};

struct files_evidence {
    struct shortage shortage;
    struct open_files fullest;
};

struct stall_evidence {
    bool stalled; /* and no progress since */
    int64_t since_ms, noticed_ms;
    struct tree_description tree;
};

struct throttling {
    double quota; /* in CPUs */
    uint64_t periods, throttled_periods;
    uint32_t most_threads; /* in one process */
};

/* Files that the job probably left in a /dev/shm that outlives it. */
struct leftovers {
    uint64_t count, bytes;
    char largest[256]; /* its name in /dev/shm, or that of the folder that it is under */
};

/* Starts as {0}, which is what a job leaves that nobody had time to look at. */
struct evidence {
    struct oom_evidence oom;
    uint64_t kills_told; /* while the job ran */
    struct shm_evidence shm;
    struct pids_evidence pids;
    struct files_evidence files;
    struct stall_evidence stall;
    struct trend most_processes; /* a point for each new high */
    struct throttling throttling;
    struct leftovers leftovers;
    uint64_t cpu_ms;
};
