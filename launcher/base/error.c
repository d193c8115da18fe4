#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
    const size_t used = strlen(err->message);
    const size_t length = strnlen(text, sizeof err->message - used - 1);
    memcpy(err->message + used, text, length);
    err->message[used + length] = '\0';
}

#define APPEND_FORMATTED(err, format)                                                                        \
    do {                                                                                                     \
        size_t used = strlen((err)->message);                                                                \
        va_list args;                                                                                        \
        va_start(args, format);                                                                              \
        vsnprintf((err)->message + used, sizeof(err)->message - used, format, args);                         \
        va_end(args);                                                                                        \
    } while (0)

bool fail(struct error *err, const char *format, ...)
{
    *err = (struct error){.status = STATUS_REFUSED};
    APPEND_FORMATTED(err, format);
    return false;
}

bool fail_errno(struct error *err, const char *format, ...)
{
    *err = (struct error){.errnum = errno, .status = STATUS_REFUSED};
    APPEND_FORMATTED(err, format);
    append(err, ": ");
    append(err, strerror(err->errnum));
    return false;
}

bool fail_within(struct error *err, const char *format, ...)
{
    const struct error inner = *err;
    err->message[0] = '\0';
    APPEND_FORMATTED(err, format);
    append(err, ": ");
    append(err, inner.message);
    return false;
}

bool fail_advising(struct error *err, const char *format, ...)
{
    append(err, "; ");
    APPEND_FORMATTED(err, format);
    return false;
}
