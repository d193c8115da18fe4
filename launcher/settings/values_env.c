/* The values of --env and --env-file: the variables that the job gets. */
#include "base/cleanup.h"
#include "base/format.h"
#include "settings/spelling.h"
#include "settings/text_file.h"
#include "settings/values.h"

#include <ctype.h>

#define LARGEST_ENV_FILE MIB
#define LONGEST_VARIABLE (128 * KIB - 1) /* the kernel's limit for NAME=VALUE */
#define MOST_VARIABLES 10000
#define BLANKS " \t"

/* A NULL `value` copies the variable from the caller's environment. Errors never show a value, because it may
 * be a secret. */
static bool add_variable(struct strings *env, const char *name, const char *value, struct error *err)
{
    size_t length = 0;
    while (isalnum((uint8_t)name[length]) || (name[length] && strchr("_.-%/", name[length])))
        length++;
    if (length == 0 || name[length] != '\0')
        return fail(err, "expected NAME=VALUE, where the name has only letters, digits and '_'");
    if (!value)
        value = getenv(name);
    if (!value)
        return true;
    cleanup_free char *entry = xasprintf("%s=%s", name, value);
    if (strlen(entry) > LONGEST_VARIABLE)
        return fail(err, "%.80s is longer than the 128 KiB that Linux allows a variable", name);
    if (env->count == MOST_VARIABLES)
        return fail(err, "at most %d variables can be set", MOST_VARIABLES);
    strings_add(env, entry);
    return true;
}

bool read_env(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    cleanup_free char *name = xstrdup(reading->text);
    char *value = name;
    strsep(&value, "=");
    return add_variable(reading->source.shipped ? &settings->env_defaults : &settings->env, name, value, err);
}

