/* The list options whose items have a syntax of their own: --volume, --tmpfs, --ulimit, --cap-add and
 * --cap-drop. */
#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

enum { MOST_MOUNTS = 1024 };

static bool check_target(const char *written, const char *target, struct error *err)
{
    cleanup_free char *with_slash = xasprintf("%s/", target);
    if (!strchr("/.~", written[0]))
        return fail(err, "the destination '%.200s' must start with / or ./", written);
    if (equal(target, "/") || strstr(with_slash, "/../"))
        return fail(err, "the destination '%.200s' can neither be / nor go through '..'", written);
    return true;
}

/* A later mount replaces an earlier one at the same place, so that a flag can overrule a profile. */
static void remove_mounts_at(struct settings *settings, const char *target)
{
    size_t kept = 0;
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume volume = settings->volumes.items[i];
        if (equal(volume.target, target))
            free(volume.source), free(volume.target);
        else
            settings->volumes.items[kept++] = volume;
    }
    settings->volumes.count = kept;
    kept = 0;
    for (size_t i = 0; i < settings->tmpfs.count; i++) {
        const struct tmpfs tmpfs = settings->tmpfs.items[i];
        if (equal(tmpfs.target, target))
            free(tmpfs.target);
        else
            settings->tmpfs.items[kept++] = tmpfs;
    }
    settings->tmpfs.count = kept;
}

/* Validates a mount's destination and drops any earlier mount there. Returns its absolute path, which the
 * caller frees, or NULL on failure. */
static char *prepare_target(const struct reading *reading, const char *written, struct error *err)
{
    cleanup_free char *target = resolve_path(reading, written, err);
    if (!target || !check_target(written, target, err))
        return NULL;
    remove_mounts_at(reading->settings, target);
    if (reading->settings->volumes.count + reading->settings->tmpfs.count < MOST_MOUNTS)
        return xstrdup(target);
    fail(err, "a box can have at most %d volumes and tmpfs folders", MOST_MOUNTS);
    return NULL;
}

bool read_volume(const struct reading *reading, struct error *err)
{
    static const char *const modes[] = {"rw", "ro", NULL};
    cleanup_free char *copy = xstrdup(reading->text);
    char *mode = copy;
    const char *from = strsep(&mode, ":"), *to = strsep(&mode, ":");
    if (!to || !*from || !*to || word_index(to, modes) >= 0)
        return fail(err, "'%.200s' is not SRC:DST[:ro], such as /mnt/data:/data:ro", reading->text);
    if (mode && word_index(mode, modes) < 0)
        return fail(err, "unknown mode '%.80s'; use ro or rw", mode);
    cleanup_free char *source = resolve_path(reading, from, err);
    if (!source)
        return false;
    if (access(source, F_OK) != 0)
        return fail_errno(err, "cannot use %.400s", source);
    char *target = prepare_target(reading, to, err);
    if (target)
        LIST_APPEND(
            &reading->settings->volumes,
            ((struct volume){xstrdup(source), target, mode && same_word(mode, "ro"), reading->source.found}));
    return target != NULL;
}

json_t *describe_volumes(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    json_t *list = json_array();
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        json_array_append_new(list,
                              json_pack("{so,so,sb}", "source", json_from_text(volume->source), "target",
                                        json_from_text(volume->target), "read-only", volume->read_only));
    }
    return list;
}

void free_volumes(void *field)
{
    const struct volume_list *volumes = field;
    for (size_t i = 0; i < volumes->count; i++) {
        free(volumes->items[i].source);
        free(volumes->items[i].target);
    }
    free(volumes->items);
}

static bool read_tmpfs_option(const struct reading *reading, const char *option, uint64_t *size,
                              struct error *err)
{
    /* Docker's tmpfs options that describe what trainbox does anyway. They are accepted and ignored. */
    static const char *const implied[] = {"rw", "exec", "nosuid", "nodev", "mode=1777", NULL};
    if (word_index(option, implied) >= 0)
        return true;
    if (strncasecmp(option, "size=", strlen("size=")) != 0)
        return fail(err, "unknown option '%.80s'; write DST or DST:size=SIZE", option);
    return parse_size(option + strlen("size="), reading->usable_memory, size, err) &&
           (*size > 0 || fail(err, "the size cannot be 0"));
}

bool read_tmpfs(const struct reading *reading, struct error *err)
{
    cleanup_free char *written = xstrdup(reading->text);
    char *rest = written;
    strsep(&rest, ":");
    struct tmpfs tmpfs = {.found = reading->source.found};
    while (rest)
        if (!read_tmpfs_option(reading, strsep(&rest, ","), &tmpfs.size, err))
            return false;
    tmpfs.target = prepare_target(reading, written, err);
    if (tmpfs.target)
        LIST_APPEND(&reading->settings->tmpfs, tmpfs);
    return tmpfs.target != NULL;
}

json_t *describe_tmpfs(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    json_t *list = json_array();
    for (size_t i = 0; i < settings->tmpfs.count; i++) {
        const struct tmpfs *tmpfs = &settings->tmpfs.items[i];
        json_array_append_new(list, json_pack("{so,so}", "target", json_from_text(tmpfs->target), "size",
                                              tmpfs->size ? json_amount(tmpfs->size) : json_null()));
    }
    return list;
}

