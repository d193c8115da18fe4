#include "settings/options.h"

#include "base/text.h"
#include "settings/settings.h"
#include "settings/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/capability.h>

#define FIELD(member) offsetof(struct settings, member)

/* clang-format off */
const struct run_option options[OPTION_COUNT] = {
    [OPTION_SHM] = {
        .heading = "Memory and CPUs",
        .name = "shm", .alias = "shm-size", .placeholder = "SIZE|auto|host", .fallback = "auto",
        .kind = KIND_VALUE, .words = {"auto", "host"},
        .summary = "Size of the job's /dev/shm",
        .details = "A size gives a private one, and `host` the existing one. `auto` keeps the existing one if "
                   "it has 1 GiB or half the job's memory free, and else gives a private one of that half."},
    [OPTION_MEMORY] = {
        .name = "memory", .letter = 'm', .placeholder = "SIZE", .kind = KIND_VALUE,
        .summary = "Memory limit of the whole job",
        .details = "It includes /dev/shm. `0` means none."},
    [OPTION_SWAP] = {
        .name = "swap", .placeholder = "SIZE|unlimited", .kind = KIND_VALUE, .words = {"unlimited"},
        .fallback = "0 with --memory, else unlimited",
        .summary = "Swap allowed on top of --memory"},
    [OPTION_MEMORY_SWAP] = {
        .name = "memory-swap", .placeholder = "SIZE|-1", .kind = KIND_VALUE,
        .summary = "Memory plus swap, as in Docker",
        .details = "Another way to give `--swap`. `-1` means unlimited swap."},
    [OPTION_PIDS_LIMIT] = {
        .name = "pids-limit", .placeholder = "N", .kind = KIND_VALUE,
        .summary = "Limit on processes and threads",
        .details = "`0` and `-1` mean none."},
    [OPTION_CPUS] = {
        .name = "cpus", .placeholder = "N", .kind = KIND_VALUE,
        .summary = "CPU quota, such as 4 or 0.5",
        .details = "`0` means none."},
    [OPTION_CPUSET_CPUS] = {
        .name = "cpuset-cpus", .placeholder = "LIST", .kind = KIND_VALUE,
        .summary = "CPUs to run on, such as 0-3,8"},
    [OPTION_ULIMIT] = {
        .name = "ulimit", .placeholder = "NAME=SOFT[:HARD]", .kind = KIND_LIST, .comma_separated = true,
        .completion = COMPLETE_ULIMITS,
        .summary = "Resource limit, such as nofile=4096",
        .details = "`unlimited` and `-1` lift a limit. Unless named here, soft `nofile` is raised to 65536 and "
                   "soft `memlock` as far as it goes, both within the hard limit."},
    [OPTION_THREADS] = {
        .name = "threads", .placeholder = "off|auto|N", .fallback = "off", .kind = KIND_VALUE,
        .words = {"off", "auto"},
        .summary = "Size of the libraries' thread pools",
        .details = "`auto` fits them to the CPU quota."},
    [OPTION_THP] = {
        .name = "thp", .placeholder = "auto|on|off", .fallback = "auto",
        .kind = KIND_CHOICE, .field = FIELD(thp), .words = {"auto", "on", "off"},
        .summary = "Transparent huge pages",
        .details = "`auto` uses them for a private /dev/shm, and `on` for large tensors too. `off` denies them to the job."},

    [OPTION_STOP_SIGNAL] = {
        .heading = "Stopping and watching",
        .name = "stop-signal", .placeholder = "SIG", .fallback = "TERM",
        .kind = KIND_SIGNAL, .field = FIELD(stop_signal), .completion = COMPLETE_SIGNALS,
        .summary = "Signal that asks processes to end"},
    [OPTION_STOP_TIMEOUT] = {
        .name = "stop-timeout", .placeholder = "DUR", .fallback = "60s",
        .kind = KIND_DURATION, .field = FIELD(stop_timeout_ms),
        .summary = "Time from that signal to SIGKILL"},
    [OPTION_TIMEOUT] = {
        .name = "timeout", .placeholder = "DUR|off",
        .kind = KIND_DURATION, .field = FIELD(timeout_ms), .words = {"off"},
        .summary = "Wall-clock limit"},
    [OPTION_STALL] = {
        .name = "stall", .placeholder = "DUR|off", .fallback = "10m",
        .kind = KIND_DURATION, .field = FIELD(stall_ms), .words = {"off"},
        .summary = "Longest time without progress"},
    [OPTION_ON_STALL] = {
        .name = "on-stall", .placeholder = "warn|kill", .fallback = "warn",
        .kind = KIND_CHOICE, .field = FIELD(on_stall), .words = {"warn", "kill"},
        .summary = "What to do about a stall"},
    [OPTION_HEARTBEAT] = {
        .name = "heartbeat", .placeholder = "PATH", .kind = KIND_VALUE, .completion = COMPLETE_FILES,
        .summary = "File or folder whose changes mean progress"},
    [OPTION_ON_OOM] = {
        .name = "on-oom", .placeholder = "continue|stop", .fallback = "continue",
        .kind = KIND_CHOICE, .field = FIELD(on_oom), .words = {"continue", "stop"},
        .summary = "What to do when a worker is killed for memory"},
    [OPTION_CHECKPOINT_SIGNAL] = {
        .name = "checkpoint-signal", .placeholder = "SIG|off",
        .kind = KIND_SIGNAL, .field = FIELD(checkpoint_signal), .words = {"off"},
        .completion = COMPLETE_SIGNALS,
        .summary = "Signal that makes the job save its state",
        .details = "It is sent once, before memory is foreseen to run out or before the timeout."},
    [OPTION_RESTART] = {
        .name = "restart", .placeholder = "N", .fallback = "0", .kind = KIND_VALUE,
        .summary = "Most restarts after a failure",
        .details = "Docker's `on-failure:N` and `no` work too."},
    [OPTION_NAME] = {
        .name = "name", .placeholder = "NAME", .fallback = "generated", .kind = KIND_VALUE,
        .summary = "Name for ps, stop and dump",
        .details = "`%h` stands for the host, `%r` the rank, `%j` the scheduler's job and `%%` a percent sign."},
    [OPTION_REPORT] = {
        .name = "report", .placeholder = "FILE", .kind = KIND_VALUE, .completion = COMPLETE_FILES,
        .summary = "Where to write a JSON report",
        .details = "It takes the placeholders of `--name`."},

    [OPTION_ENV_FILE] = {
        .heading = "The job's environment",
        .name = "env-file", .placeholder = "FILE", .kind = KIND_LIST, .completion = COMPLETE_FILES,
        .summary = "File of NAME=VALUE lines"},
    [OPTION_ENV] = {
        .name = "env", .letter = 'e', .placeholder = "NAME[=VALUE]", .kind = KIND_LIST,
        .completion = COMPLETE_VARIABLES,
        .summary = "Variable to set",
        .details = "A name alone passes on the caller's value."},
    [OPTION_WORKDIR] = {
        .name = "workdir", .letter = 'w', .placeholder = "DIR", .kind = KIND_VALUE,
        .completion = COMPLETE_FOLDERS,
        .summary = "Folder to start in"},
    [OPTION_USER] = {
        .name = "user", .letter = 'u', .placeholder = "USER[:GROUP]", .kind = KIND_VALUE,
        .completion = COMPLETE_USERS,
        .summary = "User to run as, by name or number"},

    [OPTION_VOLUME] = {
        .heading = "Isolation",
        .name = "volume", .letter = 'v', .placeholder = "SRC:DST[:ro]", .kind = KIND_LIST,
        .completion = COMPLETE_FILES,
        .summary = "Show the file or folder SRC at DST"},
    [OPTION_TMPFS] = {
        .name = "tmpfs", .placeholder = "DST[:size=SIZE]", .kind = KIND_LIST, .completion = COMPLETE_FOLDERS,
        .summary = "Empty folder in memory"},
    [OPTION_READ_ONLY] = {
        .name = "read-only", .kind = KIND_SWITCH, .field = FIELD(read_only),
        .summary = "Make the host's files read-only",
        .details = "/dev/shm, a private /tmp and what `--volume` and `--tmpfs` open stay writable."},
    [OPTION_NETWORK] = {
        .name = "network", .alias = "net", .placeholder = "host|none", .fallback = "host",
        .kind = KIND_CHOICE, .field = FIELD(network), .words = {"host", "none"},
        .summary = "The host's network, or loopback alone"},
    [OPTION_PID] = {
        .name = "pid", .placeholder = "auto|private|host", .fallback = "auto",
        .kind = KIND_CHOICE, .field = FIELD(pid), .words = {"auto", "private", "host"},
        .summary = "PID namespace"},
    [OPTION_IPC] = {
        .name = "ipc", .placeholder = "auto|private|host", .fallback = "auto",
        .kind = KIND_CHOICE, .field = FIELD(ipc), .words = {"auto", "private", "host"},
        .summary = "IPC namespace",
        .details = "With `auto` it is private when /dev/shm is."},
    [OPTION_USERNS] = {
        .name = "userns", .placeholder = "auto|private|host", .fallback = "auto",
        .kind = KIND_CHOICE, .field = FIELD(userns), .words = {"auto", "private", "host"},
        .summary = "User namespace",
        .details = "With `auto` one is made only when another request needs it."},
    [OPTION_CAP_DROP] = {
        .name = "cap-drop", .placeholder = "CAP|ALL", .kind = KIND_LIST, .comma_separated = true,
        .words = {"ALL"}, .completion = COMPLETE_CAPABILITIES,
        .summary = "Capability to take away",
        .details = "Root's job starts with Docker's default set, IPC_LOCK, SYS_NICE and SYS_PTRACE."},
    [OPTION_CAP_ADD] = {
        .name = "cap-add", .placeholder = "CAP|ALL", .kind = KIND_LIST, .comma_separated = true,
        .words = {"ALL"}, .completion = COMPLETE_CAPABILITIES,
        .summary = "Capability to keep",
        .details = "The job never gets more than trainbox itself holds."},
    [OPTION_SECCOMP] = {
        .name = "seccomp", .placeholder = "default|off|FILE", .fallback = "default", .kind = KIND_VALUE,
        .words = {"default", "off"}, .completion = COMPLETE_FILES,
        .summary = "System call filter",
        .details = "`default` denies calls that change the machine or undo the box. A file is in Docker's JSON "
                   "format."},

    [OPTION_PROFILE] = {
        .heading = "General",
        .name = "profile", .placeholder = "NAME|FILE|none", .fallback = "the nearest trainbox.yaml",
        .kind = KIND_VALUE, .words = {"none"}, .completion = COMPLETE_PROFILES,
        .summary = "Saved settings to start from"},
    [OPTION_STRICT] = {
        .name = "strict", .kind = KIND_SWITCH, .field = FIELD(strict),
        .summary = "Refuse to fall back on a weaker mechanism"},
    [OPTION_QUIET] = {
        .name = "quiet", .letter = 'q', .kind = KIND_SWITCH, .field = FIELD(quiet),
        .summary = "Print errors only"},
    [OPTION_VERBOSE] = {
        .name = "verbose", .kind = KIND_SWITCH, .field = FIELD(verbose),
        .summary = "Print the plan before the job starts"},
};

