/* The option table, after the readers and describers that single rows need.
 *
 * To add an option, add its field to `struct settings` and its row to the table. If none of the types in
 * values.h can read it, also write a reader here and name it in the row's `.read`. */
#include "settings/options.h"

#include "base/cleanup.h"
#include "base/cpus.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>

/* MOST_PIDS and SMALLEST_QUOTA are the kernel's own bounds; the others are far above real use. */
enum { MOST_PIDS = 4194304, MOST_THREADS = 8192, MOST_RESTARTS = 1000000 };
enum { LONGEST_NAME = 128, LONGEST_USER = 255 };
#define SMALLEST_QUOTA 0.01

static bool read_shm(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    const int word = word_index(reading->text, reading->option->words);
    settings->shm.mode = word < 0 ? SHM_SIZED : (enum shm_mode)word;
    if (word >= 0)
        return true;
    return read_size(reading, err) &&
           (settings->shm.size > 0 ||
            fail(err, "the size cannot be 0; give one such as 15g, or auto or host"));
}

static json_t *describe_shm(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    return settings->shm.mode == SHM_SIZED ? json_amount(settings->shm.size)
                                           : json_string(resolved->option->words[settings->shm.mode]);
}

/* Also reads --memory-swap. settle_swap() subtracts the memory limit from that once both are known. */
static bool read_swap(const struct reading *reading, struct error *err)
{
    reading->settings->swap = means_unlimited(reading->text) ? SWAP_UNLIMITED : 0;
    return means_off(reading->text) || means_unlimited(reading->text) || read_size(reading, err);
}

static json_t *describe_memory_swap(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    if (settings->memory == 0)
        return json_null();
    return json_amount(settings->swap == SWAP_UNLIMITED ? SWAP_UNLIMITED : settings->memory + settings->swap);
}

static bool read_cpus(const struct reading *reading, struct error *err)
{
    double *cpus = &reading->settings->cpus;
    if (!means_off(reading->text) && !means_unlimited(reading->text) &&
        !parse_decimal(reading->text, cpus, err))
        return false;
    if (*cpus > MOST_CPUS || (*cpus > 0 && *cpus < SMALLEST_QUOTA))
        return fail(err, "%.80s is not from %g to %d CPUs", reading->text, SMALLEST_QUOTA, MOST_CPUS);
    return true;
}

static json_t *describe_cpus(const struct resolved *resolved)
{
    return resolved->settings->cpus > 0 ? json_decimal(resolved->settings->cpus) : json_null();
}

static bool read_cpuset_cpus(const struct reading *reading, struct error *err)
{
    if (same_word(reading->text, "none"))
        return true;
    return cpus_parse(reading->text, &(struct cpus){0}, err) && read_text(reading, err);
}

static bool read_threads(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    uint64_t count = 0;
    if (same_word(reading->text, "auto"))
        settings->threads.mode = THREADS_AUTO;
    else if (means_off(reading->text))
        settings->threads.mode = THREADS_OFF;
    else if (parse_count(reading->text, 1, MOST_THREADS, &count, err))
        settings->threads.mode = THREADS_FIXED;
    else
        return suggest_word(reading, err);
    settings->threads.count = (uint32_t)count;
    return true;
}

static json_t *describe_threads(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    return settings->threads.count ? json_amount(settings->threads.count)
                                   : json_string(resolved->option->words[settings->threads.mode]);
}

static bool read_checkpoint_signal(const struct reading *reading, struct error *err)
{
    if (!read_signal(reading, err))
        return false;
    const int signal = reading->settings->checkpoint_signal;
    if (signal == SIGKILL || signal == SIGSTOP)
        return fail(err, "no job can catch %s; use a signal that it handles, such as USR1", reading->text);
    return true;
}

static bool read_restart(const struct reading *reading, struct error *err)
{
    static const char policy[] = "on-failure:";
    const char *text = reading->text;
    uint64_t count = 0;
    if (strncasecmp(text, policy, strlen(policy)) == 0)
        text += strlen(policy);
    if (!means_off(text) && !parse_count(text, 0, MOST_RESTARTS, &count, err))
        return fail_advising(err, "say how often a failed job may run again, as in 3 or on-failure:3");
    reading->settings->restart = (uint32_t)count;
    return true;
}

static json_t *describe_restart(const struct resolved *resolved)
{
    return json_amount(resolved->settings->restart);
}

