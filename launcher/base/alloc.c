#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (memory)
        return memory;
    fputs("trainbox: out of memory in trainbox itself; check `ulimit -v` and the free memory\n", stderr);
    _exit(STATUS_REFUSED);
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *array, size_t count, size_t size)
{
    return checked(reallocarray(array, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

__attribute__((format(printf, 1, 0))) static char *formatted(const char *format, va_list args)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = formatted(format, args);
    va_end(args);
    return text;
}

void *grow_array(void *array, size_t count, size_t item_size)
{
    const bool full = (count & (count - 1)) == 0;
    return full ? xreallocarray(array, count * 2, item_size) : array;
}

static void strings_take(struct strings *list, char *text)
{
    list->items = grow_array(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_take(list, xstrdup(text));
}

void strings_printf(struct strings *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strings_take(list, formatted(format, args));
    va_end(args);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
