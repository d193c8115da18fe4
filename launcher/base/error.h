/* Failures travel up in a `struct error`, and main.c alone prints them. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The exit statuses that are trainbox's own. */
enum {
    STATUS_TIMED_OUT = 124,
    STATUS_REFUSED = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_OUT_OF_MEMORY = 137,
};

/* Holds no pointer, so that it can be sent from one process to another. */
struct error {
    int errnum; /* 0 unless a system call failed */
    int status; /* what trainbox exits with */
    char message[1024];
};

/* Each of these returns false, for `return fail(err, ...)`. */
bool fail(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Ends the message with errno's text. */
bool fail_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "CONTEXT: " before the message of an error that is on its way up. */
bool fail_within(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "; ADVICE" after it. */
bool fail_advising(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Tries a system call up to three times. It is for calls that can fail when the kernel is briefly short of
 * memory, and whose failure would hang a run or lose its exit status. The errno `answer` is an expected
 * result, and is not retried. */
#define RETRIED(call, answer)                                                                                \
    ({                                                                                                       \
        __typeof__(call) result;                                                                             \
        for (int tries = 3; (result = (call)) < 0 && errno != (answer) && --tries > 0;)                      \
            continue;                                                                                        \
        result;                                                                                              \
    })
