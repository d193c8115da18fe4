/* Reading the fields of a JSON object, with errors that name the key. A null counts as missing, since Go
 * writes an empty list that way. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

struct field_choice {
    const char *name; /* NULL ends a table */
    uint32_t value;
};

/* NULL where the key is missing. */
json_t *field_get(const json_t *object, const char *key);
/* A list of strings or of objects. A missing one is NULL, which Jansson takes for empty. */
bool field_list(const json_t *object, const char *key, json_type type, json_t **list, struct error *err);
/* Leaves `*number` alone where the key is missing. */
bool field_integer(const json_t *object, const char *key, json_int_t most, uint64_t *number,
                   struct error *err);
bool field_word(const json_t *object, const char *key, const struct field_choice *words, uint32_t *value,
                struct error *err);

/* For a list of strings. */
const char *list_string(const json_t *list, size_t index);
bool list_contains(const json_t *list, const char *text);
