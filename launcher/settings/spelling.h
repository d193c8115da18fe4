/* Finding what a mistyped word was meant to be. Words are compared without regard to letter case, and with
 * '_' and ' ' standing for '-'. */
#pragma once

#include "base/error.h"

#include <stddef.h>

bool same_word(const char *a, const char *b);

/* NULL if no candidate is near. */
const char *nearest_word(const char *word, const char *const *candidates, size_t count);

/* For lists that end with a NULL. word_index() gives -1 for a word that is not there. */
size_t word_count(const char *const *words);
int word_index(const char *word, const char *const *words);

/* Fails with "unknown WHAT 'WORD'", and names the nearest of `words`, or else all of them. */
bool fail_unknown(struct error *err, const char *what, const char *word, const char *const *words);
