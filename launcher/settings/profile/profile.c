#include "settings/profile/profile.h"

#include "base/cleanup.h"
#include "settings/spelling.h"

struct walk {
    yaml_document_t document;
    struct profile *profile;
    size_t line; /* of what is being read, for an error */
};

static const yaml_node_t *node_at(struct walk *walk, int index)
{
    return yaml_document_get_node(&walk->document, index);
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

/* Values are taken as they are written, so "010" and "no" stay what they are in a variable. */
static bool expect_text(struct walk *walk, const yaml_node_t *node, struct error *err)
{
    walk->line = node->start_mark.line + 1;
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

static bool add_value(struct walk *walk, const struct run_option *option, const yaml_node_t *node,
                      struct error *err)
{
    if (!expect_text(walk, node, err))
        return false;
    if (!is_null(node) && *scalar(node))
        LIST_APPEND(walk->profile, ((struct profile_entry){option, xstrdup(scalar(node)), walk->line}));
    return true;
}

static bool add_items(struct walk *walk, const struct run_option *option, const yaml_node_t *list,
                      struct error *err)
{
    for (const yaml_node_item_t *item = list->data.sequence.items.start;
         item != list->data.sequence.items.top; item++)
        if (!add_value(walk, option, node_at(walk, *item), err))
            return false;
    return true;
}

/* "NAME: VALUE" stands for the item "NAME=VALUE". */
static bool add_pairs(struct walk *walk, const struct run_option *option, const yaml_node_t *map,
                      struct error *err)
{
    const yaml_node_pair_t *first = map->data.mapping.pairs.start;
    for (const yaml_node_pair_t *pair = first; pair != map->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(walk, pair->key), *value = node_at(walk, pair->value);
        if (!expect_text(walk, value, err) || !expect_text(walk, key, err))
            return false;
        if (strchr(scalar(key), '='))
            return fail(err, "a name cannot have '=' in it");
        for (const yaml_node_pair_t *earlier = first; earlier != pair; earlier++)
            if (equal(scalar(node_at(walk, earlier->key)), scalar(key)))
                return fail(err, "'%.80s' is already set on line %zu", scalar(key),
                            node_at(walk, earlier->key)->start_mark.line + 1);
        char *item = is_null(value) ? xstrdup(scalar(key)) : xasprintf("%s=%s", scalar(key), scalar(value));
        LIST_APPEND(walk->profile, ((struct profile_entry){option, item, walk->line}));
    }
    return true;
}

static bool add_option(struct walk *walk, const struct run_option *option, const yaml_node_t *node,
                       struct error *err)
{
    if (node->type == YAML_MAPPING_NODE && option->takes_map)
        return add_pairs(walk, option, node, err);
    if (node->type == YAML_SEQUENCE_NODE && (option->repeatable || is_extends(option)))
        return add_items(walk, option, node, err);
    return add_value(walk, option, node, err);
}

/* Like make, starts a shell only for a line that needs one. A shell between trainbox and the trainer would
 * turn the signal that the trainer died of into a mere exit status, and an image may have none. */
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

static bool set_command(struct walk *walk, const yaml_node_t *node, struct error *err)
{
    walk->profile->command_line = walk->line;
    if (node->type != YAML_SEQUENCE_NODE) {
        if (!expect_text(walk, node, err))
            return false;
        split_command(is_null(node) ? "" : scalar(node), &walk->profile->command);
        return true;
    }
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         item != node->data.sequence.items.top; item++) {
        if (!expect_text(walk, node_at(walk, *item), err))
            return false;
        strings_add(&walk->profile->command, scalar(node_at(walk, *item)));
    }
    return true;
}

static bool check_version(struct walk *walk, const yaml_node_t *node, struct error *err)
{
    if (!expect_text(walk, node, err))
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
static bool read_pair(struct walk *walk, const yaml_node_pair_t *first, const yaml_node_pair_t *pair,
                      struct error *err)
{
    const yaml_node_t *key = node_at(walk, pair->key), *value = node_at(walk, pair->value);
    if (!expect_text(walk, key, err))
        return false;
    const char *name = canonical_key(scalar(key));
    if (!name)
        return fail_unknown_key(scalar(key), err);
    for (const yaml_node_pair_t *earlier = first; earlier != pair; earlier++) {
        const yaml_node_t *earlier_key = node_at(walk, earlier->key);
        if (equal(canonical_key(scalar(earlier_key)), name))
            return fail(err, "'%s' is already set on line %zu; keep one", scalar(key),
                        earlier_key->start_mark.line + 1);
    }
    const bool valid = equal(name, "command")   ? set_command(walk, value, err)
                       : equal(name, "version") ? check_version(walk, value, err)
                                                : add_option(walk, option_named(name), value, err);
    return valid || fail_within(err, "%s", scalar(key));
}

static bool read_root(struct walk *walk, struct error *err)
{
    const yaml_node_t *root = yaml_document_get_root_node(&walk->document);
    if (!root || is_null(root))
        return true;
    walk->line = root->start_mark.line + 1;
    if (root->type != YAML_MAPPING_NODE)
        return fail(err, "expected lines such as 'shm: 15g', with a space after the colon");
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair != root->data.mapping.pairs.top;
         pair++)
        if (!read_pair(walk, root->data.mapping.pairs.start, pair, err))
            return false;
    return true;
}

bool profile_parse(const char *name, const struct text *bytes, struct profile *profile, struct error *err)
{
    struct walk walk = {.profile = profile};
    const bool valid = document_load(name, bytes, &walk.document, err) &&
                       (read_root(&walk, err) || fail_within(err, "%.400s:%zu", name, walk.line));
    yaml_document_delete(&walk.document);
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
