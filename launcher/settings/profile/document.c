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

/* Copies a line's indent and key, and returns the rest of the line. No-break spaces around the key, which
 * come with text pasted from a web page, become ordinary spaces. */
static const char *normalize_key(const char *at, struct text *normalized)
{
    static const char no_break_space[] = "\xc2\xa0";
    for (bool past_colon = false;;) {
        const bool pasted = starts_with(at, no_break_space);
        const bool in_key = !past_colon && (isalnum((uint8_t)*at) || *at == '-' || *at == '_' || *at == ':');
        if (!pasted && !in_key && *at != ' ')
            return at;
        past_colon = past_colon || *at == ':';
        text_append(normalized, pasted ? " " : at, 1);
        at += pasted ? strlen(no_break_space) : 1;
    }
}

/* Removes harmless things that libyaml would refuse: a tab before a comment or on an empty line, and bytes
 * that are not UTF-8, which may be in a comment. */
static void normalize(const char *at, struct text *normalized)
{
    for (; *at; at++) {
        const char *content = at + strspn(at, " \t");
        if (is_indented_by_tab(at) && (*content == '\n' || *content == '#')) {
            text_append(normalized, at, strspn(at, " "));
            at = content;
        }
        for (at = normalize_key(at, normalized); *at != '\n';) {
            const size_t length = utf8_length(at);
            text_append(normalized, length ? at : REPLACEMENT_CHARACTER,
                        length ? length : strlen(REPLACEMENT_CHARACTER));
            at += length ? length : 1;
        }
        text_append(normalized, "\n", 1);
    }
}

static bool fail_syntax(const char *name, const char *text, const yaml_parser_t *parser, struct error *err)
{
    const bool by_offset = parser->error == YAML_READER_ERROR;
    /* libyaml notices a missing colon or an unclosed quote some lines later. Its context mark then points at
     * the line where the mistake is. */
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

struct counts {
    int depth, aliases, documents;
};

static bool count_event(const yaml_event_t *event, struct counts *counts, struct error *err)
{
    counts->depth += event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT;
    counts->depth -= event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
    counts->aliases += event->type == YAML_ALIAS_EVENT;
    counts->documents += event->type == YAML_DOCUMENT_START_EVENT;
    if (counts->depth > DEEPEST_NESTING)
        return fail(err, "nested deeper than the limit of %d levels", DEEPEST_NESTING);
    if (counts->aliases > MOST_ALIASES)
        return fail(err, "more than the limit of %d aliases", MOST_ALIASES);
    const bool has_content = event->type == YAML_SCALAR_EVENT && event->data.scalar.length > 0;
    return counts->documents <= 1 || !has_content ||
           fail(err, "a profile is one YAML document; remove the '---' above this line");
}

/* Checks the limits with libyaml's event parser before loading, because yaml_parser_load() cannot be stopped
 * partway through a hostile file. */
static bool check_limits(const char *name, const struct text *text, struct error *err)
{
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    start_parser(&parser, text);
    for (struct counts counts = {0};;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return fail_syntax(name, text_string(text), &parser, err);
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (!count_event(&event, &counts, err))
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
    normalize(text_string(&decoded), &text);
    if (!check_limits(name, &text, err))
        return false;
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    start_parser(&parser, &text);
    return yaml_parser_load(&parser, document) || fail_syntax(name, text_string(&text), &parser, err);
}
