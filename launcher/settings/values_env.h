/* The values of --env and --env-file: the variables that the job gets. */
#pragma once

#include "base/alloc.h"
#include "base/text.h"

/* Appends the variables in `bytes` to `env`. Errors start with "NAME:LINE". */
bool env_file_parse(const char *name, const struct text *bytes, struct strings *env, struct error *err);
