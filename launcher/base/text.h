/* Building text, and keeping text from users and jobs harmless. */
#pragma once

#include "base/alloc.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A growing string. Starts as {0}; read it through text_string(). */
struct text {
    char *data;
    size_t length;
    size_t capacity;
};

void text_append(struct text *text, const char *bytes, size_t length);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* Appends one character, as UTF-8. */
void text_append_character(struct text *text, uint32_t code);
/* Appends one line of valid UTF-8 that a terminal only displays: control characters, direction
 * overrides and stray bytes become \n, \t or \xNN. */
void text_append_printable(struct text *text, const char *raw);
/* Appends a printable word that a shell reads back as `word`. */
void text_append_quoted(struct text *text, const char *word);
/* Appends the words of a command, each quoted in that way. */
void text_append_command(struct text *text, const struct strings *words);
/* Appends `cell`, and spaces to make it `width` characters. */
void text_append_padded(struct text *text, const char *cell, size_t width);
const char *text_string(const struct text *text);
void text_free(struct text *text);

/* The length of the UTF-8 character that `bytes` starts with, or 0 if it is not a valid one. */
size_t utf8_length(const char *bytes);
/* The number of characters in valid UTF-8. */
size_t utf8_count(const char *bytes);

/* Reads a whole string of decimal digits. On failure `*value` is left alone. */
bool parse_uint64(const char *digits, uint64_t *value);

static inline bool equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
