#include "settings/settings.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/values.h"

static void *field_of(const struct run_option *option, struct settings *settings)
{
    return (char *)settings + option->field;
}

static bool read_value(const struct assignment *assignment, usable_memory_fn *usable_memory,
                       struct settings *settings, struct strings *warnings, struct error *err)
{
    const struct run_option *option = assignment->option;
    const struct reading reading = {option,        assignment->value, assignment->source,
                                    usable_memory, settings,          field_of(option, settings),
                                    warnings};
    return (option->read ? option->read : option->type->read)(&reading, err);
}

/* Resets `settings`, and reads the default of each option that `request` does not set. */
static void read_defaults(const struct request *request, struct settings *settings)
{
    *settings = (struct settings){.swap = SWAP_UNLIMITED};
    for (const struct run_option *option = options; option < options + option_count; option++) {
        const struct assignment assignment = {.option = option, .value = option->default_value};
        struct error ignored; /* a unit test reads every default */
        if (option->default_value && !request_winner(request, option->name))
            read_value(&assignment, NULL, settings, NULL, &ignored);
    }
}

void settings_defaults(struct settings *settings)
{
    read_defaults(&(struct request){0}, settings);
}

/* An overruled value is not read, so that a flag can replace a profile's path that this machine lacks. */
static bool read_values(const struct request *request, usable_memory_fn *usable_memory,
                        struct settings *settings, struct strings *warnings, struct error *err)
{
    if (request->assignments.count > MOST_VALUES)
        return fail(err, "flags, variables and profiles can give at most %d values in all", MOST_VALUES);
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *assignment = &request->assignments.items[i];
        if (!request_uses(request, assignment) || is_cancelled(assignment))
            continue;
        /* Refused before it is read, because a reader may open the files that the value names. */
        if (assignment->source.found && !assignment->option->found_profile)
            return fail_found_profile(request, assignment, "set this option", err);
        if (!read_value(assignment, usable_memory, settings, warnings, err))
            return fail_at(err, assignment);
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

/* --swap and --memory-swap are both read into `swap`. This turns whichever won into the swap alone. */
static bool settle_swap(const struct request *request, struct settings *settings, struct error *err)
{
    const struct assignment *swap = request_winner(request, "swap");
    const struct assignment *total = request_winner(request, "memory-swap");
    if (swap && layer_of(swap) == layer_of(total))
        return fail(err, "swap is given twice, by %s and by %s; keep one", swap->origin, total->origin);
    if (layer_of(swap) > layer_of(total))
        return true;
    /* As in Docker, --memory-swap 0 is the same as not giving it. */
    if (!total || settings->swap == 0) {
        settings->swap = settings->memory ? 0 : SWAP_UNLIMITED;
        return true;
    }
    return settings->swap == SWAP_UNLIMITED || subtract_memory(settings, err) || fail_at(err, total);
}

/* If both --quiet and --verbose are on, the stronger source wins, and --verbose wins a tie. */
static void settle_verbosity(const struct request *request, struct settings *settings)
{
    if (!settings->quiet || !settings->verbose)
        return;
    settings->quiet =
        layer_of(request_winner(request, "quiet")) > layer_of(request_winner(request, "verbose"));
    settings->verbose = !settings->quiet;
}

/* Whether `path` lies under a volume or tmpfs, so that it need not exist on the host. */
static bool is_under_mount(const struct settings *settings, const char *path)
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

static bool check_shm_uncovered(const struct request *request, const struct settings *settings,
                                struct error *err)
{
    if (settings->shm.mode != SHM_SIZED || !replaces_dev_shm(settings))
        return true;
    fail(err, "a volume or tmpfs at /dev/shm would cover the one of this size; drop it, or use --shm host");
    return fail_at(err, request_winner(request, "shm"));
}

static bool settle_workdir(const struct request *request, struct settings *settings, struct error *err)
{
    const struct assignment *workdir = request_winner(request, "workdir");
    if (!workdir && request->command_folder)
        settings->workdir = xstrdup(request->command_folder);
    if (!workdir || is_under_mount(settings, settings->workdir))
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
    CLEANUP(strings_free) struct strings warnings = {0};
    read_defaults(request, settings);
    for (size_t i = 0; i < request->command.count; i++)
        strings_add(&settings->command, request->command.items[i]);
    if (!read_values(request, usable_memory, settings, &warnings, err) ||
        !request_check_trust(request, settings, err))
        return false;
    request_record_bounds(request, settings);
    settle_verbosity(request, settings);
    if (!settle_swap(request, settings, err) || !settle_workdir(request, settings, err) ||
        !check_shm_uncovered(request, settings, err))
        return false;
    if (request->distrusted && !settings->quiet)
        log_warning("%s", request->distrusted);
    for (size_t i = 0; i < request->warnings.count && !settings->quiet; i++)
        log_warning("%s", request->warnings.items[i]);
    for (size_t i = 0; i < warnings.count && !settings->quiet; i++)
        log_warning("%s", warnings.items[i]);
    return true;
}

bool settings_load(char *const *argv, usable_memory_fn *usable_memory, struct settings *settings, bool *help,
                   struct error *err)
{
    CLEANUP(request_free) struct request request = {0};
    *settings = (struct settings){0};
    const bool gathered = request_gather(&request, argv, err);
    *help = request.help;
    return gathered && (request.help || request_resolve(&request, usable_memory, settings, err));
}

void settings_free(struct settings *settings)
{
    for (const struct run_option *option = options; option < options + option_count; option++) {
        value_destructor *destroy = option->free ? option->free : option->type->free;
        if (destroy)
            destroy(field_of(option, settings));
    }
    /* These belong to no option's row. */
    strings_free(&settings->command);
    strings_free(&settings->env_defaults);
    free(settings->workdir_bound);
    free(settings->found_folder);
    *settings = (struct settings){0};
}

/* Where the option's value came from. A repeatable option has several origins, listed weakest first. */
static json_t *describe_origin(const struct request *request, const struct run_option *option)
{
    CLEANUP(text_free) struct text origins = {0};
    const char *last = "";
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *next = &request->assignments.items[i];
        const char *also_sets = next->option->also_sets;
        const bool sets_option = next->option == option || (also_sets && equal(also_sets, option->name));
        if (!sets_option || equal(next->origin, last) || !request_uses(request, next))
            continue;
        text_printf(&origins, "%s%s", *last ? ", " : "", next->origin);
        last = next->origin;
    }
    /* Without --workdir, a profile's `command` chooses the working folder: see settle_workdir(). */
    if (equal(option->name, "workdir") && !*last && request->command_folder)
        return json_from_text(request->command_origin);
    return json_from_text(*last ? origins.data : "default");
}

json_t *settings_describe(const struct request *request, const struct settings *settings)
{
    json_t *all = json_object();
    for (const struct run_option *option = options; option < options + option_count; option++) {
        const struct resolved resolved = {option, request, settings, (const char *)settings + option->field,
                                          NULL};
        json_t *value = (option->describe ? option->describe : option->type->describe)(&resolved);
        json_object_set_new(all, option->name,
                            json_pack("{so,so}", "value", value, "from", describe_origin(request, option)));
    }
    const char *origin = request->command_origin ? request->command_origin : "default";
    json_object_set_new(
        all, "command",
        json_pack("{so,so}", "value", json_from_strings(&settings->command), "from", json_from_text(origin)));
    return all;
}