const char *const ulimit_names[RLIM_NLIMITS + 1] = {
    [RLIMIT_AS] = "as",             [RLIMIT_CORE] = "core",         [RLIMIT_CPU] = "cpu",
    [RLIMIT_DATA] = "data",         [RLIMIT_FSIZE] = "fsize",       [RLIMIT_LOCKS] = "locks",
    [RLIMIT_MEMLOCK] = "memlock",   [RLIMIT_MSGQUEUE] = "msgqueue", [RLIMIT_NICE] = "nice",
    [RLIMIT_NOFILE] = "nofile",     [RLIMIT_NPROC] = "nproc",       [RLIMIT_RSS] = "rss",
    [RLIMIT_RTPRIO] = "rtprio",     [RLIMIT_RTTIME] = "rttime",     [RLIMIT_SIGPENDING] = "sigpending",
    [RLIMIT_STACK] = "stack",
};
/* clang-format on */

const struct run_option *option_named(const char *name)
{
    for (const struct run_option *option = options; option < options + OPTION_COUNT; option++)
        if (same_word(name, option->name) || (option->alias && same_word(name, option->alias)))
            return option;
    return NULL;
}

const char *option_nearest(const char *name)
{
    const char *names[2 * OPTION_COUNT + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        names[count++] = options[i].name;
        if (options[i].alias)
            names[count++] = options[i].alias;
    }
    return nearest_word(name, names);
}

struct variable_name option_variable(const char *name)
{
    struct variable_name variable;
    snprintf(variable.text, sizeof variable.text, VARIABLE_PREFIX "%s", name);
    for (char *at = variable.text; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    return variable;
}

void capability_names(struct strings *names)
{
    for (cap_value_t capability = 0; capability < 64; capability++) {
        char *name = cap_to_name(capability);
        const bool known = name && starts_with(name, "cap_");
        for (char *at = name; known && *at; at++)
            *at = (char)toupper(*at);
        if (known)
            strings_add(names, name + strlen("cap_"));
        cap_free(name);
        if (!known)
            return;
    }
}
