/* What trainbox adds to Jansson: text of any bytes as JSON, and reading fields with clear errors. */
#pragma once

#include "base/alloc.h"

#include <jansson.h>

/* JSON cannot carry a byte that is not UTF-8, so that becomes the four characters \xNN. NULL gives null. */
json_t *json_from_text(const char *raw);
json_t *json_from_strings(const struct strings *list);

/* Indented, and in ASCII alone, so that a terminal only displays it. main.c checks that it was written. */
void json_print(const json_t *json);

/* Only the first error is kept, so that many fields can be read in a row and `failed` checked once. */
struct field_reader {
    struct error *err;
    const char *complaint; /* stands between the key and what was expected, as in: "rank" is not a number */
    bool failed;
};

void field_refuse(struct field_reader *reader, const char *key, const char *expected);

/* These give NULL or 0 for a field that is missing, null or refused. Jansson takes NULL for an empty list. */
json_t *field_get(const json_t *object, const char *key);
json_t *field_object(struct field_reader *reader, const json_t *object, const char *key);
const char *field_string(struct field_reader *reader, const json_t *object, const char *key);
/* `type`, that of the items, is JSON_STRING or JSON_OBJECT. */
json_t *field_list(struct field_reader *reader, const json_t *object, const char *key, json_type type);
/* From 0 to `most`. */
double field_number(struct field_reader *reader, const json_t *object, const char *key, double most);
