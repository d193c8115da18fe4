/* Showing saved reports, for `trainbox report`. */
#pragma once

#include "base/text.h"
#include "report/ranks.h"
#include "report/report.h"

/* Saved reports, for a terminal. */

/* One report in full; or, of a sorted set of several, the one that failed first and a row for each. */
void report_text(const struct report_set *set, struct text *out);

void append_printable_lines(struct text *out, const char *indent, const struct strings *lines);

/* Saved reports as one page that needs no script and no other file. */

/* One report in full; or, of a sorted set of several, a row for each and the first few in full. */
void html_page(const struct report_set *set, struct text *out);

/* The plots of a report's page, as inline SVG. */

/* A figure each for memory, /dev/shm, CPU and processes. No text of the report's gets into them. */
void html_plots(const struct report *report, struct text *out);

/* What the text and the page both show, as tables of printable text. */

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

/* The summary, or the cause where there is none. It is not yet printable. */
const char *report_headline(const struct report *report);

void table_free(struct table *table);
