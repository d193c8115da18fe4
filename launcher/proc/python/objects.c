#include "proc/python/objects.h"

#include "base/cleanup.h"
#include "base/text.h"

enum { LONGEST_STRING = 512 }; /* characters; the rest is left out */

uint64_t python_word(struct python python, uint64_t object, enum python_field field)
{
    return memory_word(python.memory, object + python.layout->at[field]);
}

bool python_has_type(struct python python, uint64_t object, const char *type)
{
    char name[32];
    const size_t size = strlen(type) + 1;
    return size <= sizeof name &&
           memory_read(python.memory,
                       python_word(python, python_word(python, object, OBJECT_TYPE), TYPE_NAME), name,
                       size) &&
           memcmp(name, type, size) == 0;
}

/* Python keeps each byte of a file name that is not UTF-8 as a lone surrogate. */
static void append_character(struct text *text, uint32_t code)
{
    if (code >= 0xdc80 && code <= 0xdcff)
        text_append(text, &(char){(char)code}, 1);
    else
        text_append_character(text, code);
}

char *python_string(struct python python, uint64_t string)
{
    uint32_t state = 0;
    uint64_t length = 0;
    if (!python_has_type(python, string, "str") || !PYTHON_GET(python, string, STRING_STATE, &state) ||
        !PYTHON_GET(python, string, STRING_LENGTH, &length))
        return NULL;
    state >>= python.layout->free_threaded ? 8 : 2;
    const size_t width = state & 7;
    const bool compact = state & 8, ascii = state & 16;
    if (!compact || (width != 1 && width != 2 && width != 4))
        return NULL;
    const uint64_t longer_header = ascii ? 0 : python.layout->minor < 12 ? 24 : 16;
    uint8_t data[LONGEST_STRING * sizeof(uint32_t)];
    const size_t size = (length < LONGEST_STRING ? length : LONGEST_STRING) * width;
    if (!memory_read(python.memory, string + python.layout->at[STRING_ASCII_DATA] + longer_header, data,
                     size))
        return NULL;
    CLEANUP(text_free) struct text text = {0};
    for (size_t i = 0; i < size; i += width) {
        uint32_t code = 0;
        memcpy(&code, data + i, width);
        append_character(&text, code);
    }
    return xstrdup(text_string(&text));
}
