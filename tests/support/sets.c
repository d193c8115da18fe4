/* Splits the end-to-end tests in two. $TEST_SET is `heavy` for those marked HEAVY, `light` for all the
 * others, or unset for both. These hooks run in Criterion's main process, before the first test and after the
 * last. */
#include "support/shell.h"

#include <criterion/hooks.h>
#include <criterion/internal/ordered-set.h>
#include <criterion/stats.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static size_t heavy_left_out;

static bool is_marked(const struct criterion_test_extra_data *data)
{
    return data && data->description && strcmp(data->description, HEAVY_MARK) == 0;
}

static void keep_one_set(struct criterion_suite_set *suite, bool wants_heavy)
{
    if (!suite->tests)
        return;
    FOREACH_SET(struct criterion_test * test, suite->tests)
    {
        const bool heavy = is_marked(test->data) || is_marked(suite->suite.data);
        if (heavy == wants_heavy || test->data->disabled)
            continue;
        test->data->disabled = true;
        heavy_left_out += heavy;
    }
}

ReportHook(PRE_ALL)(struct criterion_test_set *all)
{
    const char *set = getenv("TEST_SET");
    if (!set)
        return;
    if (strcmp(set, "light") != 0 && strcmp(set, "heavy") != 0)
        errx(2, "TEST_SET must be light or heavy, not \"%s\"", set);
    FOREACH_SET(struct criterion_suite_set * suite, all->suites)
    {
        keep_one_set(suite, strcmp(set, "heavy") == 0);
    }
}

static size_t count_skipped_for_root(const struct criterion_global_stats *stats)
{
    size_t count = 0;
    for (const struct criterion_suite_stats *suite = stats->suites; suite; suite = suite->next)
        for (const struct criterion_test_stats *test = suite->tests; test; test = test->next)
            count += test->message && strcmp(test->message, NEEDS_ROOT) == 0;
    return count;
}

ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
    /* Criterion calls a run of no tests a success, which would hide a mistyped filter or a broken build. */
    if (stats->nb_tests == stats->tests_skipped && count_skipped_for_root(stats) == 0 && getenv("CI"))
        errx(2, "no test ran");
    const size_t need_root = count_skipped_for_root(stats);
    const size_t heavy = getenv("HEAVY_TESTS_FOLLOW") ? 0 : heavy_left_out;
    if (need_root == 0 && heavy == 0)
        return;
    fputs("Left out:", stderr);
    if (need_root > 0)
        fprintf(stderr, " %zu tests that need root (run make with sudo)%s", need_root,
                heavy > 0 ? " and" : "");
    if (heavy > 0)
        fprintf(stderr, " %zu heavy tests (slow, or need Docker, QEMU and such: `make deps-all test-all`)",
                heavy);
    fputs(".\n", stderr);
}
