/* Saved reports, for a terminal. */
#pragma once

#include "report/ranks.h"

/* One report in full; or, of a sorted set of several, the one that failed first and a row for each. */
void report_text(const struct report_set *set, struct text *out);

void append_printable_lines(struct text *out, const char *indent, const struct strings *lines);
