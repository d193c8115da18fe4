/* Turns the YAML tree of one profile into option values and a command. */
#include "settings/profile/profile.h"

#include "base/cleanup.h"
#include "settings/spelling.h"

struct parser {
    yaml_document_t document;
    struct profile *profile;
    size_t line; /* the line being read, for error messages */
};

static const yaml_node_t *node_at(struct parser *parser, int index)
{
    return yaml_document_get_node(&parser->document, index);
}

static const char *scalar(const yaml_node_t *node)
{
    return (const char *)node->data.scalar.value;
}

static bool is_null(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           word_index(scalar(node), (const char *const[]){"", "~", "null", NULL}) >= 0;
}

/* Fails unless the node is a scalar of valid text. YAML's type conversions are never applied, so "010" and
 * "no" mean the same as in a flag or a variable. */
static bool expect_text(struct parser *parser, const yaml_node_t *node, struct error *err)
{
    parser->line = node->start_mark.line + 1;
    if (node->type == YAML_SEQUENCE_NODE)
        return fail(err, "expected one value, not a list");
    if (node->type == YAML_MAPPING_NODE)
        return fail(err,
                    "expected one value, not a map; check the indent, and put quotes around a value that "
                    "has ': ' in it");
    if (strlen(scalar(node)) != node->data.scalar.length || strstr(scalar(node), REPLACEMENT_CHARACTER))
        return fail(err, "this is not UTF-8 text; save the file as UTF-8");
    return true;
}

static bool add_value(struct parser *parser, const struct run_option *option, const yaml_node_t *node,
                      struct error *err)
{
    if (!expect_text(parser, node, err))
        return false;
    if (!is_null(node) && *scalar(node))
        LIST_APPEND(parser->profile, ((struct profile_entry){option, xstrdup(scalar(node)), parser->line}));
    return true;
}

static bool add_items(struct parser *parser, const struct run_option *option, const yaml_node_t *list,
                      struct error *err)
{
    for (const yaml_node_item_t *item = list->data.sequence.items.start;
         item != list->data.sequence.items.top; item++)
        if (!add_value(parser, option, node_at(parser, *item), err))
            return false;
    return true;
}

/* "NAME: VALUE" stands for the item "NAME=VALUE". */
static bool add_pairs(struct parser *parser, const struct run_option *option, const yaml_node_t *map,
                      struct error *err)
{
    const yaml_node_pair_t *first = map->data.mapping.pairs.start;
    for (const yaml_node_pair_t *pair = first; pair != map->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(parser, pair->key), *value = node_at(parser, pair->value);
        if (!expect_text(parser, value, err) || !expect_text(parser, key, err))
            return false;
        if (strchr(scalar(key), '='))
            return fail(err, "a name cannot have '=' in it");
        for (const yaml_node_pair_t *earlier = first; earlier != pair; earlier++)
            if (equal(scalar(node_at(parser, earlier->key)), scalar(key)))
                return fail(err, "'%.80s' is already set on line %zu", scalar(key),
                            node_at(parser, earlier->key)->start_mark.line + 1);
        char *item = is_null(value) ? xstrdup(scalar(key)) : xasprintf("%s=%s", scalar(key), scalar(value));
        LIST_APPEND(parser->profile, ((struct profile_entry){option, item, parser->line}));
    }
    return true;
}

static bool add_option(struct parser *parser, const struct run_option *option, const yaml_node_t *node,
                       struct error *err)
{
    if (node->type == YAML_MAPPING_NODE && option->takes_map)
        return add_pairs(parser, option, node, err);
    if (node->type == YAML_SEQUENCE_NODE && (option->repeatable || is_extends(option)))
        return add_items(parser, option, node, err);
    return add_value(parser, option, node, err);
}

/* Splits a `command:` line into words. Like make, it uses a shell only if the line needs one: a shell would
 * report the trainer's death by a signal as a plain exit status, and an image may have no shell. */
static void split_command(const char *line, struct strings *command)
{
    static const char *const builtins[] = {".",   "cd",     "command", "eval",  "exec",  "exit", "export",
                                           "set", "source", "ulimit",  "umask", "unset", ":",    NULL};
    cleanup_free char *copy = xstrdup(line);
    const char *newline = strchrnul(line, '\n');
    for (char *rest = copy, *word; (word = strtok_r(rest, " \t\n", &rest));)
        strings_add(command, word);
    if (command->count == 0)
        return;
    if (strpbrk(line, "|&;<>()$`\\\"'*?[]{}#~!") || newline[strspn(newline, "\n")] ||
        strchr(command->items[0], '=') || word_index(command->items[0], builtins) >= 0) {
        strings_free(command);
        strings_add(command, "/bin/sh");
        strings_add(command, "-c");
        strings_add(command, line);
    }
}

