#include "base/json.h"

#include "base/cleanup.h"
#include "base/text.h"

json_t *json_from_text(const char *raw)
{
    if (!raw)
        return json_null();
    CLEANUP(text_free) struct text valid = {0};
    while (*raw) {
        const size_t length = utf8_length(raw);
        if (length > 0)
            text_append(&valid, raw, length);
        else
            text_printf(&valid, "\\x%02x", (uint8_t)*raw);
        raw += length > 0 ? length : 1;
    }
    return json_string(text_string(&valid));
}

json_t *json_from_strings(const struct strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_from_text(list->items[i]));
    return array;
}

void json_print(const json_t *json)
{
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    putchar('\n');
}
