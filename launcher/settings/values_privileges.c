/* The values of --ulimit, --cap-add and --cap-drop. */
#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

static bool is_in_bytes(int resource)
{
    return resource == RLIMIT_AS || resource == RLIMIT_CORE || resource == RLIMIT_DATA ||
           resource == RLIMIT_FSIZE || resource == RLIMIT_MEMLOCK || resource == RLIMIT_MSGQUEUE ||
           resource == RLIMIT_RSS || resource == RLIMIT_STACK;
}

/* A shell's ulimit counts these in KiB. The same number in bytes would crash the job as it starts. */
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
