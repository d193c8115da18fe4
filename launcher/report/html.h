/* Saved reports as one page that needs no script and no other file. */
#pragma once

#include "report/ranks.h"

/* One report in full; or, of a sorted set of several, a row for each and the first few in full. */
void html_page(const struct report_set *set, struct text *out);
