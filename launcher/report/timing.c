/* Showing where the time went, for a report and for `trainbox top`. */
#include "report/render.h"

#include "base/cleanup.h"

static void add_row(struct table *table, const char *name, const char *raw)
{
    table_add_cell(table, name);
    table_add_cell(table, raw);
}

static void add_lines(struct table *table, const char *name, const struct hot_lines *lines, size_t most)
{
    for (size_t i = 0; i < lines->count && i < most; i++) {
        const struct hot_line *line = &lines->items[i];
        cleanup_free char *cell = xasprintf("%3.0f%% %s:%u in %s", 100 * line->share, basename(line->file),
                                            line->line, line->function);
        add_row(table, i == 0 ? name : "", cell);
    }
}

struct table timing_table(const struct timing *timing, size_t most_lines)
{
    struct table table = {.columns = 2};
    if (!timing->is_known)
        return table;
    CLEANUP(text_free) struct text split = {0};
    for (enum part part = 0; part < PART_COUNT; part++)
        text_printf(&split, "%s%s %.0f%%", part > 0 ? ", " : "", part_name(part), 100 * timing->split[part]);
    add_row(&table, "time", split.data);
    add_lines(&table, "trainers", &timing->trainers, most_lines);
    add_lines(&table, "workers", &timing->workers, most_lines);
    return table;
}

/* Breaks at spaces. */
static void append_wrapped(struct text *out, const char *raw, size_t width)
{
    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, raw);
    size_t column = 0;
    for (char *rest = printable.data; rest;) {
        const char *word = strsep(&rest, " ");
        const bool fits = column + 1 + utf8_count(word) <= width;
        text_printf(out, "%s%s", column == 0 ? "" : fits ? " " : "\n", word);
        column = (column > 0 && fits ? column + 1 : 0) + utf8_count(word);
    }
    text_printf(out, "\n");
}

void append_bottleneck(struct text *out, const struct bottleneck *bottleneck, size_t width)
{
    if (!bottleneck->kind)
        return;
    text_printf(out, "\n");
    append_wrapped(out, bottleneck->evidence, width);
    append_wrapped(out, bottleneck->change, width);
}

void html_time_bar(const struct timing *timing, struct text *out)
{
    text_printf(out, "<div class=\"split\">");
    for (enum part part = 0; part < PART_COUNT; part++) {
        const double percent = 100 * timing->split[part];
        text_printf(out, "<span class=\"%s\" style=\"width:%.2f%%\" title=\"%s %.0f%%\">%s</span>",
                    part_name(part), percent, part_name(part), percent, percent >= 10 ? part_name(part) : "");
    }
    text_printf(out, "</div>\n");
}
