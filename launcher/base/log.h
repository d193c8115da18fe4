/* Messages on stderr. Each begins "trainbox:", and control characters in it are escaped.
 *
 * If stderr is blocked, a message waits a few seconds. Later ones are then dropped until it drains. Even that
 * wait is too long for a loop that forwards signals or answers brokered calls, so those never log while the
 * job runs. */
#pragma once

#include "base/error.h"

enum log_level { LOG_QUIET, LOG_NORMAL, LOG_VERBOSE };

void log_set_level(enum log_level level);
/* Marks later messages as "trainbox: rank N: ...". */
void log_set_rank(int rank);

void log_error(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_verbose(const char *format, ...) PRINTF_LIKE(1);

/* A message of several lines, shown from `level` up. Only the first gets the prefix. Text from outside must
 * have gone in through text_append_printable(), or it could start a line of its own. */
void log_lines(enum log_level level, const char *lines);
