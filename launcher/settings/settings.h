/* What the user asked for, from flags, variables and profiles, as one plain struct.
 * Sizes are in bytes and durations in milliseconds. Zero and NULL mean "none" unless a comment says
 * otherwise. */
#pragma once

#include "base/alloc.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/resource.h>

enum shm_mode { SHM_AUTO, SHM_HOST, SHM_SIZED };
enum namespace_mode { NAMESPACE_AUTO, NAMESPACE_PRIVATE, NAMESPACE_HOST };
enum network_mode { NETWORK_HOST, NETWORK_NONE };
enum thp_mode { THP_AUTO, THP_ON, THP_OFF };
enum threads_mode { THREADS_OFF, THREADS_AUTO, THREADS_FIXED };
enum stall_action { ON_STALL_WARN, ON_STALL_KILL };
enum oom_action { ON_OOM_CONTINUE, ON_OOM_STOP };
enum restart_policy { RESTART_ON_ANY, RESTART_ON_TRANSIENT };
enum history_mode { HISTORY_ON, HISTORY_OFF };
enum seccomp_mode { SECCOMP_DEFAULT, SECCOMP_OFF, SECCOMP_FILE };

#define SWAP_UNLIMITED UINT64_MAX

struct ulimit {
    const char *name; /* NULL where --ulimit did not name this resource */
    struct rlimit value;
};

struct volume {
    char *source, *target; /* absolute */
    bool read_only;
    bool found; /* a found profile asked for it: see `found_folder` */
};

struct tmpfs {
    char *target; /* absolute */
    uint64_t size;
    bool found; /* as for a volume */
};

/* Bit N stands for capability N. */
struct capability_changes {
    uint64_t added, dropped;
    bool add_all, drop_all;
};

enum gpus_mode { GPUS_INHERITED, GPUS_ALL, GPUS_NONE, GPUS_COUNTED, GPUS_LISTED };

struct gpu_request {
    enum gpus_mode mode;
    uint32_t count;
    struct strings devices; /* numbers and UUIDs */
};

struct settings {
    struct strings command;

    struct {
        enum shm_mode mode;
        uint64_t size;
    } shm;
    uint64_t memory;
    uint64_t swap; /* allowed on top of `memory`, whichever option set it; or SWAP_UNLIMITED */
    uint64_t pids_limit;
    double cpus;
    char *cpuset_cpus; /* in the kernel's syntax: "0-3,8" */
    struct ulimit ulimits[RLIM_NLIMITS];
    struct {
        enum threads_mode mode;
        uint32_t count;
    } threads;
    enum thp_mode thp;
    struct gpu_request gpus;

    int stop_signal;
    int64_t stop_timeout_ms;
    int64_t timeout_ms;
    int64_t stall_ms;
    enum stall_action on_stall;
    char *heartbeat; /* absolute */
    enum oom_action on_oom;
    int checkpoint_signal;
    uint32_t restart;
    enum restart_policy restart_on;
    enum { HOOK_OFF, HOOK_ON } python_hook;
    char *name, *report, *log; /* their placeholders are not yet expanded */
    bool detach;
    enum history_mode history;

    struct strings env;          /* NAME=VALUE, from env files and then from --env; a later one wins */
    struct strings env_defaults; /* from shipped profiles, for variables that are otherwise unset */
    char *workdir;
    char *workdir_bound; /* if set, a working folder outside this one must be reachable by `user` */
    char *user;          /* NAME or UID, optionally followed by :GROUP or :GID */

    struct volume_list {
        struct volume *items;
        size_t count;
    } volumes;
    struct tmpfs_list {
        struct tmpfs *items;
        size_t count;
    } tmpfs;
    /* The folder of a found profile, if the caller gave --user. Root must not create that profile's mount
     * points elsewhere on the host. */
    char *found_folder;
    bool read_only;
    enum network_mode network;
    enum namespace_mode pid, ipc, userns;
    struct capability_changes capabilities;
    struct {
        enum seccomp_mode mode;
        char *file;
    } seccomp;

    bool strict, quiet, verbose;
};

/* Returns the memory that the caller may use, or 0 if unknown. It is a callback because finding out reads
 * several files, and only a size such as "50%" needs it. */
typedef uint64_t usable_memory_fn(void);

void settings_defaults(struct settings *settings);

/* Reads `argv` (the words after "run"), the TRAINBOX_* variables and the profile. With --help among the flags
 * it only sets `*help`. The command may come out empty. Call settings_free() whatever the result. */
bool settings_load(char *const *argv, usable_memory_fn *usable_memory, struct settings *settings, bool *help,
                   struct error *err);
void settings_free(struct settings *settings);

/* Removes every option's TRAINBOX_* variable from this process's environment. */
void settings_unset_variables(void);
