#include "settings/values.h"

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/spelling.h"
#include "settings/units.h"

#include <signal.h>

/* The kernel's own bounds on pids and on a CPU quota; the others are far above real use. */
enum { MOST_PIDS = 4194304, MOST_THREADS = 8192, MOST_RESTARTS = 1000000, LONGEST_USER = 255 };
#define SMALLEST_QUOTA 0.01

static void *field(const struct reading *reading)
{
    return (char *)reading->settings + reading->assignment->option->field;
}

static const char *const *words(const struct reading *reading)
{
    return reading->assignment->option->words;
}

static bool means_no_limit(const char *text)
{
    return means_off(text) || means_unlimited(text);
}

/* For a value that is a number or one of the option's words, and turned out to be neither. */
static bool suggest_word(const struct reading *reading, struct error *err)
{
    const char *nearest = nearest_word(reading->text, words(reading));
    if (nearest)
        return fail_advising(err, "did you mean '%s'?", nearest);
    return false;
}

static bool read_size(const struct reading *reading, uint64_t *bytes, struct error *err)
{
    return parse_size(reading->text, reading->usable_memory, bytes, err) || suggest_word(reading, err);
}

static bool is_turned_off(const struct reading *reading)
{
    return word_index("off", words(reading)) >= 0 && means_off(reading->text);
}

static bool read_switch(const struct reading *reading, struct error *err)
{
    *(bool *)field(reading) = means_on(reading->text);
    if (means_on(reading->text) || means_off(reading->text))
        return true;
    return fail_unknown(err, "value", reading->text, (const char *const[]){"true", "false", NULL});
}

static bool read_choice(const struct reading *reading, struct error *err)
{
    for (unsigned i = 0; words(reading)[i]; i++) {
        const char *word = words(reading)[i];
        if (same_word(reading->text, word) || (means_on(word) && means_on(reading->text)) ||
            (means_off(word) && means_off(reading->text))) {
            *(unsigned *)field(reading) = i;
            return true;
        }
    }
    return fail_unknown(err, "value", reading->text, words(reading));
}

static bool read_duration(const struct reading *reading, struct error *err)
{
    *(int64_t *)field(reading) = 0;
    return is_turned_off(reading) || parse_duration(reading->text, field(reading), err) ||
           suggest_word(reading, err);
}

static bool read_signal(const struct reading *reading, struct error *err)
{
    if (!is_turned_off(reading) && !parse_signal(reading->text, field(reading), err))
        return false;
    const int checkpoint = reading->settings->checkpoint_signal;
    if (checkpoint == SIGKILL || checkpoint == SIGSTOP)
        return fail(err, "no job can catch %s; use a signal that it handles, such as USR1", reading->text);
    return true;
}

static bool read_shm(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    const int word = word_index(reading->text, words(reading));
    settings->shm.mode = word < 0 ? SHM_SIZED : (enum shm_mode)word;
    if (word >= 0)
        return true;
    return read_size(reading, &settings->shm.size, err) &&
           (settings->shm.size > 0 ||
            fail(err, "the size cannot be 0; give one such as 15g, or auto or host"));
}

static bool read_memory(const struct reading *reading, struct error *err)
{
    return means_no_limit(reading->text) || read_size(reading, &reading->settings->memory, err);
}

/* For --memory-swap too: settings.c takes the memory off once that is known. */
static bool read_swap(const struct reading *reading, struct error *err)
{
    reading->settings->swap = means_unlimited(reading->text) ? SWAP_UNLIMITED : 0;
    return means_off(reading->text) || means_unlimited(reading->text) ||
           read_size(reading, &reading->settings->swap, err);
}

static bool read_pids_limit(const struct reading *reading, struct error *err)
{
    return means_no_limit(reading->text) ||
           parse_count(reading->text, 1, MOST_PIDS, &reading->settings->pids_limit, err);
}

static bool read_cpus(const struct reading *reading, struct error *err)
{
    double *cpus = &reading->settings->cpus;
    if (!means_no_limit(reading->text) && !parse_decimal(reading->text, cpus, err))
        return false;
    if (*cpus > MOST_CPUS || (*cpus > 0 && *cpus < SMALLEST_QUOTA))
        return fail(err, "%.80s is not from %g to %d CPUs", reading->text, SMALLEST_QUOTA, MOST_CPUS);
    return true;
}

static bool read_cpuset_cpus(const struct reading *reading, struct error *err)
{
    if (same_word(reading->text, "none"))
        return true;
    reading->settings->cpuset_cpus = xstrdup(reading->text);
    return cpus_parse(reading->text, &(struct cpus){0}, err);
}

