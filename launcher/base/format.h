/* Sizes, durations and signals, as messages show them. */
#pragma once

#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* Returned by value, for use within one call: log_warning("%s", format_size(bytes).text). */
struct label {
    char text[32];
};

struct label format_size(uint64_t bytes);           /* "28.9 GiB" */
struct label format_size_flag(uint64_t bytes);      /* "29g": rounded up, to be typed after a flag */
struct label format_duration(int64_t milliseconds); /* "3m12s" */
struct label format_signal(int signal);             /* "SIGTERM" */
/* Milliseconds since 1970, in local time. */
struct label format_time(int64_t at);      /* "2026-01-31 17:05" */
struct label format_time_word(int64_t at); /* "20260131-170559", for a file's name */