static bool check_placeholders(const char *text, bool takes_name, struct error *err)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 2, '%'))
        if (at[1] == '\0' || !strchr(takes_name ? "nthrj%" : "thrj%", at[1]))
            return fail(err,
                        "'%.2s' is not a placeholder; use %s%%t (start time), %%h (host), %%r (rank), %%j "
                        "(job) or %%%%",
                        at, takes_name ? "%n (name), " : "");
    return true;
}

static bool read_name(const struct reading *reading, struct error *err)
{
    const char *name = reading->text;
    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, name);
    if (strlen(name) > LONGEST_NAME)
        return fail(err, "a name can have at most %d bytes", LONGEST_NAME);
    if (!equal(name, text_string(&printable)) || strchr(name, '/') || name[0] == '.' || name[0] == '-')
        return fail(err,
                    "'%s' will not do: a name is printable text with no '/', and starts with neither '.' "
                    "nor '-'",
                    name);
    return check_placeholders(name, false, err) && read_text(reading, err);
}

/* The path is made absolute now, but its placeholders are expanded later. So a '%' that comes from the base
 * folder's name, and not from the user's text, is escaped as "%%". */
static bool read_output_path(const struct reading *reading, struct error *err)
{
    if (equal(reading->text, "-"))
        return fail(err, "for standard output write /dev/stdout, and for a file called '-' write ./-");
    if (!check_placeholders(reading->text, true, err))
        return false;
    cleanup_free char *path = resolve_path(reading, reading->text, err);
    if (!path)
        return false;
    size_t written = 0, total = 0;
    for (const char *at = reading->text; *at; at++)
        written += *at == '%';
    for (const char *at = path; *at; at++)
        total += *at == '%';
    struct text escaped = {0};
    for (const char *at = path; *at; at++) {
        const bool in_base_folder = *at == '%' && total-- > written;
        text_append(&escaped, in_base_folder ? "%%" : at, in_base_folder ? 2 : 1);
    }
    *(char **)reading->field = escaped.data;
    return true;
}

static bool read_user(const struct reading *reading, struct error *err)
{
    const char *text = reading->text, *colon = strchr(text, ':');
    if (strlen(text) > LONGEST_USER || colon == text || (colon && (!colon[1] || strchr(colon + 1, ':'))))
        return fail(err, "'%.80s' is not USER or USER:GROUP", text);
    return read_text(reading, err);
}

static bool read_seccomp(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    if (same_word(reading->text, "default") || means_on(reading->text))
        return true;
    settings->seccomp.mode =
        means_off(reading->text) || same_word(reading->text, "unconfined") ? SECCOMP_OFF : SECCOMP_FILE;
    if (settings->seccomp.mode == SECCOMP_OFF)
        return true;
    settings->seccomp.file = resolve_path(reading, reading->text, err);
    if (!settings->seccomp.file)
        return false;
    if (access(settings->seccomp.file, R_OK) == 0)
        return true;
    fail_errno(err, "cannot read %.400s", settings->seccomp.file);
    return fail_advising(err, "give 'default', 'off' or a JSON file");
}

static json_t *describe_seccomp(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    return json_from_text(settings->seccomp.file ? settings->seccomp.file
                                                 : resolved->option->words[settings->seccomp.mode]);
}

/* request_add_profile() has already acted on --profile, and it has no field. */
static bool read_profile(const struct reading *reading, struct error *err)
{
    (void)reading, (void)err;
    return true;
}

static json_t *describe_profile(const struct resolved *resolved)
{
    return json_from_text(resolved->request->profile);
}

/* In the order of the help. The values from one source are applied in this order too, which makes --env beat
 * --env-file and --cap-add beat --cap-drop, as in Docker. */