static bool read_threads(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    uint64_t count = 0;
    if (same_word(reading->text, "auto"))
        settings->threads.mode = THREADS_AUTO;
    else if (is_turned_off(reading))
        settings->threads.mode = THREADS_OFF;
    else if (parse_count(reading->text, 1, MOST_THREADS, &count, err))
        settings->threads.mode = THREADS_FIXED;
    else
        return suggest_word(reading, err);
    settings->threads.count = (uint32_t)count;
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

static bool read_user(const struct reading *reading, struct error *err)
{
    const char *text = reading->text, *colon = strchr(text, ':');
    if (strlen(text) > LONGEST_USER || colon == text || (colon && (!colon[1] || strchr(colon + 1, ':'))))
        return fail(err, "'%.80s' is not USER or USER:GROUP", text);
    reading->settings->user = xstrdup(text);
    return true;
}

enum { LONGEST_NAME = 128 };

char *read_path(const struct reading *reading, const char *path, struct error *err)
{
    return path_absolute(reading->assignment->source.folder, path, err);
}

static bool check_placeholders(const char *text, struct error *err)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 2, '%'))
        if (at[1] == '\0' || !strchr("hrj%", at[1]))
            return fail(err, "'%.2s' is not a placeholder; use %%h (host), %%r (rank), %%j (job) or %%%%",
                        at);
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
    reading->settings->name = xstrdup(name);
    return check_placeholders(name, err);
}

/* A percent sign in the name of the folder that the path is relative to is no placeholder. */
static bool read_report(const struct reading *reading, struct error *err)
{
    if (equal(reading->text, "-"))
        return fail(err, "for standard output write /dev/stdout, and for a file called '-' write ./-");
    if (!check_placeholders(reading->text, err))
        return false;
    cleanup_free char *path = read_path(reading, reading->text, err);
    if (!path)
        return false;
    size_t written = 0, total = 0;
    for (const char *at = reading->text; *at; at++)
        written += *at == '%';
    for (const char *at = path; *at; at++)
        total += *at == '%';
    struct text escaped = {0};
    for (const char *at = path; *at; at++) {
        const bool of_folder = *at == '%' && total-- > written;
        text_append(&escaped, of_folder ? "%%" : at, of_folder ? 2 : 1);
    }
    reading->settings->report = escaped.data;
    return true;
}

static bool read_heartbeat(const struct reading *reading, struct error *err)
{
    reading->settings->heartbeat = read_path(reading, reading->text, err);
    return reading->settings->heartbeat != NULL;
}

static bool read_workdir(const struct reading *reading, struct error *err)
{
    reading->settings->workdir = read_path(reading, reading->text, err);
    return reading->settings->workdir != NULL;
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
    settings->seccomp.file = read_path(reading, reading->text, err);
    if (!settings->seccomp.file)
        return false;
    if (access(settings->seccomp.file, R_OK) == 0)
        return true;
    fail_errno(err, "cannot read %.400s", settings->seccomp.file);
    return fail_advising(err, "give 'default', 'off' or a JSON file");
}

bool read_value(const struct reading *reading, struct error *err)
{
    static value_reader *const by_kind[KIND_LIST + 1] = {
        [KIND_SWITCH] = read_switch,
        [KIND_CHOICE] = read_choice,
        [KIND_DURATION] = read_duration,
        [KIND_SIGNAL] = read_signal,
    };
    static value_reader *const by_option[OPTION_COUNT] = {
        [OPTION_SHM] = read_shm,
        [OPTION_MEMORY] = read_memory,
        [OPTION_SWAP] = read_swap,
        [OPTION_MEMORY_SWAP] = read_swap,
        [OPTION_PIDS_LIMIT] = read_pids_limit,
        [OPTION_CPUS] = read_cpus,
        [OPTION_CPUSET_CPUS] = read_cpuset_cpus,
        [OPTION_ULIMIT] = read_ulimit,
        [OPTION_THREADS] = read_threads,
        [OPTION_HEARTBEAT] = read_heartbeat,
        [OPTION_RESTART] = read_restart,
        [OPTION_NAME] = read_name,
        [OPTION_REPORT] = read_report,
        [OPTION_ENV_FILE] = read_env_file,
        [OPTION_ENV] = read_env,
        [OPTION_WORKDIR] = read_workdir,
        [OPTION_USER] = read_user,
        [OPTION_VOLUME] = read_volume,
        [OPTION_TMPFS] = read_tmpfs,
        [OPTION_CAP_DROP] = read_cap_drop,
        [OPTION_CAP_ADD] = read_cap_add,
        [OPTION_SECCOMP] = read_seccomp,
    };
    const struct run_option *option = reading->assignment->option;
    if (option_id(option) == OPTION_PROFILE) /* it chose which assignments there are, and no more */
        return true;
    return (by_kind[option->kind] ? by_kind[option->kind] : by_option[option_id(option)])(reading, err);
}