static bool set_command(struct parser *parser, const yaml_node_t *node, struct error *err)
{
    parser->profile->command_line = parser->line;
    if (node->type != YAML_SEQUENCE_NODE) {
        if (!expect_text(parser, node, err))
            return false;
        split_command(is_null(node) ? "" : scalar(node), &parser->profile->command);
        return true;
    }
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item != node->data.sequence.items.top; item++) {
        if (!expect_text(parser, node_at(parser, *item), err))
            return false;
        strings_add(&parser->profile->command, scalar(node_at(parser, *item)));
    }
    return true;
}

static bool check_version(struct parser *parser, const yaml_node_t *node, struct error *err)
{
    if (!expect_text(parser, node, err))
        return false;
    return is_null(node) || equal(scalar(node), "1") || equal(scalar(node), "1.0") ||
           fail(err, "this trainbox reads version 1, not '%.80s'; a newer one may", scalar(node));
}

static bool fail_unknown_key(const char *key, struct error *err)
{
    static const char *const own_keys[] = {"command", "extends", "version", NULL};
    static const char *const compose_keys[][2] = {
        {"environment", "env"},     {"mem_limit", "memory"},     {"memswap_limit", "memory-swap"},
        {"working_dir", "workdir"}, {"network_mode", "network"}, {"stop_grace_period", "stop-timeout"},
        {"entrypoint", "command"},  {"cmd", "command"},
    };
    const char *nearest = nearest_word(key, own_keys);
    if (!nearest)
        nearest = option_nearest(key + strspn(key, "-"));
    for (size_t i = 0; i < COUNT_OF(compose_keys); i++)
        if (same_word(key, compose_keys[i][0]))
            nearest = compose_keys[i][1];
    if (nearest)
        return fail(err, "unknown key '%.80s'; did you mean '%s'?", key, nearest);
    return fail(err,
                "unknown key '%.80s'; the keys are the flags in 'trainbox run --help', and 'command', "
                "'extends' and 'version'",
                key);
}

/* The standard spelling of a key: an option's name, "command" or "version". NULL for an unknown key. */
static const char *canonical_key(const char *key)
{
    const struct run_option *option = option_named(same_word(key, "extends") ? "profile" : key);
    if (option)
        return option->name;
    return same_word(key, "command") ? "command" : same_word(key, "version") ? "version" : NULL;
}

/* `first` is the file's first pair. Those from it up to `pair` have been read, so their keys are valid. */
static bool read_pair(struct parser *parser, const yaml_node_pair_t *first, const yaml_node_pair_t *pair,
                      struct error *err)
{
    const yaml_node_t *key = node_at(parser, pair->key), *value = node_at(parser, pair->value);
    if (!expect_text(parser, key, err))
        return false;
    const char *name = canonical_key(scalar(key));
    if (!name)
        return fail_unknown_key(scalar(key), err);
    for (const yaml_node_pair_t *earlier = first; earlier != pair; earlier++) {
        const yaml_node_t *earlier_key = node_at(parser, earlier->key);
        if (equal(canonical_key(scalar(earlier_key)), name))
            return fail(err, "'%s' is already set on line %zu; keep one", scalar(key),
                        earlier_key->start_mark.line + 1);
    }
    const bool valid = equal(name, "command")   ? set_command(parser, value, err)
                       : equal(name, "version") ? check_version(parser, value, err)
                                                : add_option(parser, option_named(name), value, err);
    return valid || fail_within(err, "%s", scalar(key));
}

static bool read_root(struct parser *parser, struct error *err)
{
    const yaml_node_t *root = yaml_document_get_root_node(&parser->document);
    if (!root || is_null(root))
        return true;
    parser->line = root->start_mark.line + 1;
    if (root->type != YAML_MAPPING_NODE)
        return fail(err, "expected lines such as 'shm: 15g', with a space after the colon");
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair != root->data.mapping.pairs.top;
         pair++)
        if (!read_pair(parser, root->data.mapping.pairs.start, pair, err))
            return false;
    return true;
}

bool profile_parse(const char *name, const struct text *bytes, struct profile *profile, struct error *err)
{
    struct parser parser = {.profile = profile};
    const bool valid = document_load(name, bytes, &parser.document, err) &&
                       (read_root(&parser, err) || fail_within(err, "%.400s:%zu", name, parser.line));
    yaml_document_delete(&parser.document);
    return valid;
}

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->count; i++)
        free(profile->items[i].value);
    free(profile->items);
    strings_free(&profile->command);
    *profile = (struct profile){0};
}
