/* Finding and parsing one profile file. chain.c follows `extends` and adds the result to a request. */
#pragma once

#include "base/text.h"
#include "settings/options.h"

#include <yaml.h>

#define LARGEST_PROFILE ((size_t)64 * 1024)

struct profile_entry {
    const struct run_option *option;
    char *value;
    size_t line;
    const char *doubt; /* why its author probably meant something else, or NULL */
};

/* In a profile, the key `extends` is stored as the option --profile. */
static inline bool is_extends(const struct run_option *option)
{
    return equal(option->name, "profile");
}

/* What one file says. Its values are still text, and the profiles that it extends have not been read. */
struct profile {
    struct profile_entry *items;
    size_t count;
    struct strings command;
    size_t command_line; /* the line number of the key `command` */
};

/* Errors start with "NAME:LINE". Call profile_free() whatever the result. */
bool profile_parse(const char *name, const struct text *bytes, struct profile *profile, struct error *err);
void profile_free(struct profile *profile);

/* document.c */

/* Loads the file's bytes as a YAML tree. Errors start with "NAME:LINE". Call yaml_document_delete() whatever
 * the result. */
bool document_load(const char *name, const struct text *bytes, yaml_document_t *document, struct error *err);

/* document_load() puts this in place of bytes that are not UTF-8. They are harmless in a comment, and
 * profile.c refuses a value that has one. */
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* search.c. The caller frees the paths. */

/* Looks for trainbox.yaml from the working folder up to the repository's root or the home folder. `*path` is
 * relative to the working folder, or NULL if there is none. */
bool find_nearest_profile(char **path, struct error *err);
/* Looks for NAME.yaml among the user's configuration. `*path` is NULL if there is none. */
bool find_user_profile(const char *name, char **path, struct error *err);
/* The text of a built-in profile, or NULL. */
const char *shipped_profile(const char *name);

/* Fails with a suggestion, for a name that is neither one of the user's profiles nor a shipped one. */
bool fail_unknown_profile(const char *name, struct error *err);
