#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/text.h"
#include "settings/request.h"

static json_t *amount(uint64_t number)
{
    return number > INT64_MAX ? json_string("unlimited") : json_integer((json_int_t)number);
}

static json_t *limit(uint64_t number)
{
    return number ? amount(number) : json_null();
}

static json_t *fraction(double number)
{
    const json_int_t whole = (json_int_t)number;
    return (double)whole == number ? json_integer(whole) : json_real(number);
}

static json_t *ulimits(const struct settings *settings)
{
    json_t *map = json_object();
    for (const struct ulimit *next = settings->ulimits; next < settings->ulimits + RLIM_NLIMITS; next++)
        if (next->name)
            json_object_set_new(map, next->name,
                                json_pack("{so,so}", "soft", amount(next->value.rlim_cur), "hard",
                                          amount(next->value.rlim_max)));
    return map;
}

static void add_variables(json_t *map, const struct strings *variables, bool only_unset)
{
    for (size_t i = 0; i < variables->count; i++) {
        cleanup_free char *name = xstrndup(variables->items[i], strcspn(variables->items[i], "="));
        if (!only_unset || !getenv(name))
            json_object_set_new(map, name, json_from_text(variables->items[i] + strlen(name) + 1));
    }
}

static json_t *variables(const struct settings *settings)
{
    json_t *map = json_object();
    add_variables(map, &settings->env_defaults, true);
    add_variables(map, &settings->env, false);
    return map;
}

static json_t *volumes(const struct settings *settings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        json_array_append_new(list,
                              json_pack("{so,so,sb}", "source", json_from_text(volume->source), "target",
                                        json_from_text(volume->target), "read-only", volume->read_only));
    }
    return list;
}

static json_t *tmpfs_folders(const struct settings *settings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < settings->tmpfs.count; i++) {
        const struct tmpfs *tmpfs = &settings->tmpfs.items[i];
        json_array_append_new(
            list, json_pack("{so,so}", "target", json_from_text(tmpfs->target), "size", limit(tmpfs->size)));
    }
    return list;
}

static json_t *capabilities(bool all, uint64_t set)
{
    CLEANUP(strings_free) struct strings names = {0};
    capability_names(&names);
    json_t *list = all ? json_pack("[s]", "ALL") : json_array();
    for (size_t i = 0; i < names.count; i++)
        if (set >> i & 1)
            json_array_append_new(list, json_string(names.items[i]));
    return list;
}

static json_t *as_written(const struct request *request, enum option_id id)
{
    json_t *list = json_array();
    for (size_t i = 0; i < request->assignments.count; i++)
        if (request->assignments.items[i].option == &options[id])
            json_array_append_new(list, json_from_text(request->assignments.items[i].value));
    return list;
}

static json_t *memory_plus_swap(const struct settings *settings)
{
    if (settings->memory == 0)
        return json_null();
    return amount(settings->swap == SWAP_UNLIMITED ? SWAP_UNLIMITED : settings->memory + settings->swap);
}

/* clang-format off */
static json_t *own_value(const struct request *request, const struct settings *settings, enum option_id id)
{
    const char *const *words = options[id].words;
    const struct capability_changes *changes = &settings->capabilities;
    switch (id) {
    case OPTION_SHM:
        return settings->shm.mode == SHM_SIZED ? amount(settings->shm.size) : json_string(words[settings->shm.mode]);
    case OPTION_THREADS:
        return settings->threads.count ? amount(settings->threads.count) : json_string(words[settings->threads.mode]);
    case OPTION_SECCOMP:
        return json_from_text(settings->seccomp.file ? settings->seccomp.file : words[settings->seccomp.mode]);
    case OPTION_MEMORY:      return limit(settings->memory);
    case OPTION_SWAP:        return amount(settings->swap);
    case OPTION_MEMORY_SWAP: return memory_plus_swap(settings);
    case OPTION_PIDS_LIMIT:  return limit(settings->pids_limit);
    case OPTION_CPUS:        return settings->cpus > 0 ? fraction(settings->cpus) : json_null();
    case OPTION_CPUSET_CPUS: return json_from_text(settings->cpuset_cpus);
    case OPTION_ULIMIT:      return ulimits(settings);
    case OPTION_HEARTBEAT:   return json_from_text(settings->heartbeat);
    case OPTION_RESTART:     return amount(settings->restart);
    case OPTION_NAME:        return json_from_text(settings->name);
    case OPTION_REPORT:      return json_from_text(settings->report);
    case OPTION_ENV:         return variables(settings);
    case OPTION_WORKDIR:     return json_from_text(settings->workdir);
    case OPTION_USER:        return json_from_text(settings->user);
    case OPTION_VOLUME:      return volumes(settings);
    case OPTION_TMPFS:       return tmpfs_folders(settings);
    case OPTION_CAP_DROP:    return capabilities(changes->drop_all, changes->dropped);
    case OPTION_CAP_ADD:     return capabilities(changes->add_all, changes->added);
    case OPTION_PROFILE:     return json_from_text(request->profile);
    default:                 return as_written(request, id);
    }
}
/* clang-format on */

static json_t *value_of(const struct request *request, const struct settings *settings, enum option_id id)
{
    const struct run_option *option = &options[id];
    const void *field = (const char *)settings + option->field;
    switch (option->kind) {
    case KIND_SWITCH:
        return json_boolean(*(const bool *)field);
    case KIND_CHOICE:
        return json_string(option->words[*(const unsigned *)field]);
    case KIND_DURATION:
        /* A duration that can be "off" is so at 0. */
        if (*(const int64_t *)field == 0 && option->words[0])
            return json_null();
        return fraction((double)*(const int64_t *)field / SECOND_MS);
    case KIND_SIGNAL:
        return *(const int *)field ? json_string(format_signal(*(const int *)field).text) : json_null();
    default:
        return own_value(request, settings, id);
    }
}

static bool shapes(enum option_id given, enum option_id id)
{
    return given == id || (given == OPTION_ENV_FILE && id == OPTION_ENV) ||
           (given == OPTION_SWAP && id == OPTION_MEMORY_SWAP) ||
           (given == OPTION_MEMORY_SWAP && id == OPTION_SWAP);
}

/* A list has several origins, from the weakest to the strongest. */
static json_t *origin_of(const struct request *request, enum option_id id)
{
    CLEANUP(text_free) struct text origins = {0};
    const char *last = "";
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *next = &request->assignments.items[i];
        if (!shapes(option_id(next->option), id) || equal(next->origin, last) || !request_uses(request, next))
            continue;
        text_printf(&origins, "%s%s", *last ? ", " : "", next->origin);
        last = next->origin;
    }
    if (id == OPTION_WORKDIR && !*last && request->command_folder)
        return json_from_text(request->command_origin);
    return json_from_text(*last ? origins.data : "default");
}

json_t *settings_describe(const struct request *request, const struct settings *settings)
{
    json_t *all = json_object();
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        json_object_set_new(
            all, options[id].name,
            json_pack("{so,so}", "value", value_of(request, settings, id), "from", origin_of(request, id)));
    const char *origin = request->command_origin ? request->command_origin : "default";
    json_object_set_new(
        all, "command",
        json_pack("{so,so}", "value", json_from_strings(&settings->command), "from", json_from_text(origin)));
    return all;
}
