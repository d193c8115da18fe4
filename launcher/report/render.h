/* Showing saved reports, for `trainbox report`. */
#pragma once

#include "base/text.h"
#include "report/ranks.h"
#include "report/report.h"

struct table;

/* plain_text.c, for a terminal: one report in full, or a row for each and the rank that failed first. */
void report_text(const struct report_set *set, struct text *out);

void append_table_text(struct text *out, const struct table *table);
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

struct table headed_table(const char *const *names, size_t count);
void table_add_cell(struct table *table, const char *raw);

/* Who ran what, when, and how close it came to its limits. */
struct table report_facts(const struct report *report);
/* Empty unless there were several. */
struct table report_attempts(const struct report *report);
/* A row for each report of a sorted set. */
struct table report_ranks(const struct report_set *set);

/* The summary, or the cause if there is none. It is raw text, which the caller must escape. */
const char *report_headline(const struct report *report);

/* "ok", "failed (1)" or "running on gpu-7". The caller frees it, and must escape it. */
char *report_outcome(const struct report *report);

void table_free(struct table *table);

/* timing.c: where the time went. */

/* The split, and the hottest lines. Empty if there were too few samples. */
struct table timing_table(const struct timing *timing, size_t most_lines);
/* Appends an empty line and the finding, if there is one, as printable lines of up to `width` characters. */
void append_bottleneck(struct text *out, const struct bottleneck *bottleneck, size_t width);
void html_time_bar(const struct timing *timing, struct text *out);

/* sweep.c: runs that are not the ranks of one job, side by side. */

/* Appends a headline, then what the commands share, as lines of raw text. */
void sweep_conclude(const struct report_set *set, struct strings *lines);
struct table sweep_table(const struct report_set *set);
