/* Adds flags, and the TRAINBOX_* variables that stand for them, to a request. getopt_long() is not used
 * because it accepts abbreviations, which any new flag could make ambiguous. */
#include "base/cleanup.h"
#include "base/text.h"
#include "settings/request.h"
#include "settings/spelling.h"
#include "settings/units.h"

/* Flags of `docker run` that trainbox lacks, each with what to do instead. */
static const struct {
    const char *flags[8];
    const char *advice;
} docker_flags[] = {
    {{"--runtime"}, "the job sees all the GPUs that you do; choose some with --gpus"},
    {{"--device"}, "the job sees all the devices that you do, so leave it out"},
    {{"--rm"}, "a box leaves nothing behind, so leave it out"},
    {{"-i", "-t", "-it", "-ti", "--interactive", "--tty"},
     "the job always has your terminal, so leave it out"},
    {{"--init"}, "a box always has an init that reaps orphans, so leave it out"},
    {{"-dit", "-itd", "-dt"}, "-d alone runs the job in the background, without a terminal"},
    {{"-p", "-P", "--publish", "--expose"}, "the job's ports are the host's, so leave it out"},
    {{"--privileged"}, "the nearest is --cap-add ALL --seccomp off"},
    {{"--security-opt"}, "for a system call filter, use --seccomp off or --seccomp FILE"},
    {{"--mount"}, "use --volume SRC:DST[:ro] or --tmpfs DST"},
    {{"--entrypoint"}, "there is no image: put the command after the flags"},
    {{"--hostname"}, "the job keeps the host's name, which NCCL needs to find ranks on the same node"},
};

static bool fail_unknown_flag(const char *flag, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(docker_flags); i++)
        for (const char *const *docker = docker_flags[i].flags; *docker; docker++)
            if (equal(flag, *docker))
                return fail(err, "trainbox has no %s: %s", flag, docker_flags[i].advice);
    const char *nearest = option_nearest(flag + strspn(flag, "-"));
    if (nearest)
        return fail(err, "unknown flag '%.80s'; did you mean '--%s'?", flag, nearest);
    return fail(err,
                "unknown flag '%.80s'; see 'trainbox run --help'. The job's own flags go after its command",
                flag);
}

/* `value` is the text attached to the flag, as in "-m2g", or NULL. `*argv` points at the next word, and is
 * advanced if that is taken as the value. */
static bool add_flag(struct request *request, const struct run_option *option, const char *flag,
                     const char *value, char *const **argv, struct error *err)
{
    if (!value && option_is_switch(option))
        value = "true";
    if (!value && **argv && !starts_with(**argv, "--"))
        value = *(*argv)++;
    if (!value || *value == '\0') {
        fail(err, "%s needs a value: %s", flag, option->placeholder ? option->placeholder : "true|false");
        return option->cancellable && fail_advising(err, "--no-%s cancels a profile's", option->name);
    }
    if (option->cancellable && option->completion == COMPLETE_FILES && means_off(value))
        strings_printf(&request->warnings, "%s %s names the file ./%s; to have none, use --no-%s", flag,
                       value, value, option->name);
    request_add(request, (struct assignment){option, value, flag, {.layer = LAYER_FLAGS}});
    return true;
}

static bool add_long_flag(struct request *request, const char *word, char *const **argv, struct error *err)
{
    const struct run_option *cancelled =
        starts_with(word, "--no-") ? option_named(word + strlen("--no-")) : NULL;
    if (cancelled && cancelled->cancellable) {
        request_add(request, (struct assignment){cancelled, "", word, {.layer = LAYER_FLAGS}});
        return true;
    }
    cleanup_free char *flag = xstrndup(word, strcspn(word, "="));
    const struct run_option *option = option_named(flag + 2);
    if (!option || !(equal(flag + 2, option->name) || (option->alias && equal(flag + 2, option->alias))))
        return fail_unknown_flag(flag, err);
    const char *equals = strchr(word, '=');
    return add_flag(request, option, flag, equals ? equals + 1 : NULL, argv, err);
}