/* clang-format off */
const struct run_option options[] = {
    {.heading = "Memory and CPUs",
     .name = "shm", .alias = "shm-size", .placeholder = "SIZE|auto|host", .default_value = "auto",
     .words = {"auto", "host"},
     .summary = "Size of the job's /dev/shm",
     .details = "A size gives a private one, and `host` the existing one. `auto` keeps the existing one if "
                "it has 1 GiB or half the job's memory free, and else gives a private one of that half.",
     SIZE_FIELD(shm.size), .read = read_shm, .describe = describe_shm, .found_profile = check_shm},
    {.name = "memory", .letter = 'm', .placeholder = "SIZE",
     .summary = "Memory limit of the whole job",
     .details = "It includes /dev/shm. `0` means none.",
     SIZE_FIELD(memory), .is_limit = true, .found_profile = allow_always},
    {.name = "swap", .placeholder = "SIZE|unlimited", .default_note = "0 with --memory, else unlimited",
     .words = {"unlimited"},
     .summary = "Swap allowed on top of --memory",
     SIZE_FIELD(swap), .read = read_swap, .also_sets = "memory-swap", .found_profile = allow_always},
    {.name = "memory-swap", .placeholder = "SIZE|-1",
     .summary = "Memory plus swap, as in Docker",
     .details = "Another way to give `--swap`. `-1` means unlimited swap.",
     SIZE_FIELD(swap), .read = read_swap, .describe = describe_memory_swap, .also_sets = "swap",
     .found_profile = allow_always},
    {.name = "pids-limit", .placeholder = "N",
     .summary = "Limit on processes and threads",
     .details = "`0` and `-1` mean none.",
     COUNT_FIELD(pids_limit), .is_limit = true, .most = MOST_PIDS, .found_profile = allow_always},
    {.name = "cpus", .placeholder = "N",
     .summary = "CPU quota, such as 4 or 0.5",
     .details = "`0` means none.",
     CUSTOM_FIELD(cpus), .read = read_cpus, .describe = describe_cpus, .found_profile = allow_always},
    {.name = "cpuset-cpus", .placeholder = "LIST",
     .summary = "CPUs to run on, such as 0-3,8",
     TEXT_FIELD(cpuset_cpus), .read = read_cpuset_cpus, .joins_list = true, .found_profile = allow_always},
    {.name = "ulimit", .placeholder = "NAME=SOFT[:HARD]", .completion = COMPLETE_ULIMITS,
     .repeatable = true, .comma_separated = true,
     .summary = "Resource limit, such as nofile=4096",
     .details = "`unlimited` and `-1` lift a limit. Unless named here, soft `nofile` is raised to 65536 and "
                "soft `memlock` as far as it goes, both within the hard limit.",
     CUSTOM_FIELD(ulimits), .read = read_ulimit, .describe = describe_ulimits, .takes_map = true,
     .found_profile = check_ulimit},
    {.name = "threads", .placeholder = "off|auto|N", .default_value = "off", .words = {"off", "auto"},
     .summary = "Size of the libraries' thread pools",
     .details = "`auto` fits them to the CPU quota and `--cpuset-cpus`, unless the command starts torchrun. "
                "The size is for each process, so each of joblib's workers takes that many threads.",
     CUSTOM_FIELD(threads), .read = read_threads, .describe = describe_threads,
     .found_profile = allow_always},
    {.name = "thp", .placeholder = "auto|on|off", .default_value = "auto", .words = {"auto", "on", "off"},
     .summary = "Transparent huge pages",
     .details = "`auto` uses them for a private /dev/shm, and `on` for large tensors too. `off` denies them to the job.",
     CHOICE_FIELD(thp), .found_profile = allow_always},

    {.heading = "Stopping and watching",
     .name = "stop-signal", .placeholder = "SIG", .default_value = "TERM", .completion = COMPLETE_SIGNALS,
     .summary = "Signal that asks processes to end",
     SIGNAL_FIELD(stop_signal), .found_profile = allow_always},
    {.name = "stop-timeout", .placeholder = "DUR", .default_value = "60s",
     .summary = "Time from that signal to SIGKILL",
     DURATION_FIELD(stop_timeout_ms), .found_profile = allow_always},
    {.name = "timeout", .placeholder = "DUR|off", .words = {"off"},
     .summary = "Wall-clock limit",
     DURATION_FIELD(timeout_ms), .found_profile = allow_always},
    {.name = "stall", .placeholder = "DUR|off", .default_value = "10m", .words = {"off"},
     .summary = "Longest time without progress",
     DURATION_FIELD(stall_ms), .found_profile = allow_always},
    {.name = "on-stall", .placeholder = "warn|kill", .default_value = "warn", .words = {"warn", "kill"},
     .summary = "What to do about a stall",
     CHOICE_FIELD(on_stall), .found_profile = allow_always},
    {.name = "heartbeat", .placeholder = "PATH", .completion = COMPLETE_FILES,
     .summary = "File or folder whose changes mean progress",
     PATH_FIELD(heartbeat), .cancellable = true, .found_profile = allow_always},
    {.name = "on-oom", .placeholder = "continue|stop", .default_value = "continue",
     .words = {"continue", "stop"},
     .summary = "What to do when a worker is killed for memory",
     CHOICE_FIELD(on_oom), .found_profile = allow_always},
    {.name = "checkpoint-signal", .placeholder = "SIG|off", .words = {"off"},
     .completion = COMPLETE_SIGNALS,
     .summary = "Signal that makes the job save its state",
     .details = "It is sent once, before memory is foreseen to run out or before the timeout, to each trainer "
                "that has a handler for it.",
     SIGNAL_FIELD(checkpoint_signal), .read = read_checkpoint_signal, .found_profile = allow_always},
    {.name = "restart", .placeholder = "N", .default_value = "0",
     .summary = "Most restarts after a failure",
     .details = "Docker's `on-failure:N` and `no` work too.",
     CUSTOM_FIELD(restart), .read = read_restart, .describe = describe_restart,
     .found_profile = allow_always},
    {.name = "restart-on", .placeholder = "any|transient", .default_value = "any", .words = {"any", "transient"},
     .summary = "Which failures --restart tries again",
     .details = "`transient` stops at one that is bound to recur, such as a typo or a disk that is still full.",
     CHOICE_FIELD(restart_on), .found_profile = allow_always},
    {.name = "python-hook", .placeholder = "on|off", .default_value = "off", .words = {"off", "on"},
     .summary = "Have each Python report its errors",
     .details = "It loads a small module into each, so that errors are known where stderr is a pipe or a terminal.",
     CHOICE_FIELD(python_hook), .found_profile = allow_always},

    {.heading = "Output and history",
     .name = "name", .placeholder = "NAME", .default_note = "generated",
     .summary = "Name for ps, logs, stop and the like",
     .details = "`%t` stands for the start time, `%h` the host, `%r` the rank, `%j` the scheduler's job and "
                "`%%` a percent sign.",
     TEXT_FIELD(name), .read = read_name, .cancellable = true, .found_profile = allow_always},
    {.name = "detach", .letter = 'd',
     .summary = "Run in the background, and print the name",
     .details = "The job outlives the terminal. Its output goes to the history, or to `--log`.",
     SWITCH_FIELD(detach), .found_profile = allow_always},
    {.name = "log", .placeholder = "FILE", .completion = COMPLETE_FILES,
     .summary = "File to append the job's output to",
     .details = "It takes `%n` for the name, and the placeholders of `--name`. Missing folders are made.",
     PATH_FIELD(log), .read = read_output_path, .cancellable = true, .found_profile = check_output_path},
    {.name = "report", .placeholder = "FILE", .completion = COMPLETE_FILES,
     .summary = "Where to write a JSON report",
     .details = "FILE is as for `--log`.",
     PATH_FIELD(report), .read = read_output_path, .cancellable = true, .found_profile = check_output_path},
    {.name = "history", .placeholder = "on|off", .default_value = "on", .words = {"on", "off"},
     .summary = "Keep a record for ps -a and report",
     CHOICE_FIELD(history), .found_profile = allow_always},

    {.heading = "The job's environment",
     .name = "env-file", .placeholder = "FILE", .completion = COMPLETE_FILES, .repeatable = true,
     .summary = "File of NAME=VALUE lines",
     CUSTOM_FIELD(env), .read = read_env_file, .also_sets = "env", .found_profile = check_input_path},
    {.name = "env", .letter = 'e', .placeholder = "NAME[=VALUE]", .completion = COMPLETE_VARIABLES,
     .repeatable = true,
     .summary = "Variable to set",
     .details = "A name alone passes on the caller's value.",
     CUSTOM_FIELD(env), .read = read_env, .describe = describe_env, .free = free_env, .takes_map = true,
     .found_profile = allow_always},
    {.name = "gpus", .placeholder = "all|none|N|device=LIST", .default_note = "as inherited",
     .words = {"all", "none"},
     .summary = "GPUs to use; N takes the least used",
     .details = "A list has nvidia-smi's numbers or UUIDs, and `0,1` is one too. It only narrows what "
                "`CUDA_VISIBLE_DEVICES` allows, and is no isolation.",
     CUSTOM_FIELD(gpus), .read = read_gpus, .free = free_gpus, .found_profile = allow_always},
    {.name = "workdir", .letter = 'w', .placeholder = "DIR", .completion = COMPLETE_FOLDERS,
     .summary = "Folder to start in",
     PATH_FIELD(workdir), .found_profile = allow_always},
    {.name = "user", .letter = 'u', .placeholder = "USER[:GROUP]", .completion = COMPLETE_USERS,
     .summary = "User to run as, by name or number",
     TEXT_FIELD(user), .read = read_user, .cancellable = true, .found_profile = allow_always},

    {.heading = "Isolation",
     .name = "volume", .letter = 'v', .placeholder = "SRC:DST[:ro]", .completion = COMPLETE_FILES,
     .repeatable = true,
     .summary = "Show the file or folder SRC at DST",
     CUSTOM_FIELD(volumes), .read = read_volume, .describe = describe_volumes, .free = free_volumes,
     .found_profile = check_volume},
    {.name = "tmpfs", .placeholder = "DST[:size=SIZE]", .completion = COMPLETE_FOLDERS, .repeatable = true,
     .summary = "Empty folder in memory",
     CUSTOM_FIELD(tmpfs), .read = read_tmpfs, .describe = describe_tmpfs, .free = free_tmpfs,
     .found_profile = allow_always},
    {.name = "read-only",
     .summary = "Make the host's files read-only",
     .details = "/dev/shm, a private /tmp and what `--volume` and `--tmpfs` open stay writable.",
     SWITCH_FIELD(read_only), .found_profile = allow_always},
    {.name = "network", .alias = "net", .placeholder = "host|none", .default_value = "host",
     .words = {"host", "none"},
     .summary = "The host's network, or loopback alone",
     CHOICE_FIELD(network), .found_profile = allow_always},
    {.name = "pid", .placeholder = "auto|private|host", .default_value = "auto",
     .words = {"auto", "private", "host"},
     .summary = "PID namespace",
     CHOICE_FIELD(pid), .found_profile = check_pid},
    {.name = "ipc", .placeholder = "auto|private|host", .default_value = "auto",
     .words = {"auto", "private", "host"},
     .summary = "IPC namespace",
     .details = "With `auto` it is private when /dev/shm is, except under fakeroot.",
     CHOICE_FIELD(ipc), .found_profile = allow_always},
    {.name = "userns", .placeholder = "auto|private|host", .default_value = "auto",
     .words = {"auto", "private", "host"},
     .summary = "User namespace",
     .details = "With `auto` one is made only when another request needs it.",
     CHOICE_FIELD(userns), .found_profile = allow_always},
    {.name = "cap-drop", .placeholder = "CAP|ALL", .words = {"ALL"}, .completion = COMPLETE_CAPABILITIES,
     .repeatable = true, .comma_separated = true,
     .summary = "Capability to take away",
     .details = "Root's job starts with Docker's default set, IPC_LOCK, PERFMON, SYS_NICE and SYS_PTRACE.",
     CUSTOM_FIELD(capabilities), .read = read_cap_drop, .describe = describe_cap_drop,
     .found_profile = allow_always},
    {.name = "cap-add", .placeholder = "CAP|ALL", .words = {"ALL"}, .completion = COMPLETE_CAPABILITIES,
     .repeatable = true, .comma_separated = true,
     .summary = "Capability to keep",
     .details = "The job never gets more than trainbox itself holds.",
     CUSTOM_FIELD(capabilities), .read = read_cap_add, .describe = describe_cap_add,
     .found_profile = refuse_cap_add},
    {.name = "seccomp", .placeholder = "default|off|FILE", .default_value = "default",
     .words = {"default", "off"}, .completion = COMPLETE_FILES,
     .summary = "System call filter",
     .details = "`default` denies calls that change the machine or undo the box. A file is in Docker's JSON "
                "format.",
     PATH_FIELD(seccomp.file), .read = read_seccomp, .describe = describe_seccomp,
     .found_profile = check_seccomp},

    {.heading = "General",
     .name = "profile", .placeholder = "NAME|FILE|none", .default_note = "the nearest trainbox.yaml",
     .words = {"none"}, .completion = COMPLETE_PROFILES,
     .summary = "Saved settings to start from",
     .type = &custom_type, .read = read_profile, .describe = describe_profile,
     .found_profile = allow_always},
    {.name = "strict",
     .summary = "Refuse to fall back on a weaker mechanism",
     SWITCH_FIELD(strict), .found_profile = allow_always},
    {.name = "quiet", .letter = 'q',
     .summary = "Print errors only",
     SWITCH_FIELD(quiet), .found_profile = allow_always},
    {.name = "verbose",
     .summary = "Print the plan before the job starts",
     SWITCH_FIELD(verbose), .found_profile = allow_always},
};

const size_t option_count = COUNT_OF(options);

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
    for (const struct run_option *option = options; option < options + option_count; option++)
        if (same_word(name, option->name) || (option->alias && same_word(name, option->alias)))
            return option;
    return NULL;
}

const char *option_nearest(const char *name)
{
    const char *names[2 * COUNT_OF(options) + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < option_count; i++) {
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