void free_tmpfs(void *field)
{
    const struct tmpfs_list *tmpfs = field;
    for (size_t i = 0; i < tmpfs->count; i++)
        free(tmpfs->items[i].target);
    free(tmpfs->items);
}

static bool is_in_bytes(int resource)
{
    return resource == RLIMIT_AS || resource == RLIMIT_CORE || resource == RLIMIT_DATA ||
           resource == RLIMIT_FSIZE || resource == RLIMIT_MEMLOCK || resource == RLIMIT_MSGQUEUE ||
           resource == RLIMIT_RSS || resource == RLIMIT_STACK;
}

/* A shell's `ulimit` counts these in KiB, but --ulimit counts in bytes. A number copied from a shell would be
 * so small that the job crashes as it starts. */
static bool is_meant_in_kib(int resource, uint64_t bare_number)
{
    return (resource == RLIMIT_STACK || resource == RLIMIT_AS || resource == RLIMIT_DATA) &&
           bare_number > 0 && bare_number < MIB;
}

static bool read_bound(const struct reading *reading, int resource, const char *text, rlim_t *bound,
                       struct error *err)
{
    uint64_t value = RLIM_INFINITY;
    bool valid = means_unlimited(text) || parse_uint64(text, &value);
    if (valid && is_meant_in_kib(resource, value))
        return fail(err, "%.80s without a unit means bytes; did you mean '%.80sk'?", text, text);
    if (!valid && is_in_bytes(resource))
        valid = parse_size(text, reading->usable_memory, &value, err);
    else if (!valid)
        fail(err, "'%.80s' is not a whole number", text);
    *bound = value;
    return valid || fail_advising(err, "'unlimited' lifts the limit");
}

bool read_ulimit(const struct reading *reading, struct error *err)
{
    cleanup_free char *name = xstrdup(reading->text);
    char *hard = name;
    strsep(&hard, "=");
    const char *soft = strsep(&hard, ":");
    if (!soft)
        return fail(err, "'%.80s' is not NAME=SOFT[:HARD], such as nofile=4096", name);
    const int resource = word_index(name, ulimit_names);
    if (resource < 0)
        return fail_unknown(err, "limit", name, ulimit_names);
    struct ulimit *limit = &reading->settings->ulimits[resource];
    limit->name = ulimit_names[resource];
    if (!read_bound(reading, resource, soft, &limit->value.rlim_cur, err) ||
        !read_bound(reading, resource, hard ? hard : soft, &limit->value.rlim_max, err))
        return false;
    return limit->value.rlim_cur <= limit->value.rlim_max ||
           fail(err, "the soft limit in '%.80s' is above the hard one", reading->text);
}

json_t *describe_ulimits(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    json_t *map = json_object();
    for (const struct ulimit *next = settings->ulimits; next < settings->ulimits + RLIM_NLIMITS; next++)
        if (next->name)
            json_object_set_new(map, next->name,
                                json_pack("{so,so}", "soft", json_amount(next->value.rlim_cur), "hard",
                                          json_amount(next->value.rlim_max)));
    return map;
}

static bool parse_capability(const char *text, uint64_t *bit, struct error *err)
{
    CLEANUP(strings_free) struct strings names = {0};
    capability_names(&names);
    const char *name = strncasecmp(text, "CAP_", 4) == 0 ? text + 4 : text;
    const int capability = word_index(name, (const char *const *)names.items);
    if (capability < 0)
        return fail_unknown(err, "capability", name, (const char *const *)names.items);
    *bit = (uint64_t)1 << capability;
    return true;
}

bool read_cap_add(const struct reading *reading, struct error *err)
{
    struct capability_changes *changes = &reading->settings->capabilities;
    uint64_t bit = 0;
    if (same_word(reading->text, "ALL")) {
        /* What is dropped by name stays dropped, as in Docker. */
        changes->add_all = true;
        changes->drop_all = false;
    } else if (!parse_capability(reading->text, &bit, err)) {
        return false;
    }
    changes->added |= bit;
    changes->dropped &= ~bit;
    return true;
}

bool read_cap_drop(const struct reading *reading, struct error *err)
{
    struct capability_changes *changes = &reading->settings->capabilities;
    uint64_t bit = 0;
    if (same_word(reading->text, "ALL"))
        *changes = (struct capability_changes){.drop_all = true, .dropped = changes->dropped};
    else if (!parse_capability(reading->text, &bit, err))
        return false;
    changes->dropped |= bit;
    changes->added &= ~bit;
    return true;
}

static json_t *capability_list(bool all, uint64_t set)
{
    CLEANUP(strings_free) struct strings names = {0};
    capability_names(&names);
    json_t *list = all ? json_pack("[s]", "ALL") : json_array();
    for (size_t i = 0; i < names.count; i++)
        if (set >> i & 1)
            json_array_append_new(list, json_string(names.items[i]));
    return list;
}

json_t *describe_cap_add(const struct resolved *resolved)
{
    const struct capability_changes *changes = resolved->field;
    return capability_list(changes->add_all, changes->added);
}

json_t *describe_cap_drop(const struct resolved *resolved)
{
    const struct capability_changes *changes = resolved->field;
    return capability_list(changes->drop_all, changes->dropped);
}
