/* YAML text, checked against the limits and loaded as a tree. */
#pragma once

#include "base/text.h"

#include <yaml.h>

/* Errors start with "NAME:LINE". Call yaml_document_delete() whatever the result. */
bool document_load(const char *name, const struct text *bytes, yaml_document_t *document, struct error *err);

/* Stands in the tree for bytes that were not UTF-8: they are harmless in a comment, but not in a value. */
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
