#include "settings/settings.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/values.h"

#include <signal.h>

void settings_defaults(struct settings *settings)
{
    *settings = (struct settings){
        .swap = SWAP_UNLIMITED,
        .stop_signal = SIGTERM,
        .stop_timeout_ms = 60 * SECOND_MS,
        .stall_ms = 10 * MINUTE_MS,
    };
}

/* An overruled value is not read, so that a flag can stand in for a path in the profile that this machine
 * lacks. */
static bool read_values(const struct request *request, struct reading reading, struct error *err)
{
    if (request->assignments.count > MOST_VALUES)
        return fail(err, "flags, variables and profiles can give at most %d values in all", MOST_VALUES);
    for (size_t i = 0; i < request->assignments.count; i++) {
        reading.assignment = &request->assignments.items[i];
        reading.text = reading.assignment->value;
        if (request_uses(request, reading.assignment) && !read_value(&reading, err))
            return fail_at(err, reading.assignment);
    }
    return true;
}

static bool subtract_memory(struct settings *settings, struct error *err)
{
    if (settings->memory == 0)
        return fail(err, "it counts memory plus swap, so it needs --memory too");
    if (settings->swap < settings->memory)
        return fail(err,
                    "it counts memory plus swap, so it cannot be below the memory limit of %s; for swap "
                    "alone use --swap",
                    format_size(settings->memory).text);
    settings->swap -= settings->memory;
    return true;
}

static bool settle_swap(const struct request *request, struct settings *settings, struct error *err)
{
    const struct assignment *swap = request_winner(request, OPTION_SWAP);
    const struct assignment *total = request_winner(request, OPTION_MEMORY_SWAP);
    if (swap && layer_of(swap) == layer_of(total))
        return fail(err, "swap is given twice, by %s and by %s; keep one", swap->origin, total->origin);
    if (layer_of(swap) > layer_of(total))
        return true;
    /* Docker takes --memory-swap 0 for no flag at all. */
    if (!total || settings->swap == 0) {
        settings->swap = settings->memory ? 0 : SWAP_UNLIMITED;
        return true;
    }
    return settings->swap == SWAP_UNLIMITED || subtract_memory(settings, err) || fail_at(err, total);
}

static void settle_verbosity(const struct request *request, struct settings *settings)
{
    if (!settings->quiet || !settings->verbose)
        return;
    settings->quiet =
        layer_of(request_winner(request, OPTION_QUIET)) > layer_of(request_winner(request, OPTION_VERBOSE));
    settings->verbose = !settings->quiet;
}

static bool is_only_in_box(const struct settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->volumes.count; i++)
        if (path_within(path, settings->volumes.items[i].target))
            return true;
    for (size_t i = 0; i < settings->tmpfs.count; i++)
        if (path_within(path, settings->tmpfs.items[i].target))
            return true;
    return false;
}

static bool replaces_dev_shm(const struct settings *settings)
{
    for (size_t i = 0; i < settings->volumes.count; i++)
        if (equal(settings->volumes.items[i].target, "/dev/shm"))
            return !equal(settings->volumes.items[i].source, "/dev/shm");
    for (size_t i = 0; i < settings->tmpfs.count; i++)
        if (equal(settings->tmpfs.items[i].target, "/dev/shm"))
            return true;
    return false;
}

static bool check_shm(const struct request *request, const struct settings *settings, struct error *err)
{
    if (settings->shm.mode != SHM_SIZED || !replaces_dev_shm(settings))
        return true;
    fail(err, "a volume or tmpfs at /dev/shm would cover the one of this size; drop it, or use --shm host");
    return fail_at(err, request_winner(request, OPTION_SHM));
}

static bool settle_workdir(const struct request *request, struct settings *settings, struct error *err)
{
    const struct assignment *workdir = request_winner(request, OPTION_WORKDIR);
    if (!workdir && request->command_folder)
        settings->workdir = xstrdup(request->command_folder);
    if (!workdir || is_only_in_box(settings, settings->workdir))
        return true;
    cleanup_free char *as_folder = xasprintf("%s/", settings->workdir);
    if (access(as_folder, F_OK) == 0)
        return true;
    fail_errno(err, "cannot start in %.400s", settings->workdir);
    return fail_at(err, workdir);
}

bool request_gather(struct request *request, char *const *argv, struct error *err)
{
    if (!request_add_flags(request, argv, err))
        return false;
    if (request->help)
        return true;
    request_add_variables(request, environ);
    return request_add_profile(request, err);
}

bool request_resolve(const struct request *request, usable_memory_fn *usable_memory,
                     struct settings *settings, struct error *err)
{
    const struct reading reading = {.usable_memory = usable_memory, .settings = settings};
    settings_defaults(settings);
    for (size_t i = 0; i < request->command.count; i++)
        strings_add(&settings->command, request->command.items[i]);
    if (!read_values(request, reading, err) || !request_check_trust(request, settings, err))
        return false;
    request_bound_workdir(request, settings);
    settle_verbosity(request, settings);
    if (!settle_swap(request, settings, err) || !settle_workdir(request, settings, err) ||
        !check_shm(request, settings, err))
        return false;
    if (request->distrusted && !settings->quiet)
        log_warning("%s", request->distrusted);
    for (size_t i = 0; i < request->warnings.count && !settings->quiet; i++)
        log_warning("%s", request->warnings.items[i]);
    return true;
}

bool settings_load(char *const *argv, usable_memory_fn *usable_memory, struct settings *settings, bool *help,
                   struct error *err)
{
    CLEANUP(request_free) struct request request = {0};
    settings_defaults(settings);
    const bool gathered = request_gather(&request, argv, err);
    *help = request.help;
    return gathered && (request.help || request_resolve(&request, usable_memory, settings, err));
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < settings->volumes.count; i++) {
        free(settings->volumes.items[i].source);
        free(settings->volumes.items[i].target);
    }
    for (size_t i = 0; i < settings->tmpfs.count; i++)
        free(settings->tmpfs.items[i].target);
    void *const owned[] = {settings->cpuset_cpus, settings->heartbeat,    settings->name,
                           settings->report,      settings->workdir,      settings->workdir_bound,
                           settings->user,        settings->seccomp.file, settings->volumes.items,
                           settings->tmpfs.items};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    strings_free(&settings->command);
    strings_free(&settings->env);
    strings_free(&settings->env_defaults);
    settings_defaults(settings);
}
