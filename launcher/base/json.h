/* Text from users and jobs as JSON, and JSON on stdout. */
#pragma once

#include "base/alloc.h"

#include <jansson.h>

/* JSON cannot carry a byte that is not UTF-8, so that becomes the four characters \xNN. NULL gives null. */
json_t *json_from_text(const char *raw);
json_t *json_from_strings(const struct strings *list);

/* Indented, and in ASCII alone, so that a terminal only displays it. main.c checks that it was written. */
void json_print(const json_t *json);
