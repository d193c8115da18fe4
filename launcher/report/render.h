/* Showing saved reports, for `trainbox report`. */
#pragma once

#include "base/text.h"
#include "report/ranks.h"
#include "report/report.h"

/* plain_text.c, for a terminal: one report in full, or the one that failed first and a row for each. */
void report_text(const struct report_set *set, struct text *out);

void append_printable_lines(struct text *out, const char *indent, const struct strings *lines);

/* html.c, a page that needs no script and no other file: one report in full, or a row for each and the first
 * few in full. */
void html_page(const struct report_set *set, struct text *out);

/* plots.c: an inline SVG for each metric. They hold no text from the report, so nothing needs escaping. */
void html_plots(const struct report *report, struct text *out);

/* tables.c: what the text and the page both show, as tables of printable text. */

struct table {
    size_t columns;
    bool has_heading;
    struct strings cells; /* row by row */
};

/* Who ran what, when, and how close it came to its limits. */
struct table report_facts(const struct report *report);
/* Empty unless there were several. */
struct table report_attempts(const struct report *report);
/* A row for each report of a sorted set. */
struct table report_ranks(const struct report_set *set);

/* The summary, or the cause if there is none. It is raw text, which the caller must escape. */
const char *report_headline(const struct report *report);

void table_free(struct table *table);
