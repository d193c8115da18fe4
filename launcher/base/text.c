#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void reserve(struct text *text, size_t more)
{
    if (text->length + more < text->capacity)
        return;
    text->capacity = 2 * (text->length + more) + 1;
    text->data = xreallocarray(text->data, text->capacity, 1);
}

void text_append(struct text *text, const char *bytes, size_t length)
{
    reserve(text, length);
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0)
        return;
    reserve(text, (size_t)length);
    va_start(args, format);
    vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
    va_end(args);
    text->length += (size_t)length;
}

void text_append_character(struct text *text, uint32_t code)
{
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    const size_t following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    uint8_t encoded[4];
    for (size_t i = following; i > 0; i--, code >>= 6)
        encoded[i] = (uint8_t)(0x80 | (code & 0x3f));
    encoded[0] = (uint8_t)(lead[following] | code);
    text_append(text, (const char *)encoded, following + 1);
}

static size_t utf8_decode(const char *bytes, uint32_t *character)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *byte = (const uint8_t *)bytes;
    *character = byte[0];
    if (byte[0] < 0x80)
        return 1;
    if (byte[0] < 0xc0 || byte[0] >= 0xf8)
        return 0;
    const size_t length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
    uint32_t code = byte[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((byte[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (byte[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    *character = code;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

size_t utf8_length(const char *bytes)
{
    return utf8_decode(bytes, &(uint32_t){0});
}

size_t utf8_count(const char *bytes)
{
    size_t count = 0;
    for (; *bytes; bytes++)
        count += ((uint8_t)*bytes & 0xc0) != 0x80;
    return count;
}

/* Besides the control characters, those that break a line or change the direction of what follows. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* 0 if the next character must be escaped. */
static size_t printable_length(const char *raw)
{
    uint32_t code = 0;
    const size_t length = utf8_decode(raw, &code);
    return is_control(code) ? 0 : length;
}

static void append_escaped(struct text *text, const char *raw, const char *also_escaped)
{
    while (*raw) {
        const size_t length = printable_length(raw);
        if (strchr(also_escaped, *raw))
            text_printf(text, "\\%c", *raw);
        else if (length > 0)
            text_append(text, raw, length);
        else if (*raw == '\n' || *raw == '\t')
            text_append(text, *raw == '\n' ? "\\n" : "\\t", 2);
        else
            text_printf(text, "\\x%02x", (uint8_t)*raw);
        raw += length > 0 ? length : 1;
    }
}

void text_append_printable(struct text *text, const char *raw)
{
    append_escaped(text, raw, "");
}

void text_append_quoted(struct text *text, const char *word)
{
    bool bare = *word != '\0';
    bool needs_escapes = false;
    for (const char *at = word; *at && !needs_escapes; at += printable_length(at)) {
        bare = bare && (isalnum((uint8_t)*at) || strchr("_-+=%@:,./", *at));
        needs_escapes = *at == '\'' || printable_length(at) == 0;
    }
    if (needs_escapes) {
        text_printf(text, "$'");
        append_escaped(text, word, "'\\");
        text_printf(text, "'");
    } else {
        text_printf(text, bare ? "%s" : "'%s'", word);
    }
}

void text_append_command(struct text *text, const struct strings *words)
{
    for (size_t i = 0; i < words->count; i++) {
        text_printf(text, "%s", i > 0 ? " " : "");
        text_append_quoted(text, words->items[i]);
    }
}

void text_append_padded(struct text *text, const char *cell, size_t width)
{
    const size_t count = utf8_count(cell);
    text_printf(text, "%s%*s", cell, count < width ? (int)(width - count) : 0, "");
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

bool parse_uint64(const char *digits, uint64_t *value)
{
    if (!isdigit((uint8_t)digits[0]))
        return false;
    char *end = NULL;
    errno = 0;
    const uint64_t number = strtoull(digits, &end, 10);
    if (errno != 0 || *end != '\0')
        return false;
    *value = number;
    return true;
}
