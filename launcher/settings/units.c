#include "settings/units.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"
#include "settings/spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>

enum { STANDARD_SIGNALS = 31 };

/* The number digits / scale. A double would not give large sizes to the exact byte. */
struct decimal {
    uint64_t digits, scale;
};

struct unit {
    uint64_t factor;
    const char *spellings[6];
};

static const struct unit size_units[] = {
    {GIB, {"g", "gb", "gi", "gib"}},
    {MIB, {"m", "mb", "mi", "mib"}},
    {KIB, {"k", "kb", "ki", "kib"}},
    {GIB << 10, {"t", "tb", "ti", "tib"}},
    {GIB << 20, {"p", "pb", "pi", "pib"}},
    {1, {"b", "byte", "bytes"}},
    {0},
};

static const struct unit time_units[] = {
    {SECOND_MS, {"s", "sec", "secs", "second", "seconds"}},
    {MINUTE_MS, {"m", "min", "mins", "minute", "minutes"}},
    {HOUR_MS, {"h", "hr", "hrs", "hour", "hours"}},
    {24 * HOUR_MS, {"d", "day", "days"}},
    {1, {"ms"}},
    {0},
};

bool means_on(const char *text)
{
    return word_index(text, (const char *const[]){"true", "yes", "on", "1", NULL}) >= 0;
}

bool means_off(const char *text)
{
    return word_index(text, (const char *const[]){"false", "no", "off", "none", "0", NULL}) >= 0;
}

bool means_unlimited(const char *text)
{
    return equal(text, "-1") || same_word(text, "unlimited");
}

/* Also skips no-break spaces, which come with text pasted from a web page. */
static const char *skip_spaces(const char *at)
{
    while (*at == ' ' || *at == '\t' || starts_with(at, "\xc2\xa0"))
        at += *at == '\xc2' ? 2 : 1;
    return at;
}

/* Reads a number and the spaces around it. Digits past the 18th after the point are dropped. */
static bool take_decimal(const char **cursor, struct decimal *number)
{
    const char *at = skip_spaces(*cursor);
    bool in_fraction = false, any_digit = false;
    *number = (struct decimal){.scale = 1};
    for (; isdigit((uint8_t)*at) || (*at == '.' && !in_fraction); at++) {
        in_fraction = in_fraction || *at == '.';
        if (*at == '.')
            continue;
        any_digit = true;
        if (number->digits < UINT64_MAX / 10 && number->scale < UINT64_MAX / 100) {
            number->digits = number->digits * 10 + (uint64_t)(*at - '0');
            number->scale *= in_fraction ? 10 : 1;
        } else if (!in_fraction) {
            number->digits = UINT64_MAX;
        } else if (number->digits == 0 && *at != '0') {
            number->digits = 1; /* a tiny number must not become 0, which often means "no limit" */
        }
    }
    *cursor = skip_spaces(at);
    return any_digit && *at != '.' && *at != ',';
}

/* Rounds up, and saturates at UINT64_MAX. */
static uint64_t multiply(struct decimal number, uint64_t factor)
{
    const unsigned __int128 product =
        ((unsigned __int128)number.digits * factor + number.scale - 1) / number.scale;
    return product > UINT64_MAX ? UINT64_MAX : (uint64_t)product;
}

/* Reads the unit name at `*cursor`, and gives its size in bytes or milliseconds as `*factor`. */
static bool take_unit(const char **cursor, const struct unit *units, uint64_t *factor, struct error *err)
{
    size_t length = 0;
    while (isalpha((uint8_t)(*cursor)[length]))
        length++;
    cleanup_free char *word = xstrndup(*cursor, length);
    *cursor = skip_spaces(*cursor + length);
    CLEANUP(strings_free) struct strings known = {0};
    for (const struct unit *unit = units; unit->factor; unit++) {
        *factor = unit->factor;
        if (word_index(word, unit->spellings) >= 0)
            return true;
        for (const char *const *spelling = unit->spellings; *spelling; spelling++)
            strings_add(&known, *spelling);
    }
    return fail_unknown(err, "unit", word, (const char *const *)known.items);
}

