#include "base/format.h"

#include "base/cleanup.h"
#include "base/error.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

PRINTF_LIKE(1) static struct label label(const char *format, ...)
{
    struct label result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

struct label format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1023.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    const bool whole = value >= 100 || (uint64_t)(value * 10 + 0.5) % 10 == 0;
    return label("%.*f %s", whole ? 0 : 1, value, units[unit]);
}

struct label format_size_flag(uint64_t bytes)
{
    const uint64_t unit = bytes >= GIB ? GIB : MIB;
    return label("%" PRIu64 "%c", bytes / unit + (bytes % unit != 0), unit == GIB ? 'g' : 'm');
}

/* The two largest units, without a trailing zero: "2h", not "2h0m". */
static struct label two_units(int64_t large, char large_unit, int64_t small, char small_unit)
{
    if (small == 0)
        return label("%" PRId64 "%c", large, large_unit);
    return label("%" PRId64 "%c%" PRId64 "%c", large, large_unit, small, small_unit);
}

struct label format_duration(int64_t milliseconds)
{
    const int64_t seconds = milliseconds / 1000;
    if (seconds < 1)
        return label("%" PRId64 "ms", milliseconds);
    if (seconds < 10 && milliseconds % 1000 >= 100)
        return label("%" PRId64 ".%" PRId64 "s", seconds, milliseconds % 1000 / 100);
    if (seconds < 60)
        return label("%" PRId64 "s", seconds);
    if (seconds < 3600)
        return two_units(seconds / 60, 'm', seconds % 60, 's');
    if (seconds < 86400)
        return two_units(seconds / 3600, 'h', seconds % 3600 / 60, 'm');
    return two_units(seconds / 86400, 'd', seconds % 86400 / 3600, 'h');
}

struct label format_signal(int signal)
{
    const char *name = sigabbrev_np(signal);
    if (name)
        return label("SIG%s", name);
    if (signal >= SIGRTMIN && signal <= SIGRTMAX)
        return label("SIGRTMIN+%d", signal - SIGRTMIN);
    return label("signal %d", signal);
}

static struct tm local_date(int64_t at)
{
    const time_t seconds = at / 1000;
    struct tm date = {0};
    localtime_r(&seconds, &date);
    return date;
}

struct label format_time(int64_t at)
{
    const struct tm date = local_date(at);
    struct label result = {""};
    strftime(result.text, sizeof result.text, "%F %R", &date);
    return result;
}

struct label format_time_word(int64_t at)
{
    const struct tm date = local_date(at);
    struct label result = {""};
    strftime(result.text, sizeof result.text, "%Y%m%d-%H%M%S", &date);
    return result;
}
