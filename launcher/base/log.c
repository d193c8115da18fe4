#include "base/log.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

enum { TIMEOUT_MS = 3000 };

static enum log_level shown_level = LOG_NORMAL;
static int shown_rank = -1;

void log_set_level(enum log_level level)
{
    shown_level = level;
}

void log_set_rank(int rank)
{
    shown_rank = rank;
}

/* We cannot set O_NONBLOCK on stderr, because the job shares the open file and would get it too. Instead we
 * poll first: a pipe that is writable takes PIPE_BUF bytes without blocking. */
static void write_without_hanging(const char *bytes, size_t length)
{
    static bool blocked;
    while (length > 0) {
        struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
        blocked = TEMP_FAILURE_RETRY(poll(&output, 1, blocked ? 0 : TIMEOUT_MS)) == 0;
        if (blocked)
            return;
        const size_t piece = length < PIPE_BUF ? length : PIPE_BUF;
        const ssize_t written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, bytes, piece));
        if (written <= 0)
            return;
        bytes += written;
        length -= (size_t)written;
    }
}

static void start_message(struct text *message)
{
    text_printf(message, "trainbox: ");
    if (shown_rank >= 0)
        text_printf(message, "rank %d: ", shown_rank);
}

static void add_line(struct text *message, const char *line)
{
    text_append_printable(message, line);
    text_append(message, "\n", 1);
}

__attribute__((format(printf, 2, 0))) static void log_line(enum log_level level, const char *format,
                                                           va_list args)
{
    if (level > shown_level)
        return;
    char line[4096];
    vsnprintf(line, sizeof line, format, args);
    CLEANUP(text_free) struct text message = {0};
    start_message(&message);
    add_line(&message, line);
    write_without_hanging(message.data, message.length);
}

#define LOG_LINE(level, format)                                                                              \
    do {                                                                                                     \
        va_list args;                                                                                        \
        va_start(args, format);                                                                              \
        log_line(level, format, args);                                                                       \
        va_end(args);                                                                                        \
    } while (0)

void log_error(const char *format, ...)
{
    LOG_LINE(LOG_QUIET, format);
}

void log_warning(const char *format, ...)
{
    LOG_LINE(LOG_NORMAL, format);
}

void log_verbose(const char *format, ...)
{
    LOG_LINE(LOG_VERBOSE, format);
}

void log_lines(enum log_level level, const char *lines)
{
    if (level > shown_level || *lines == '\0')
        return;
    CLEANUP(text_free) struct text message = {0};
    cleanup_free char *copy = xstrdup(lines);
    start_message(&message);
    for (char *rest = copy; rest && *rest;)
        add_line(&message, strsep(&rest, "\n"));
    write_without_hanging(message.data, message.length);
}