bool parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count, struct error *err)
{
    if (parse_uint64(text, count) && *count >= least && *count <= most)
        return true;
    return fail(err, "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64, text, least, most);
}

bool parse_decimal(const char *text, double *number, struct error *err)
{
    const char *rest = text;
    struct decimal decimal;
    if (!take_decimal(&rest, &decimal) || *rest != '\0')
        return fail(err, "'%.80s' is not a number such as 4 or 0.5", text);
    *number = (double)decimal.digits / (double)decimal.scale;
    return true;
}

static bool share_of_memory(struct decimal percent, usable_memory_fn *usable_memory, uint64_t *bytes,
                            struct error *err)
{
    if (multiply(percent, 1) > 100)
        return fail(err, "a percentage of the memory cannot be more than 100%%");
    const uint64_t usable = usable_memory();
    if (usable == 0)
        return fail(err, "cannot tell how much memory there is; give a size, not a percentage");
    const uint64_t hundredths = multiply(percent, usable);
    *bytes = hundredths / 100 + (hundredths % 100 != 0);
    return true;
}

static bool fail_size(const char *text, struct error *err)
{
    return fail(err, "'%.80s' is not a size such as 512m, 1.5g or 50%%", text);
}

bool parse_size(const char *text, usable_memory_fn *usable_memory, uint64_t *bytes, struct error *err)
{
    const char *rest = text;
    struct decimal number;
    if (!take_decimal(&rest, &number))
        return fail_size(text, err);
    if (*rest == '%' && *skip_spaces(rest + 1) == '\0')
        return share_of_memory(number, usable_memory, bytes, err);
    const bool bare = !isalpha((uint8_t)*rest);
    uint64_t factor = 1;
    if (!bare && !take_unit(&rest, size_units, &factor, err))
        return false;
    if (*rest != '\0')
        return fail_size(text, err);
    *bytes = multiply(number, factor);
    if (bare && *bytes > 0 && *bytes < MIB)
        return fail(err, "%.80s without a unit means bytes; did you mean '%.80s%c'?", text, text,
                    *bytes < 500 ? 'g' : 'm');
    return *bytes <= LARGEST_SIZE || fail(err, "'%.80s' is more than the largest size, 1 EiB", text);
}

static bool fail_too_long(const char *text, struct error *err)
{
    return fail(err, "'%.80s' is more than the longest duration, 3650 days", text);
}

/* Slurm's H:M:S, D-H, D-H:M and D-H:M:S. Its M:S is refused, because on a clock that means H:M. */
static bool parse_slurm_time(const char *text, int64_t *milliseconds, struct error *err)
{
    static const uint64_t units[] = {24 * HOUR_MS, HOUR_MS, MINUTE_MS, SECOND_MS};
    cleanup_free char *copy = xstrdup(text);
    char *rest = copy;
    const bool has_days = strchr(text, '-');
    uint64_t fields[COUNT_OF(units)] = {0};
    size_t next = has_days ? 0 : 1;
    for (; rest; next++)
        if (next == COUNT_OF(units) || !parse_uint64(strsep(&rest, next == 0 ? "-" : ":"), &fields[next]))
            return fail(err, "'%.80s' is not a duration such as 90s, 1h30m, 12:00:00 or 2-00:00:00", text);
    if (!has_days && next < COUNT_OF(units))
        return fail(err,
                    "'%.80s' is ambiguous, since Slurm reads minutes and seconds where a clock has hours and "
                    "minutes; write %" PRIu64 "h%" PRIu64 "m or %" PRIu64 "m%" PRIu64 "s",
                    text, fields[1], fields[2], fields[1], fields[2]);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (fields[i] > (uint64_t)(LONGEST_DURATION_MS - *milliseconds) / units[i])
            return fail_too_long(text, err);
        *milliseconds += (int64_t)(fields[i] * units[i]);
    }
    return true;
}

bool parse_duration(const char *text, int64_t *milliseconds, struct error *err)
{
    const char *rest = text;
    *milliseconds = 0;
    const size_t digits = strspn(text, "0123456789");
    if (digits > 0 && (text[digits] == ':' || text[digits] == '-'))
        return parse_slurm_time(text, milliseconds, err);
    for (bool first = true; first || *rest; first = false) {
        struct decimal number;
        uint64_t factor = SECOND_MS;
        if (!take_decimal(&rest, &number) || !(isalpha((uint8_t)*rest) || (first && *rest == '\0')))
            return fail(err, "'%.80s' is not a duration such as 500ms, 90s or 1h30m", text);
        if (*rest && !take_unit(&rest, time_units, &factor, err))
            return false;
        const uint64_t part = multiply(number, factor);
        if (part > (uint64_t)(LONGEST_DURATION_MS - *milliseconds))
            return fail_too_long(text, err);
        *milliseconds += (int64_t)part;
    }
    return true;
}

/* "RTMIN", "RTMIN+3" or "RTMAX-1"; 0 for anything else. */
static int realtime_signal(const char *name)
{
    const bool upward = strncasecmp(name, "RTMIN", 5) == 0;
    if (!upward && strncasecmp(name, "RTMAX", 5) != 0)
        return 0;
    uint64_t offset = 0;
    if (name[5] && (name[5] != (upward ? '+' : '-') || !parse_uint64(name + 6, &offset)))
        return 0;
    if (offset > (uint64_t)(SIGRTMAX - SIGRTMIN))
        return 0;
    return upward ? SIGRTMIN + (int)offset : SIGRTMAX - (int)offset;
}

bool parse_signal(const char *text, int *signal, struct error *err)
{
    uint64_t number = 0;
    if (parse_uint64(text, &number)) {
        *signal = number <= (uint64_t)SIGRTMAX ? (int)number : 0;
        if (*signal > 0 && (*signal <= STANDARD_SIGNALS || *signal >= SIGRTMIN))
            return true;
        return fail(err, "no signal has the number %.80s; use a name such as TERM", text);
    }
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    const char *names[STANDARD_SIGNALS + 1] = {0};
    for (int i = 0; i < STANDARD_SIGNALS; i++)
        names[i] = sigabbrev_np(i + 1);
    *signal = word_index(name, names) + 1;
    if (*signal == 0)
        *signal = realtime_signal(name);
    return *signal > 0 || fail_unknown(err, "signal", name, names);
}
