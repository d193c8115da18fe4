#include "report/render.h"

#include "base/cleanup.h"

#include <sys/param.h>

enum { MAX_PADDED_WIDTH = 40, MAX_RANK_ROWS = 32, SENTENCE_WIDTH = 100 };

static void append_line(struct text *out, const char *indent, const char *raw)
{
    text_printf(out, "%s", indent);
    text_append_printable(out, raw);
    text_printf(out, "\n");
}

void append_printable_lines(struct text *out, const char *indent, const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        append_line(out, indent, lines->items[i]);
}

static void append_rows(struct text *out, const struct table *table, size_t max_rows)
{
    const size_t cells = MIN(table->cells.count / table->columns, max_rows) * table->columns;
    cleanup_free size_t *widths = xcalloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < cells; i++)
        widths[i % table->columns] =
            MAX(widths[i % table->columns], MIN(utf8_count(table->cells.items[i]), (size_t)MAX_PADDED_WIDTH));
    for (size_t i = 0; i < cells; i++) {
        const bool last = (i + 1) % table->columns == 0;
        text_append_padded(out, table->cells.items[i], last ? 0 : widths[i % table->columns]);
        text_printf(out, last ? "\n" : "  ");
    }
}

void append_table_text(struct text *out, const struct table *table)
{
    append_rows(out, table, SIZE_MAX);
}

static void append_table(struct text *out, const struct table *table, size_t max_rows)
{
    if (table->cells.count > 0)
        text_printf(out, "\n");
    append_rows(out, table, max_rows);
}

static void append_report(struct text *out, const struct report *report)
{
    CLEANUP(table_free) struct table facts = report_facts(report);
    CLEANUP(table_free) struct table attempts = report_attempts(report);
    append_line(out, "", report_headline(report));
    append_printable_lines(out, "  ", &report->evidence);
    append_printable_lines(out, "  ", &report->advice);
    append_table(out, &facts, SIZE_MAX);
    append_table(out, &attempts, SIZE_MAX);
    CLEANUP(table_free) struct table timing = timing_table(&report->timing, MOST_HOT_LINES);
    append_table(out, &timing, SIZE_MAX);
    append_bottleneck(out, &report->timing.bottleneck, SENTENCE_WIDTH);
}

static void append_rest_by_cause(struct text *out, const struct report_set *set)
{
    size_t counts[CAUSE_COUNT] = {0};
    for (size_t i = MAX_RANK_ROWS; i < set->count; i++)
        counts[set->items[i].report.cause]++;
    for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (counts[cause] > 0)
            text_printf(out, "and %zu more: %s\n", counts[cause], cause_name(cause));
}

static void append_set(struct text *out, const struct report_set *set)
{
    CLEANUP(strings_free) struct strings conclusion = {0};
    CLEANUP(table_free) struct table ranks = report_ranks(set);
    report_set_conclude(set, &conclusion);
    append_printable_lines(out, "", &conclusion);
    if (set->items[0].report.cause != CAUSE_OK) {
        text_printf(out, "\n");
        append_report(out, &set->items[0].report);
    }
    append_table(out, &ranks, 1 + MAX_RANK_ROWS);
    append_rest_by_cause(out, set);
}

static void append_sweep(struct text *out, const struct report_set *set)
{
    CLEANUP(strings_free) struct strings conclusion = {0};
    CLEANUP(table_free) struct table runs = sweep_table(set);
    sweep_conclude(set, &conclusion);
    append_printable_lines(out, "", &conclusion);
    append_table(out, &runs, SIZE_MAX);
}

void report_text(const struct report_set *set, struct text *out)
{
    if (set->count == 1)
        append_report(out, &set->items[0].report);
    else
        (report_set_is_one_job(set) ? append_set : append_sweep)(out, set);
}
