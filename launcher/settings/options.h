/* The options of `trainbox run`. This one table gives the flags, the variables, the profile keys, the help,
 * the man page, the completions and `trainbox config`. */
#pragma once

#include "base/alloc.h"

/* In the order of the help. Values from one source are applied in this order too, which makes --env beat
 * --env-file and --cap-add beat --cap-drop, as in Docker. */
enum option_id {
    OPTION_SHM,
    OPTION_MEMORY,
    OPTION_SWAP,
    OPTION_MEMORY_SWAP,
    OPTION_PIDS_LIMIT,
    OPTION_CPUS,
    OPTION_CPUSET_CPUS,
    OPTION_ULIMIT,
    OPTION_THREADS,
    OPTION_THP,
    OPTION_STOP_SIGNAL,
    OPTION_STOP_TIMEOUT,
    OPTION_TIMEOUT,
    OPTION_STALL,
    OPTION_ON_STALL,
    OPTION_HEARTBEAT,
    OPTION_ON_OOM,
    OPTION_CHECKPOINT_SIGNAL,
    OPTION_RESTART,
    OPTION_NAME,
    OPTION_REPORT,
    OPTION_ENV_FILE,
    OPTION_ENV,
    OPTION_WORKDIR,
    OPTION_USER,
    OPTION_VOLUME,
    OPTION_TMPFS,
    OPTION_READ_ONLY,
    OPTION_NETWORK,
    OPTION_PID,
    OPTION_IPC,
    OPTION_USERNS,
    OPTION_CAP_DROP,
    OPTION_CAP_ADD,
    OPTION_SECCOMP,
    OPTION_PROFILE,
    OPTION_STRICT,
    OPTION_QUIET,
    OPTION_VERBOSE,
    OPTION_COUNT
};

/* Options of the first four kinds are read into their `field`; each of the rest has a reader of its own. */
enum option_kind { KIND_SWITCH = 1, KIND_CHOICE, KIND_DURATION, KIND_SIGNAL, KIND_VALUE, KIND_LIST };

/* What a shell offers for the value, besides the option's `words`. */
enum option_completion {
    COMPLETE_NOTHING,
    COMPLETE_FILES,
    COMPLETE_FOLDERS,
    COMPLETE_USERS,
    COMPLETE_VARIABLES,
    COMPLETE_SIGNALS,
    COMPLETE_CAPABILITIES,
    COMPLETE_ULIMITS,
    COMPLETE_PROFILES,
};

struct run_option {
    const char *heading; /* on the first option of each group */
    const char *name, *alias;
    char letter;
    const char *placeholder; /* NULL for a switch */
    const char *fallback;    /* the default, in words; NULL for none */
    const char *summary;     /* a few words that fit on a line */
    const char *details;     /* sentences for the manual */
    enum option_kind kind;
    size_t field;         /* offset in struct settings */
    const char *words[4]; /* that the value may be; for a choice, in the order of its enum */
    bool comma_separated; /* a list that takes several items in one value */
    enum option_completion completion;
};

extern const struct run_option options[OPTION_COUNT];

static inline enum option_id option_id(const struct run_option *option)
{
    return (enum option_id)(option - options);
}

/* By name or alias, in any letter case and with '_' for '-'. NULL if there is none. */
const struct run_option *option_named(const char *name);
/* The name or alias that was probably meant, or NULL. */
const char *option_nearest(const char *name);

#define VARIABLE_PREFIX "TRAINBOX_"

struct variable_name {
    char text[48];
};

/* "TRAINBOX_SHM_SIZE" for "shm-size" */
struct variable_name option_variable(const char *name);

/* The names that --ulimit takes, by resource number, and then a NULL. */
extern const char *const ulimit_names[];
/* "CHOWN", "DAC_OVERRIDE" and so on, by number. */
void capability_names(struct strings *names);
