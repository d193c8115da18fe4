/* Runs that are not the ranks of one job, side by side: how their commands differ, and how each ended. */
#include "report/render.h"

#include "base/cleanup.h"

#include <ctype.h>

enum { LONGEST_DIFFERENCE = 120 };

/* The commands of a set, each cut into terms. A term is one word, or a flag and its value. */
struct commands {
    struct strings *items;
    size_t count;
    bool aligned;   /* all have as many terms, so they are compared place by place */
    json_t *counts; /* otherwise: for each term, how many of the commands have it */
};

static bool is_flag(const char *word)
{
    return word[0] == '-' && !isdigit((uint8_t)word[1]) && word[1] != '.';
}

static struct strings terms_of(const struct strings *words)
{
    struct strings terms = {0};
    for (size_t i = 0; i < words->count;) {
        const bool has_value = is_flag(words->items[i]) && !strchr(words->items[i], '=') &&
                               i + 1 < words->count && !is_flag(words->items[i + 1]);
        CLEANUP(text_free) struct text term = {0};
        text_append_command(&term, &(struct strings){words->items + i, has_value ? 2 : 1});
        strings_add(&terms, term.data);
        i += has_value ? 2 : 1;
    }
    return terms;
}

static size_t count_of(const json_t *counts, const char *key)
{
    return (size_t)json_integer_value(json_object_get(counts, key));
}

/* Only a term that every command so far has had is counted on, so a repeated one counts once. */
static struct commands commands_of(const struct report_set *set)
{
    struct commands commands = {.aligned = true, .counts = json_object()};
    for (size_t i = 0; i < set->count; i++) {
        const struct strings terms = terms_of(&set->items[i].report.command);
        LIST_APPEND(&commands, terms);
        commands.aligned = commands.aligned && terms.count == commands.items[0].count;
        for (size_t at = 0; at < terms.count; at++)
            if (count_of(commands.counts, terms.items[at]) == i)
                json_object_set_new(commands.counts, terms.items[at], json_integer((json_int_t)i + 1));
    }
    return commands;
}

static void commands_free(struct commands *commands)
{
    for (size_t i = 0; i < commands->count; i++)
        strings_free(&commands->items[i]);
    free(commands->items);
    json_decref(commands->counts);
}

static bool is_shared(const struct commands *commands, size_t run, size_t at)
{
    const char *term = commands->items[run].items[at];
    for (size_t i = 0; commands->aligned && i < commands->count; i++)
        if (!equal(commands->items[i].items[at], term))
            return false;
    return count_of(commands->counts, term) == commands->count;
}

static void append_difference(const struct commands *commands, size_t run, struct text *text)
{
    for (size_t at = 0; at < commands->items[run].count; at++)
        if (!is_shared(commands, run, at))
            text_printf(text, "%s%s", text->length > 0 ? " " : "", commands->items[run].items[at]);
    if (text->length <= LONGEST_DIFFERENCE)
        return;
    for (text->length = LONGEST_DIFFERENCE; (text->data[text->length] & 0xc0) == 0x80;)
        text->length--;
    text_printf(text, "…");
}

static void add_headline(const struct report_set *set, struct strings *lines)
{
    size_t counts[CAUSE_COUNT] = {0};
    CLEANUP(text_free) struct text line = {0};
    for (size_t i = 0; i < set->count; i++)
        counts[set->items[i].report.cause]++;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (counts[cause] > 0)
            text_printf(&line, "%s%zu %s", line.length > 0 ? ", " : "", counts[cause], cause_name(cause));
    cleanup_free char *headline = counts[CAUSE_OK] == set->count
                                      ? xasprintf("all %zu runs succeeded", set->count)
                                      : xasprintf("%zu runs: %s", set->count, line.data);
    strings_add(lines, headline);
}

void sweep_conclude(const struct report_set *set, struct strings *lines)
{
    CLEANUP(commands_free) struct commands commands = commands_of(set);
    CLEANUP(text_free) struct text shared = {0};
    add_headline(set, lines);
    for (size_t at = 0; at < commands.items[0].count; at++)
        if (is_shared(&commands, 0, at))
            text_printf(&shared, "%s %s", shared.length > 0 ? "" : "Each ran:", commands.items[0].items[at]);
    if (shared.length > 0)
        strings_add(lines, shared.data);
    if (report_set_has_only_ranks(set))
        strings_add(
            lines,
            "These ranks are probably of different jobs; put %j in --report's name to tell them apart.");
}

struct table sweep_table(const struct report_set *set)
{
    static const char *const names[] = {"run", "differs by", "ran", "peak memory", "outcome", "summary"};
    CLEANUP(commands_free) struct commands commands = commands_of(set);
    struct table table = headed_table(names, COUNT_OF(names));
    for (size_t i = 0; i < set->count; i++) {
        const struct report *report = &set->items[i].report;
        const double peak = report->peak[METRIC_MEMORY];
        CLEANUP(text_free) struct text difference = {0};
        cleanup_free char *outcome = report_outcome(report);
        append_difference(&commands, i, &difference);
        table_add_cell(&table, set->items[i].path);
        table_add_cell(&table, difference.data ?: "-");
        table_add_cell(&table, format_duration(report_duration_ms(report)).text);
        table_add_cell(&table, metric_format(&metrics[METRIC_MEMORY], peak > 0 ? peak : NAN).text);
        table_add_cell(&table, outcome);
        table_add_cell(&table, report->summary);
    }
    return table;
}
