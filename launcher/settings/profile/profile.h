/* What one profile says. Its values are still text, and the profiles that it extends are not read. */
#pragma once

#include "base/text.h"
#include "settings/options.h"

#define LARGEST_PROFILE ((size_t)64 * 1024)

struct profile_entry {
    const struct run_option *option; /* the option "profile" for what `extends` names */
    char *value;
    size_t line;
};

struct profile {
    struct profile_entry *items;
    size_t count;
    struct strings command;
    size_t command_line;
};

/* Errors start with "NAME:LINE". Call profile_free() whatever the result. */
bool profile_parse(const char *name, const struct text *bytes, struct profile *profile, struct error *err);
void profile_free(struct profile *profile);
