/* Usage: print-options man|markdown|bash|zsh|fish PROFILE...
 * Prints the option table as the part of the man page, the manual or a completion script that lists the flags
 * of `trainbox run`. The PROFILEs are the names of the shipped ones. */
#include "base/cleanup.h"
#include "base/text.h"
#include "settings/options.h"

#include <stdio.h>

static char **shipped_profiles;

static void add_all(struct strings *list, const char *const *words, const char *suffix)
{
    for (; *words; words++) {
        cleanup_free char *word = xasprintf("%s%s", *words, suffix);
        strings_add(list, word);
    }
}

/* The values to offer that are known now, with spaces between them. */
static void append_words(const struct run_option *option, struct text *text)
{
    CLEANUP(strings_free) struct strings words = {0};
    add_all(&words, option->words, "");
    for (int signal = 1; option->completion == COMPLETE_SIGNALS && sigabbrev_np(signal); signal++)
        strings_add(&words, sigabbrev_np(signal));
    if (option->completion == COMPLETE_CAPABILITIES)
        capability_names(&words);
    if (option->completion == COMPLETE_ULIMITS)
        add_all(&words, ulimit_names, "=");
    if (option->completion == COMPLETE_PROFILES)
        add_all(&words, (const char *const *)shipped_profiles, "");
    for (size_t i = 0; i < words.count; i++)
        text_printf(text, "%s%s", i > 0 ? " " : "", words.items[i]);
}

/* What else to offer. Each script has a case for each of these names. */
static const char *source_of(const struct run_option *option)
{
    static const char *const names[COMPLETE_PROFILES + 1] = {
        [COMPLETE_FILES] = "files",         [COMPLETE_FOLDERS] = "folders",   [COMPLETE_USERS] = "users",
        [COMPLETE_VARIABLES] = "variables", [COMPLETE_PROFILES] = "profiles",
    };
    return names[option->completion] ? names[option->completion] : "nothing";
}

/* Prints `text` with `replacement` in place of each `letter`. */
static void print_replacing(const char *text, char letter, const char *replacement)
{
    for (; *text; text++)
        if (*text == letter)
            fputs(replacement, stdout);
        else
            putchar(*text);
}

/* `Code` is set in bold, and a hyphen must be escaped to come out as one that can be typed. */
static void print_roff(const char *before, const char *text, const char *after)
{
    bool bold = false;
    fputs(before, stdout);
    for (; *text; text++) {
        bold ^= *text == '`';
        if (*text == '`')
            fputs(bold ? "\\fB" : "\\fR", stdout);
        else
            printf("%s%c", *text == '-' ? "\\" : "", *text);
    }
    fputs(after, stdout);
}

static void print_man(const struct run_option *option)
{
    if (option->heading)
        print_roff(".SS ", option->heading, "\n");
    printf(".TP\n");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    print_roff("\\fB\\-\\-", option->name, "\\fR");
    if (option->alias)
        print_roff(", \\fB\\-\\-", option->alias, "\\fR");
    if (option->placeholder)
        print_roff(" \\fI", option->placeholder, "\\fR");
    print_roff("\n", option->summary, ".\n");
    if (option->details)
        print_roff("", option->details, "\n");
    if (option->repeatable)
        printf("May be repeated.\n");
    if (option->cancellable)
        print_roff("\\fB\\-\\-no\\-", option->name, "\\fR cancels it.\n");
    if (option_default(option))
        print_roff("Default: ", option_default(option), ".\n");
}

static void print_markdown(const struct run_option *option)
{
    if (option->heading)
        printf("\n### %s\n\n| Flag | Default | Meaning |\n|---|---|---|\n", option->heading);
    printf("| `--%s%s", option->name, option->placeholder ? " " : "");
    print_replacing(option->placeholder ? option->placeholder : "", '|', "\\|");
    printf("`");
    if (option->letter)
        printf(", `-%c`", option->letter);
    if (option->alias)
        printf(", `--%s`", option->alias);
    const char *unset = option_is_switch(option) ? "off" : "none";
    printf(" | %s | %s.", option_default(option) ? option_default(option) : unset, option->summary);
    if (option->details)
        printf(" %s", option->details);
    if (option->cancellable)
        printf(" `--no-%s` cancels it.", option->name);
    printf("%s |\n", option->repeatable ? " May be repeated." : "");
}

/* Entries of an associative array, from a flag to "SOURCE WORD...". A switch has an empty one. */
static void print_bash(const struct run_option *option)
{
    CLEANUP(text_free) struct text value = {0};
    if (!option_is_switch(option)) {
        text_printf(&value, "%s ", source_of(option));
        append_words(option, &value);
    }
    printf("        [--%s]='%s'\n", option->name, text_string(&value));
    if (option->alias)
        printf("        [--%s]='%s'\n", option->alias, text_string(&value));
    if (option->letter)
        printf("        [-%c]='%s'\n", option->letter, text_string(&value));
}

static void print_zsh_flag(const struct run_option *option, const char *dashes, const char *name)
{
    const char *attached = option_is_switch(option) ? "" : dashes[1] ? "=" : "+";
    printf("    '%s%s%s%s[", option->repeatable ? "*" : "", dashes, name, attached);
    print_replacing(option->summary, '\'', "'\\''");
    printf("]");
    if (!option_is_switch(option)) {
        CLEANUP(text_free) struct text words = {0};
        append_words(option, &words);
        printf(":");
        print_replacing(option->placeholder, ':', "\\:");
        printf(": _trainbox_value %s %s", source_of(option), text_string(&words));
    }
    printf("'\n");
}

static void print_zsh(const struct run_option *option)
{
    print_zsh_flag(option, "--", option->name);
    if (option->alias)
        print_zsh_flag(option, "--", option->alias);
    if (option->letter)
        print_zsh_flag(option, "-", (const char[]){option->letter, '\0'});
}

static void print_fish(const struct run_option *option)
{
    printf("__trainbox_flag -l %s", option->name);
    if (option->alias)
        printf(" -l %s", option->alias);
    if (option->letter)
        printf(" -s %c", option->letter);
    if (!option_is_switch(option)) {
        CLEANUP(text_free) struct text words = {0};
        append_words(option, &words);
        printf(" -x -a '%s (__trainbox_values %s)'", text_string(&words), source_of(option));
    }
    printf(" -d '");
    print_replacing(option->summary, '\'', "\\'");
    printf("'\n");
    if (option_is_switch(option))
        return;
    printf("set -ga __trainbox_valued --%s", option->name);
    if (option->alias)
        printf(" --%s", option->alias);
    if (option->letter)
        printf(" -%c", option->letter);
    printf("\n");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(const struct run_option *option);
        bool is_completion;
    } formats[] = {{"man", print_man, false},
                   {"markdown", print_markdown, false},
                   {"bash", print_bash, true},
                   {"zsh", print_zsh, true},
                   {"fish", print_fish, true}};
    for (size_t i = 0; argc >= 2 && i < COUNT_OF(formats); i++) {
        if (!equal(argv[1], formats[i].name))
            continue;
        shipped_profiles = argv + 2;
        for (size_t id = 0; id < option_count; id++) {
            formats[i].print(&options[id]);
            if (formats[i].is_completion && options[id].cancellable) {
                cleanup_free char *name = xasprintf("no-%s", options[id].name);
                formats[i].print(
                    &(struct run_option){.name = name, .summary = "Cancel what the profile sets"});
            }
        }
        return fflush(stdout) != 0;
    }
    fputs("usage: print-options man|markdown|bash|zsh|fish PROFILE...\n", stderr);
    return 2;
}
