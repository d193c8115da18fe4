#include "settings/spelling.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <sys/param.h>

enum { LONGEST_WORD = 40, MOST_EDITS = 3, SHORTEST_ABBREVIATION = 3 };

static int fold(char letter)
{
    return letter == '_' || letter == ' ' ? '-' : tolower((uint8_t)letter);
}

static size_t common_prefix(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && fold(a[length]) == fold(b[length]))
        length++;
    return length;
}

bool same_word(const char *a, const char *b)
{
    const size_t length = common_prefix(a, b);
    return a[length] == '\0' && b[length] == '\0';
}

size_t variable_name_length(const char *text)
{
    size_t length = 0;
    while (isalpha((uint8_t)text[length]) || text[length] == '_' ||
           (length > 0 && isdigit((uint8_t)text[length])))
        length++;
    return length;
}

static bool starts_expansion(const char *value, const char *at)
{
    if (starts_with(at, "~/"))
        return at == value || strchr("=:", at[-1]);
    if (*at == '`')
        return at[1 + strcspn(at + 1, "`\n")] == '`';
    return *at == '$' && (variable_name_length(at + 1) > 0 || (at[1] && strchr("{('", at[1])));
}

const char *doubt_expansion(const char *value, const char *at)
{
    if (!starts_expansion(value, at))
        return NULL;
    return "is taken as it is written, since trainbox expands no $VARIABLE or ~ here; write it out, or put "
           "it in single quotes if that is what you mean";
}

const char *doubt_second_variable(const char *value, const char *at)
{
    const size_t name = at > value && isblank((uint8_t)at[-1]) ? variable_name_length(at) : 0;
    if (name == 0 || at[name] != '=')
        return NULL;
    return "takes the rest of the line as its value; put each variable on a line of its own, or use quotes "
           "if that is what you mean";
}

/* The number of letters to insert, delete, replace or swap with a neighbour to turn `a` into `b`. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t table[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = MIN(table[i - 1][j], table[i][j - 1]) + 1;
                best = MIN(best, table[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            }
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) && fold(a[i - 2]) == fold(b[j - 1]))
                best = MIN(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    return table[a_length][b_length];
}

/* The edit distance if `word` is a plausible typo or abbreviation of `candidate`, and else SIZE_MAX. */
static size_t typo_distance(const char *word, const char *candidate)
{
    const size_t length = strlen(word), candidate_length = strlen(candidate);
    if (length > LONGEST_WORD || candidate_length > LONGEST_WORD)
        return SIZE_MAX;
    const size_t edits = edit_distance(word, length, candidate, candidate_length);
    const size_t tolerated = MIN(MAX(length / 3, 1), MOST_EDITS);
    const bool abbreviated = length >= SHORTEST_ABBREVIATION && common_prefix(word, candidate) == length;
    return abbreviated || (edits <= tolerated && edits < MAX(length, candidate_length)) ? edits : SIZE_MAX;
}

const char *nearest_word(const char *word, const char *const *words)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; words && words[i]; i++) {
        const size_t edits = typo_distance(word, words[i]);
        if (edits < least) {
            least = edits;
            nearest = words[i];
        }
    }
    return nearest;
}

int word_index(const char *word, const char *const *words)
{
    for (int i = 0; words && words[i]; i++)
        if (same_word(word, words[i]))
            return i;
    return -1;
}

bool fail_unknown(struct error *err, const char *what, const char *word, const char *const *words)
{
    const char *nearest = nearest_word(word, words);
    if (nearest)
        return fail(err, "unknown %s '%.80s'; did you mean '%s'?", what, word, nearest);
    CLEANUP(text_free) struct text all = {0};
    for (size_t i = 0; words && words[i]; i++)
        text_printf(&all, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return fail(err, "unknown %s '%.80s'; use %s", what, word, text_string(&all));
}
