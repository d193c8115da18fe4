/* Turns the YAML tree of one profile into option values and a command. */
#include "settings/profile/profile.h"

#include "base/cleanup.h"
#include "base/ranges.h"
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

struct pairs {
    yaml_node_pair_t *items;
    size_t count;
    struct numbers maps; /* the nodes that were merged into it */
};

typedef bool same_key_fn(const char *a, const char *b);

static void pairs_free(struct pairs *pairs)
{
    free(pairs->items);
    numbers_free(&pairs->maps);
}

static bool is_merge_key(const yaml_node_t *key)
{
    return key->type == YAML_SCALAR_NODE && equal(scalar(key), "<<");
}

static bool has_key(struct parser *parser, const struct pairs *pairs, size_t count, const char *key,
                    same_key_fn *same)
{
    for (size_t i = 0; i < count; i++)
        if (same(scalar(node_at(parser, pairs->items[i].key)), key))
            return true;
    return false;
}

/* Appends the pairs of `node`, and then those that its `<<` merges in. As YAML has it, a key that is there
 * already wins. Each node is read once, so an alias of a map within itself does no harm. */
static bool collect_pairs(struct parser *parser, const yaml_node_t *node, same_key_fn *same,
                          struct pairs *pairs, struct error *err)
{
    const size_t stronger = pairs->count, merged = pairs->maps.count;
    numbers_add(&pairs->maps, (uint32_t)(node - parser->document.nodes.start));
    if (pairs->maps.count == merged)
        return true;
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             item != node->data.sequence.items.top; item++)
            if (!collect_pairs(parser, node_at(parser, *item), same, pairs, err))
                return false;
        return true;
    }
    parser->line = node->start_mark.line + 1;
    if (node->type != YAML_MAPPING_NODE)
        return fail(err, "'<<' takes a map, as in '<<: *defaults', or a list of them");
    const yaml_node_pair_t *first = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    for (const yaml_node_pair_t *pair = first; pair != end; pair++) {
        const yaml_node_t *key = node_at(parser, pair->key);
        if (!expect_text(parser, key, err))
            return false;
        if (!is_merge_key(key) && !has_key(parser, pairs, stronger, scalar(key), same))
            LIST_APPEND(pairs, *pair);
    }
    for (const yaml_node_pair_t *pair = first; pair != end; pair++)
        if (is_merge_key(node_at(parser, pair->key)) &&
            !collect_pairs(parser, node_at(parser, pair->value), same, pairs, err))
            return false;
    return true;
}

/* Takes `value`, which is the text of `node`, or for a map "NAME=" and that text. Single quotes mean "as it
 * is written", as they do in a shell. A ~ is expanded in a path, but not in a variable's value. */
static void add_entry(struct parser *parser, const struct run_option *option, char *value,
                      const yaml_node_t *node)
{
    const yaml_scalar_style_t style = node->data.scalar.style;
    const bool is_variable = equal(option->name, "env");
    const bool may_be_several = is_variable && style == YAML_PLAIN_SCALAR_STYLE && equal(value, scalar(node));
    const char *doubt = NULL;
    for (const char *at = value; *at && !doubt && style != YAML_SINGLE_QUOTED_SCALAR_STYLE; at++) {
        if (*at != '~' || is_variable)
            doubt = doubt_expansion(value, at);
        if (!doubt && may_be_several)
            doubt = doubt_second_variable(value, at);
    }
    LIST_APPEND(parser->profile, ((struct profile_entry){option, value, parser->line, doubt}));
}

static bool add_value(struct parser *parser, const struct run_option *option, const yaml_node_t *node,
                      struct error *err)
{
    if (!expect_text(parser, node, err))
        return false;
    if (!is_null(node) && *scalar(node))
        add_entry(parser, option, xstrdup(scalar(node)), node);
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

static bool add_joined(struct parser *parser, const struct run_option *option, const yaml_node_t *list,
                       struct error *err)
{
    CLEANUP(text_free) struct text joined = {0};
    for (const yaml_node_item_t *item = list->data.sequence.items.start;
         item != list->data.sequence.items.top; item++) {
        if (!expect_text(parser, node_at(parser, *item), err))
            return false;
        text_printf(&joined, "%s%s", joined.length > 0 ? "," : "", scalar(node_at(parser, *item)));
    }
    if (joined.length > 0)
        LIST_APPEND(parser->profile,
                    ((struct profile_entry){option, xstrdup(joined.data), list->start_mark.line + 1, NULL}));
    return true;
}

/* "NAME: VALUE" stands for the item "NAME=VALUE". */
static bool add_pairs(struct parser *parser, const struct run_option *option, const yaml_node_t *map,
                      struct error *err)
{
    CLEANUP(pairs_free) struct pairs pairs = {0};
    if (!collect_pairs(parser, map, equal, &pairs, err))
        return false;
    for (size_t i = 0; i < pairs.count; i++) {
        const yaml_node_pair_t *first = pairs.items, *pair = &pairs.items[i];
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
        add_entry(parser, option, item, value);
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
    if (node->type == YAML_SEQUENCE_NODE && option->joins_list)
        return add_joined(parser, option, node, err);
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

static bool same_setting(const char *a, const char *b)
{
    const char *name = canonical_key(a), *other = name ? canonical_key(b) : NULL;
    return other && equal(name, other);
}

/* `first` is the file's first pair. Those from it up to `pair` have been read. */
static bool read_pair(struct parser *parser, const yaml_node_pair_t *first, const yaml_node_pair_t *pair,
                      struct error *err)
{
    const yaml_node_t *key = node_at(parser, pair->key), *value = node_at(parser, pair->value);
    if (!expect_text(parser, key, err))
        return false;
    const char *name = canonical_key(scalar(key));
    /* As in Compose, a key that starts with "x-" is only a place for anchors. */
    if (!name)
        return starts_with(scalar(key), "x-") || fail_unknown_key(scalar(key), err);
    for (const yaml_node_pair_t *earlier = first; earlier != pair; earlier++) {
        const yaml_node_t *earlier_key = node_at(parser, earlier->key);
        if (same_setting(scalar(earlier_key), scalar(key)))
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
    CLEANUP(pairs_free) struct pairs pairs = {0};
    if (!collect_pairs(parser, root, same_setting, &pairs, err))
        return false;
    for (size_t i = 0; i < pairs.count; i++)
        if (!read_pair(parser, pairs.items, &pairs.items[i], err))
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