static const struct run_option *option_with_letter(char letter)
{
    for (size_t i = 0; i < option_count; i++)
        if (options[i].letter == letter)
            return &options[i];
    return NULL;
}

/* "-q", "-m 2g", "-m2g", "-m=2g" and "-qm2g" */
static bool add_short_flags(struct request *request, const char *word, char *const **argv, struct error *err)
{
    if (option_named(word + 1)) /* "-verbose" is not the volume "erbose" */
        return fail_unknown_flag(word, err);
    for (const char *at = word + 1; *at; at++) {
        const struct run_option *option = option_with_letter(*at);
        if (!option)
            return fail_unknown_flag(word, err);
        const bool takes_rest = at[1] == '=' || (at[1] && !option_is_switch(option));
        const char flag[] = {'-', *at, '\0'};
        if (takes_rest)
            return add_flag(request, option, flag, at + 1 + (at[1] == '='), argv, err);
        if (!add_flag(request, option, flag, NULL, argv, err))
            return false;
    }
    return true;
}

bool request_add_flags(struct request *request, char *const *argv, struct error *err)
{
    while (*argv && (*argv)[0] == '-' && (*argv)[1] != '\0') {
        const char *word = *argv++;
        if (equal(word, "--"))
            break;
        request->help = equal(word, "--help") || equal(word, "-h");
        if (request->help)
            return true;
        if (request->takes_json && equal(word, "--json"))
            request->json = true;
        else if (!(word[1] == '-' ? add_long_flag : add_short_flags)(request, word, &argv, err))
            return false;
    }
    for (; *argv; argv++) {
        strings_add(&request->command, *argv);
        request->command_origin = "command line";
    }
    return true;
}

/* An unknown TRAINBOX_* variable is not an error, and gets a warning only if it is close to an option's.
 * Kubernetes sets TRAINBOX_PORT and the like when a service is named trainbox, and an outer box sets
 * TRAINBOX_BOX and TRAINBOX_ATTEMPT. */
static void warn_if_mistyped(struct request *request, const char *variable)
{
    const char *nearest = option_nearest(variable + strlen(VARIABLE_PREFIX));
    if (nearest)
        strings_printf(&request->warnings, "%s is not a setting and is ignored; did you mean %s?", variable,
                       option_variable(nearest).text);
}

static const struct run_option *option_of_variable(const char *variable)
{
    const char *name = variable + strlen(VARIABLE_PREFIX);
    const struct run_option *option = option_named(name);
    return option && equal(variable, option_variable(name).text) ? option : NULL;
}

/* If both TRAINBOX_SHM and its alias TRAINBOX_SHM_SIZE are set, the main name wins. Otherwise the order of
 * the environment, which the user does not control, would decide. */
static bool is_overridden_alias(const struct run_option *option, const char *variable)
{
    const struct variable_name own = option_variable(option->name);
    const char *value = getenv(own.text);
    return !equal(variable, own.text) && value && *value;
}

/* `entry` is NAME=VALUE. For a repeatable option, each line of the value is one item. */
static void add_variable(struct request *request, const char *entry)
{
    cleanup_free char *variable = xstrdup(entry);
    char *rest = variable;
    strsep(&rest, "=");
    if (!rest || *rest == '\0')
        return;
    const struct run_option *option = option_of_variable(variable);
    if (!option)
        warn_if_mistyped(request, variable);
    if (!option || is_overridden_alias(option, variable))
        return;
    while (rest) {
        const char *value = strsep(&rest, option->repeatable ? "\n" : "");
        if (*value)
            request_add(request, (struct assignment){option, value, variable, {.layer = LAYER_VARIABLES}});
    }
}

void request_add_variables(struct request *request, char *const *environment)
{
    for (; environment && *environment; environment++)
        if (starts_with(*environment, VARIABLE_PREFIX))
            add_variable(request, *environment);
}

void settings_unset_variables(void)
{
    for (size_t i = 0; i < option_count; i++) {
        unsetenv(option_variable(options[i].name).text);
        if (options[i].alias)
            unsetenv(option_variable(options[i].alias).text);
    }
}
