/* What the text and the page both show, as tables of printable text. */
#pragma once

#include "report/ranks.h"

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
