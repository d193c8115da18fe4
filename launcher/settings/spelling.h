/* Finding what a mistyped word was meant to be. Words are compared without regard to letter case, and with
 * '_' and ' ' standing for '-'. */
#pragma once

#include "base/error.h"

#include <stddef.h>

bool same_word(const char *a, const char *b);

/* The length of the shell variable's name that `text` starts with, or 0. */
size_t variable_name_length(const char *text);

/* Values in files are taken as they are written. If a shell would have made something else of `value` at
 * `at`, these return the end of a warning that says so, and else NULL. */
const char *doubt_expansion(const char *value, const char *at);
const char *doubt_second_variable(const char *value, const char *at);

/* Each list of `words` ends with a NULL; an empty one may be NULL itself. */

/* The index of `word` in `words`, or -1. */
int word_index(const char *word, const char *const *words);
/* The entry that `word` is most likely a typo or abbreviation of, or NULL if none is close. */
const char *nearest_word(const char *word, const char *const *words);
/* Fails with "unknown WHAT 'WORD'", and names the nearest of `words`, or else all of them. */
bool fail_unknown(struct error *err, const char *what, const char *word, const char *const *words);
