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

void field_refuse(struct field_reader *reader, const char *key, const char *expected)
{
    if (!reader->failed)
        fail(reader->err, "\"%.100s\" %s %s", key, reader->complaint, expected);
    reader->failed = true;
}

json_t *field_get(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static json_t *field_of_type(struct field_reader *reader, const json_t *object, const char *key,
                             json_type type, const char *expected)
{
    json_t *value = field_get(object, key);
    if (!value || json_typeof(value) == type)
        return value;
    field_refuse(reader, key, expected);
    return NULL;
}

json_t *field_object(struct field_reader *reader, const json_t *object, const char *key)
{
    return field_of_type(reader, object, key, JSON_OBJECT, "an object");
}

const char *field_string(struct field_reader *reader, const json_t *object, const char *key)
{
    return json_string_value(field_of_type(reader, object, key, JSON_STRING, "a string"));
}

json_t *field_list(struct field_reader *reader, const json_t *object, const char *key, json_type type)
{
    const char *expected = type == JSON_STRING ? "a list of strings" : "a list of objects";
    json_t *list = field_of_type(reader, object, key, JSON_ARRAY, expected);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_typeof(json_array_get(list, i)) != type) {
            field_refuse(reader, key, expected);
            return NULL;
        }
    }
    return list;
}

double field_number(struct field_reader *reader, const json_t *object, const char *key, double most)
{
    const json_t *value = field_get(object, key);
    const double number = json_number_value(value);
    if (!value || (json_is_number(value) && number >= 0 && number <= most))
        return number;
    field_refuse(reader, key, json_is_number(value) ? "in range" : "a number");
    return 0;
}
