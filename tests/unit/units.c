#include "settings/units.h"
#include "base/cleanup.h"
#include "base/format.h"
#include "settings/spelling.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 5000 };

static uint64_t sixteen_gib(void)
{
    return 16 * GIB;
}

/* Knuth's generator, from a fixed seed. */
static uint64_t random_below(uint64_t bound)
{
    static uint64_t state = 20240229;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 16) % bound;
}

static uint64_t size_of(const char *text)
{
    struct error err;
    uint64_t bytes = 0;
    if (!parse_size(text, sixteen_gib, &bytes, &err))
        cr_assert_fail("%s: %s", text, err.message);
    return bytes;
}

static int64_t duration_of(const char *text)
{
    struct error err;
    int64_t milliseconds = 0;
    if (!parse_duration(text, &milliseconds, &err))
        cr_assert_fail("%s: %s", text, err.message);
    return milliseconds;
}

Test(units, sizes_as_people_write_them)
{
    static const char *const same[] = {"15g",     "15G",          "15GB",  "15Gi",   "15 GiB",
                                       " 15 gb ", "15\xc2\xa0GB", "15.0g", "15360m", "16106127360",
                                       "93.75%",  "93.75 %",      "015g"};
    for (size_t i = 0; i < COUNT_OF(same); i++)
        cr_expect_eq(size_of(same[i]), 15 * GIB, "%s", same[i]);
    cr_expect_eq(size_of(".5k"), 512);
    cr_expect_eq(size_of("0"), 0);
    cr_expect_eq(size_of("0.0000001k"), 1);
    cr_expect_eq(size_of("0.000000000000000000000000001g"), 1);
    cr_expect_eq(size_of("1024p"), LARGEST_SIZE);
}

Test(units, what_is_no_size_is_refused_with_the_reason)
{
    static const char *const cases[][2] = {
        {"15", "did you mean '15g'?"}, {"4096", "did you mean '4096m'?"},
        {"15gg", "did you mean 'g'?"}, {"15gbi", "did you mean 'gb'?"},
        {"15x", "unknown unit 'x'"},   {"", "not a size"},
        {"g", "not a size"},           {"-1g", "not a size"},
        {"nan", "not a size"},         {"inf", "not a size"},
        {"1e9", "unknown unit"},       {"0x10", "unknown unit"},
        {"1,5g", "not a size"},        {"1.2.3g", "not a size"},
        {"1g2m", "not a size"},        {"100.1%", "100%"},
        {"1025p", "largest"},          {"18446744073709551616", "largest"},
        {"17179869184g", "largest"},   {"99999999999999999999999.5k", "largest"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {0};
        uint64_t bytes = 0;
        cr_expect_not(parse_size(cases[i][0], sixteen_gib, &bytes, &err), "%s", cases[i][0]);
        cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
    }
}

Test(units, any_number_in_any_unit_is_exact)
{
    static const char *const endings[] = {"", "b", "B", "i", "iB"};
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t power = random_below(4), whole = random_below(1000000), eighths = random_below(8);
        char text[64];
        snprintf(text, sizeof text, "%" PRIu64 ".%03" PRIu64 "%s%c%s", whole, eighths * 125,
                 random_below(2) ? " " : "", (random_below(2) ? "kmgt" : "KMGT")[power],
                 endings[random_below(COUNT_OF(endings))]);
        if (size_of(text) != (whole * 8 + eighths) << (7 + 10 * power))
            cr_assert_fail("%s", text);
    }
}

Test(units, a_size_that_a_message_advises_is_enough)
{
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t bytes = 1 + random_below((uint64_t)2 << random_below(46));
        const uint64_t advised = size_of(format_size_flag(bytes).text);
        if (advised < bytes || advised - bytes >= GIB)
            cr_assert_fail("%" PRIu64, bytes);
    }
}

Test(units, the_parts_of_a_duration_add_up)
{
    cr_expect_eq(duration_of("90"), 90000);
    cr_expect_eq(duration_of("1.5 Hours"), 5400000);
    cr_expect_eq(duration_of("0.0001s"), 1);
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t d = random_below(99), h = random_below(99), m = random_below(99), s = random_below(99),
                       ms = random_below(9999);
        char text[64];
        snprintf(text, sizeof text, "%" PRIu64 "d%" PRIu64 "h %" PRIu64 "min%" PRIu64 "S%" PRIu64 "ms", d, h,
                 m, s, ms);
        if ((uint64_t)duration_of(text) != (((d * 24 + h) * 60 + m) * 60 + s) * 1000 + ms)
            cr_assert_fail("%s", text);
    }
}

Test(units, slurms_times_are_read_unless_they_are_ambiguous)
{
    cr_expect_eq(duration_of("12:00:00"), duration_of("12h"));
    cr_expect_eq(duration_of("100:08:09"), duration_of("100h8m9s"));
    cr_expect_eq(duration_of("2-00:00:00"), duration_of("2d"));
    cr_expect_eq(duration_of("1-12"), duration_of("36h"));
    cr_expect_eq(duration_of("1-2:30"), duration_of("1d2h30m"));
    struct error err;
    int64_t milliseconds = 0;
    cr_assert_not(parse_duration("12:30", &milliseconds, &err));
    cr_expect(strstr(err.message, "write 12h30m or 12m30s"), "%s", err.message);
}

Test(units, what_is_no_duration_is_refused)
{
    static const char *const cases[] = {"",
                                        "s",
                                        "-5s",
                                        "nan",
                                        "1h30",
                                        "1:2:3:4",
                                        "1-",
                                        "1:30:",
                                        "1:30:0x",
                                        "3651-0",
                                        "5x",
                                        "1 2",
                                        "3651d",
                                        "3650d1ms",
                                        "9223372036854775807",
                                        "99999999999999999999999d"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t milliseconds = 0;
        cr_expect_not(parse_duration(cases[i], &milliseconds, &err), "%s", cases[i]);
    }
}

Test(units, every_signal_is_known_by_its_name_and_number)
{
    struct error err;
    int signal = 0;
    for (int number = 1; number <= SIGRTMAX; number = number == SIGSYS ? SIGRTMIN : number + 1) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", number);
        cr_expect(parse_signal(digits, &signal, &err) && signal == number);
        cr_expect(parse_signal(format_signal(number).text, &signal, &err) && signal == number);
    }
    cr_expect(parse_signal("usr1", &signal, &err) && signal == SIGUSR1);
    cr_expect(parse_signal("rtmax-1", &signal, &err) && signal == SIGRTMAX - 1);
    static const char *const wrong[] = {"0",        "32",      "65", "4294967311", "-15", "SIG",
                                        "RTMIN+99", "RTMIN-1", ""};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_not(parse_signal(wrong[i], &signal, &err), "%s", wrong[i]);
}

Test(units, one_slip_in_a_word_still_finds_it)
{
    static const char *const words[] = {"memory",    "timeout", "volume", "checkpoint-signal",
                                        "heartbeat", NULL};
    for (int round = 0; round < ROUNDS; round++) {
        const char *word = words[random_below(COUNT_OF(words) - 1)];
        const int at = (int)random_below(strlen(word)), slip = (int)random_below(3);
        char typed[32];
        snprintf(typed, sizeof typed, "%.*s%s%s", at, word, slip == 0 ? "" : "q", word + at + (slip != 1));
        if (nearest_word(typed, words) != word)
            cr_assert_fail("%s", typed);
    }
    cr_expect_null(nearest_word("gpus", words));
    cr_expect_null(nearest_word("", words));
}
