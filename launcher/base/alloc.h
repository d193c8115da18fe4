/* Allocation that never returns NULL. If memory runs out, trainbox exits with status 125. */
#pragma once

#include "base/error.h"

#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull))

void *xcalloc(size_t count, size_t size) NEVER_NULL;
void *xreallocarray(void *array, size_t count, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
char *xstrndup(const char *text, size_t length) NEVER_NULL;
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

/* Returns `array` with room for the item at index `count`. It doubles whenever `count` is a power of two,
 * so a list needs no capacity field. */
void *grow_array(void *array, size_t count, size_t item_size) NEVER_NULL;

/* For any struct with `items` and `count`. */
#define LIST_APPEND(list, item)                                                                              \
    do {                                                                                                     \
        (list)->items = grow_array((list)->items, (list)->count, sizeof(__typeof__(*(list)->items)));        \
        (list)->items[(list)->count++] = (item);                                                             \
    } while (0)

/* A list that owns its strings. `items` is NULL while it is empty, and ends with a NULL after that. */
struct strings {
    char **items;
    size_t count;
};

void strings_add(struct strings *list, const char *text);
void strings_printf(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
void strings_free(struct strings *list);