static size_t without_trailing_blanks(const char *text, size_t length)
{
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* One NAME=VALUE of an env file. */
struct entry {
    struct text name, value;
    const char *doubt; /* why its author probably meant something else, or NULL */
};

static void entry_free(struct entry *entry)
{
    text_free(&entry->name);
    text_free(&entry->value);
}

/* The take_*() functions parse from `*cursor`, and leave it somewhere on the last line that they consumed. */

static void take_unquoted(const char **cursor, struct entry *entry)
{
    const char *start = *cursor, *at = start;
    for (; *at != '\n' && !(*at == '#' && strchr(BLANKS, at[-1])); at++)
        entry->doubt = doubt_second_variable(start, at) ?: entry->doubt ?: doubt_expansion(start, at);
    text_append(&entry->value, start, without_trailing_blanks(start, (size_t)(at - start)));
    *cursor = at;
}

/* What follows a backslash in $'...', as bash writes it: a letter, a quote, or three octal digits. Returns
 * its last character. */
static const char *take_escape(const char *at, struct text *value)
{
    static const char letters[] = "abeEfnrtv", meanings[] = "\a\b\033\033\f\n\r\t\v";
    const bool octal = strspn(at, "01234567") >= 3;
    const char *letter = strchr(letters, *at);
    const char byte = (char)(octal    ? (at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0')
                             : letter ? meanings[letter - letters]
                                      : *at);
    text_append(value, &byte, 1);
    return octal ? at + 2 : at;
}

/* Quotes and backslashes work as in a shell, but $VARIABLES are not expanded. */
static bool take_quoted(const char **cursor, struct entry *entry, struct error *err)
{
    const bool has_escapes = **cursor == '$';
    const char quote = (*cursor)[has_escapes], *at = *cursor + has_escapes + 1;
    for (; *at != quote; at++) {
        if (*at == '\0')
            return fail(err, "the %c that starts this value is never closed", quote);
        if (has_escapes && *at == '\\' && at[1]) {
            at = take_escape(at + 1, &entry->value);
            continue;
        }
        if (quote == '"' && *at == '\\' && at[1] && strchr("\"\\$`", at[1]))
            at++;
        else if (quote == '"' && !entry->doubt)
            entry->doubt = doubt_expansion(*cursor + 1, at);
        text_append(&entry->value, at, 1);
    }
    *cursor = at + 1 + strspn(at + 1, BLANKS);
    return **cursor == '\n' || **cursor == '#' ||
           fail(err, "text follows the closing %c; put quotes around the whole value", quote);
}

/* Goes past `word` and the blanks after it, if `*cursor` is at both. */
static bool skip_word(const char **cursor, const char *word)
{
    const size_t blanks = starts_with(*cursor, word) ? strspn(*cursor + strlen(word), BLANKS) : 0;
    *cursor += blanks > 0 ? strlen(word) + blanks : 0;
    return blanks > 0;
}

static bool take_variable(const char **cursor, struct entry *entry, struct strings *env, struct error *err)
{
    const char *at = *cursor;
    /* `export -p` in bash writes such lines, and uses $'...' for a value with control characters. */
    const bool declared = skip_word(&at, "declare -x") || skip_word(&at, "declare -rx") ||
                          skip_word(&at, "declare -ix") || skip_word(&at, "typeset -x");
    skip_word(&at, "export");
    const size_t length = strcspn(at, "=#\n");
    text_append(&entry->name, at, without_trailing_blanks(at, length));
    if (at[length] != '=')
        return add_variable(env, text_string(&entry->name), NULL, err);
    *cursor = at + length + 1 + strspn(at + length + 1, BLANKS);
    if (**cursor != '"' && **cursor != '\'' && !(declared && starts_with(*cursor, "$'")))
        take_unquoted(cursor, entry);
    else if (!take_quoted(cursor, entry, err))
        return false;
    return add_variable(env, text_string(&entry->name), text_string(&entry->value), err);
}

static size_t line_number(const char *text, const char *place)
{
    size_t line = 1;
    for (; text < place; text++)
        line += *text == '\n';
    return line;
}

bool env_file_parse(const char *name, const struct text *bytes, struct strings *env, struct strings *warnings,
                    struct error *err)
{
    CLEANUP(text_free) struct text text = {0};
    if (!text_file_decode(bytes, &text, err))
        return fail_within(err, "%.400s", name);
    for (const char *at = text_string(&text); *at; at += strcspn(at, "\n") + 1) {
        at += strspn(at, BLANKS);
        const char *start = at;
        CLEANUP(entry_free) struct entry entry = {0};
        if (*at != '\n' && *at != '#' && !take_variable(&at, &entry, env, err))
            return fail_within(err, "%.400s:%zu", name, line_number(text.data, start));
        if (entry.doubt && warnings->count < MOST_WARNINGS)
            strings_printf(warnings, "%.400s:%zu: %.80s %s", name, line_number(text.data, start),
                           entry.name.data, entry.doubt);
    }
    return true;
}

bool read_env_file(const struct reading *reading, struct error *err)
{
    cleanup_free char *path = resolve_path(reading, reading->text, err);
    if (!path)
        return false;
    CLEANUP(text_free) struct text bytes = {0};
    struct stat status;
    if (!text_file_read(path, LARGEST_ENV_FILE, reading->source.found, &bytes, &status, err))
        return fail_within(err, "%.400s", reading->text);
    return env_file_parse(reading->text, &bytes, &reading->settings->env, reading->warnings, err);
}

/* With `only_unset`, skips the variables that the caller's environment already has. */
static void add_to_map(json_t *map, const struct strings *variables, bool only_unset)
{
    for (size_t i = 0; i < variables->count; i++) {
        cleanup_free char *name = xstrndup(variables->items[i], strcspn(variables->items[i], "="));
        if (!only_unset || !getenv(name))
            json_object_set_new(map, name, json_from_text(variables->items[i] + strlen(name) + 1));
    }
}

json_t *describe_env(const struct resolved *resolved)
{
    const struct settings *settings = resolved->settings;
    json_t *map = json_object();
    add_to_map(map, &settings->env_defaults, true);
    add_to_map(map, &settings->env, false);
    return map;
}

void free_env(void *field)
{
    strings_free(field);
}
