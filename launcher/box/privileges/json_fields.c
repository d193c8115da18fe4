#include "box/privileges/json_fields.h"

#include "base/text.h"

json_t *field_get(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool field_list(const json_t *object, const char *key, json_type type, json_t **list, struct error *err)
{
    *list = field_get(object, key);
    bool right = !*list || json_is_array(*list);
    for (size_t i = 0; i < json_array_size(*list); i++)
        right &= json_typeof(json_array_get(*list, i)) == type;
    return right ||
           fail(err, "\"%s\" must be a list of %s", key, type == JSON_STRING ? "strings" : "objects");
}

const char *list_string(const json_t *list, size_t index)
{
    return json_string_value(json_array_get(list, index));
}

bool list_contains(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (equal(list_string(list, i), text))
            return true;
    return false;
}

bool field_integer(const json_t *object, const char *key, json_int_t most, uint64_t *number,
                   struct error *err)
{
    const json_t *value = field_get(object, key);
    if (!value)
        return true;
    if (!json_is_integer(value) || json_integer_value(value) < 0 || json_integer_value(value) > most)
        return fail(err, "\"%s\" must be a whole number from 0 to %lld", key, most);
    *number = (uint64_t)json_integer_value(value);
    return true;
}

bool field_word(const json_t *object, const char *key, const struct field_choice *words, uint32_t *value,
                struct error *err)
{
    const char *name = json_string_value(field_get(object, key));
    if (!name)
        return fail(err, "\"%s\" must be a word such as \"%s\"", key, words->name);
    for (const struct field_choice *word = words; word->name; word++) {
        if (equal(word->name, name)) {
            *value = word->value;
            return true;
        }
    }
    return fail(err, "\"%s\": \"%s\" is not supported", key, name);
}
