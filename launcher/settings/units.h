/* Numbers, sizes, durations, switches and signals, as people write them. Letter case never matters. */
#pragma once

#include "base/clock.h"
#include "settings/settings.h"

#define LARGEST_SIZE ((uint64_t)1 << 60)
#define LONGEST_DURATION_MS (HOUR_MS * 24 * 3650)

/* true, yes, on or 1 */
bool means_on(const char *text);
/* false, no, off, none or 0 */
bool means_off(const char *text);
/* unlimited or -1 */
bool means_unlimited(const char *text);

bool parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count, struct error *err);
/* Digits with at most one point: no sign, exponent, "nan" or "inf". */
bool parse_decimal(const char *text, double *number, struct error *err);
/* "15g", "1.5 GiB", "50%". Only an explicit zero gives 0. */
bool parse_size(const char *text, usable_memory_fn *usable_memory, uint64_t *bytes, struct error *err);
/* "90", "500ms", "1h30m". Only an explicit zero gives 0. */
bool parse_duration(const char *text, int64_t *milliseconds, struct error *err);
/* "TERM", "SIGTERM", "15", "RTMIN+3" */
bool parse_signal(const char *text, int *signal, struct error *err);
