/* Finding what a mistyped word was meant to be. Words are compared without regard to letter case, and with
 * '_' and ' ' standing for '-'. */
#pragma once

#include "base/error.h"

bool same_word(const char *a, const char *b);

/* Each list of `words` ends with a NULL; an empty one may be NULL itself. */

/* -1 if it is not there. */
int word_index(const char *word, const char *const *words);
/* NULL if none is near. */
const char *nearest_word(const char *word, const char *const *words);
/* Fails with "unknown WHAT 'WORD'", and names the nearest of `words`, or else all of them. */
bool fail_unknown(struct error *err, const char *what, const char *word, const char *const *words);
