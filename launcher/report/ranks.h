/* The reports of one parallel job, and which of its ranks the failure began with. */
#pragma once

#include "base/text.h"
#include "report/report.h"

struct saved_report {
    const char *path; /* or the name that the run was asked for by */
    struct report report;
};

struct report_set {
    struct saved_report *items;
    size_t count;
};

/* Whether each is of a rank that had peers and is no longer running. */
bool report_set_has_only_ranks(const struct report_set *set);
/* Only then can one's failure have brought about another's. */
bool report_set_is_one_job(const struct report_set *set);

/* Runs that are not one job come in the order of their starts. For one job, this puts the failures in the
 * order of their times, and the successes after them. Then the failure that the others probably came from
 * moves to the front. The functions below expect that order. */
void report_set_sort(struct report_set *set);

/* For one job. Appends a headline, then whatever else bears on it, as lines of raw text. */
void report_set_conclude(const struct report_set *set, struct strings *lines);

/* "rank 3 on gpu-7", or the file's name where there is no rank. */
char *saved_report_label(const struct saved_report *saved);

void report_set_free(struct report_set *set);

/* Whether the two are probably ranks of the same job. */
bool reports_of_one_job(const struct report *a, const struct report *b);
