/* Reading the arguments that several commands have in common. */
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/commands.h"
#include "report/report.h"
#include "settings/spelling.h"

bool answered_help(char *const *argv, const char *help)
{
    for (; *argv && !equal(*argv, "--"); argv++)
        if (equal(*argv, "--help") || equal(*argv, "-h")) {
            fputs(help, stdout);
            return true;
        }
    return false;
}

/* Whether the word at `*argv` is this flag. If its value is the next word, `*argv` moves on to that. */
static bool take_flag(const struct flag *flag, const char *name, char *const **argv)
{
    if (!starts_with(**argv, name))
        return false;
    const char *rest = **argv + strlen(name);
    if (!flag->value && *rest == '\0')
        *flag->is_given = true;
    else if (flag->value && *rest == '\0')
        *flag->value = (*argv)[1] ? *++*argv : "";
    else if (flag->value && (*rest == '=' || name == flag->letter))
        *flag->value = rest + (*rest == '=');
    else
        return false;
    return true;
}

static bool take_any_flag(const struct flag *flags, char *const **argv)
{
    for (const struct flag *flag = flags; flag->name; flag++)
        if (take_flag(flag, flag->name, argv) || (flag->letter && take_flag(flag, flag->letter, argv)))
            return true;
    return false;
}

bool read_arguments(const char *command, char *const *argv, const struct flag *flags, struct strings *words,
                    struct error *err)
{
    for (bool flags_ended = false; *argv; argv++) {
        const bool is_word = flags_ended || **argv != '-' || equal(*argv, "-");
        if (is_word && words)
            strings_add(words, *argv);
        else if (is_word)
            return fail(err, "`trainbox %s` does not take '%.100s'; see its --help", command, *argv);
        else if (equal(*argv, "--"))
            flags_ended = true;
        else if (!take_any_flag(flags, &argv))
            return fail(err, "unknown flag '%.100s'; see `trainbox %s --help`", *argv, command);
    }
    return true;
}

enum { NAMES_SHOWN = 10 };

static bool fail_no_such_box(const char *name, const struct live_boxes *boxes, struct error *err)
{
    CLEANUP(strings_free) struct strings names = {0};
    CLEANUP(text_free) struct text list = {0};
    for (size_t i = 0; i < boxes->count; i++) {
        CLEANUP(box_status_free) struct box_status status = {0};
        live_box_status(&boxes->items[i], &status);
        if (status.name)
            strings_add(&names, status.name);
        if (status.name && names.count <= NAMES_SHOWN)
            text_printf(&list, "%s%s", names.count > 1 ? ", " : "", status.name);
    }
    fail(err, "no box of yours is named '%s'", name);
    const char *nearest = nearest_word(name, (const char *const *)names.items);
    if (nearest)
        return fail_advising(err, "did you mean '%s'?", nearest);
    if (names.count > 0 && names.count <= NAMES_SHOWN)
        return fail_advising(err, "running now: %s", list.data);
    return fail_advising(err, boxes->count > 0 ? "`trainbox ps` lists them" : "none is running");
}

static bool has_id(const struct live_box *box, const char *word)
{
    CLEANUP(box_status_free) struct box_status status = {0};
    live_box_status(box, &status);
    return status.id && equal(status.id, word);
}

bool find_box(const char *word, struct live_box *box, struct error *err)
{
    CLEANUP(live_boxes_free) struct live_boxes boxes = {0};
    if (!live_boxes_list(&boxes, err))
        return false;
    size_t named = 0;
    for (size_t i = 0; i < boxes.count; i++) {
        if (boxes.items[i].key == name_key(word)) {
            *box = boxes.items[i];
            named++;
        }
    }
    /* Boxes in PID namespaces of their own cannot see each other's names. */
    if (named > 1)
        return fail(err, "%zu boxes are named '%s'; give the pid that `trainbox ps` shows instead", named,
                    word);
    uint64_t pid = 0;
    for (size_t i = 0; named == 0 && i < boxes.count; i++) {
        if (strlen(word) == RUN_ID_LENGTH
                ? has_id(&boxes.items[i], word)
                : parse_uint64(word, &pid) && (uint64_t)boxes.items[i].supervisor.pid == pid) {
            *box = boxes.items[i];
            return true;
        }
    }
    return named == 1 || fail_no_such_box(word, &boxes, err);
}

bool pick_box(const char *command, const struct strings *words, struct live_box *box, struct error *err)
{
    if (words->count != 1)
        return fail(err, "`trainbox %s` takes the name of one box; `trainbox ps` lists them", command);
    return find_box(words->items[0], box, err);
}
