/* Loads YAML text as a tree, within limits on its depth and aliases. */
#include "base/cleanup.h"
#include "settings/profile/profile.h"
#include "settings/text_file.h"

#include <ctype.h>

enum { DEEPEST_NESTING = 8, MOST_ALIASES = 32 };

static bool is_indented_by_tab(const char *line)
{
    return line[strspn(line, " ")] == '\t';
}

/* Copies a line's indent and key. Text pasted from a web page has no-break spaces around those. */
static const char *tidy_key(const char *at, struct text *tidied)
{
    static const char no_break_space[] = "\xc2\xa0";
    for (bool past_colon = false;;) {
        const bool pasted = starts_with(at, no_break_space);
        const bool of_key = !past_colon && (isalnum((uint8_t)*at) || *at == '-' || *at == '_' || *at == ':');
        if (!pasted && !of_key && *at != ' ')
            return at;
        past_colon = past_colon || *at == ':';
        text_append(tidied, pasted ? " " : at, 1);
        at += pasted ? strlen(no_break_space) : 1;
    }
}

/* libyaml refuses a tab before a comment or on an empty line, and a comment in another encoding, though none
 * of them means anything. */
static void tidy(const char *at, struct text *tidied)
{
    for (; *at; at++) {
        const char *content = at + strspn(at, " \t");
        if (is_indented_by_tab(at) && (*content == '\n' || *content == '#')) {
            text_append(tidied, at, strspn(at, " "));
            at = content;
        }
        for (at = tidy_key(at, tidied); *at != '\n';) {
            const size_t length = utf8_length(at);
            text_append(tidied, length ? at : REPLACEMENT_CHARACTER,
                        length ? length : strlen(REPLACEMENT_CHARACTER));
            at += length ? length : 1;
        }
        text_append(tidied, "\n", 1);
    }
}

static bool fail_syntax(const char *name, const char *text, const yaml_parser_t *parser, struct error *err)
{
    const bool by_offset = parser->error == YAML_READER_ERROR;
    /* A key without its colon, or a quote that is never closed, is noticed lines later. */
    const bool by_context =
        parser->error == YAML_SCANNER_ERROR && parser->context && !strstr(parser->problem, "tab");
    const size_t wanted = by_context ? parser->context_mark.line : parser->problem_mark.line;
    const char *line = text;
    size_t number = 0;
    for (const char *end; (end = strchr(line, '\n')) && end[1]; line = end + 1, number++)
        if (by_offset ? (size_t)(end - text) >= parser->problem_offset : number == wanted)
            break;
    if (is_indented_by_tab(line))
        return fail(err, "%.400s:%zu: this line is indented with a tab; YAML allows only spaces", name,
                    number + 1);
    return fail(err,
                "%.400s:%zu: not valid YAML: %s; write 'key: value', with quotes around a value that has "
                "': ' in it or starts with a symbol",
                name, number + 1, parser->problem ? parser->problem : "out of memory");
}

static void start_parser(yaml_parser_t *parser, const struct text *text)
{
    if (!yaml_parser_initialize(parser))
        abort();
    yaml_parser_set_input_string(parser, (const unsigned char *)text_string(text), text->length);
}

struct tally {
    int depth, aliases, documents;
};

static bool count_event(const yaml_event_t *event, struct tally *tally, struct error *err)
{
    tally->depth += event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT;
    tally->depth -= event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
    tally->aliases += event->type == YAML_ALIAS_EVENT;
    tally->documents += event->type == YAML_DOCUMENT_START_EVENT;
    if (tally->depth > DEEPEST_NESTING)
        return fail(err, "nested deeper than the limit of %d levels", DEEPEST_NESTING);
    if (tally->aliases > MOST_ALIASES)
        return fail(err, "more than the limit of %d aliases", MOST_ALIASES);
    const bool has_content = event->type == YAML_SCALAR_EVENT && event->data.scalar.length > 0;
    return tally->documents <= 1 || !has_content ||
           fail(err, "a profile is one YAML document; remove the '---' above this line");
}

/* Goes through the text as a stream first, which can stop at a limit. Loading cannot. */
static bool check_limits(const char *name, const struct text *text, struct error *err)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    start_parser(&parser, text);
    for (struct tally tally = {0};;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return fail_syntax(name, text_string(text), &parser, err);
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (!count_event(&event, &tally, err))
            return fail_within(err, "%.400s:%zu", name, event.start_mark.line + 1);
    }
}

bool document_load(const char *name, const struct text *bytes, yaml_document_t *document, struct error *err)
{
    CLEANUP(text_free) struct text decoded = {0};
    CLEANUP(text_free) struct text text = {0};
    *document = (yaml_document_t){0};
    if (!text_file_decode(bytes, &decoded, err))
        return fail_within(err, "%.400s", name);
    tidy(text_string(&decoded), &text);
    if (!check_limits(name, &text, err))
        return false;
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    start_parser(&parser, &text);
    return yaml_parser_load(&parser, document) || fail_syntax(name, text_string(&text), &parser, err);
}
