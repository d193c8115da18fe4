#include "base/text.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "proc/mounts.h"

#include <criterion/criterion.h>

Test(text, printable_escapes_what_a_terminal_would_act_on)
{
    CLEANUP(text_free) struct text text = {0};
    text_append_printable(&text, "caf\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xed\xa0\x80\xc0\xaf\xe2\x96");
    cr_assert_str_eq(text.data, "caf\xc3\xa9 \\x1b[2J\\n\\xff\\xc2\\x9b\\xed\\xa0\\x80\\xc0\\xaf\\xe2\\x96");
}

Test(text, printable_escapes_what_would_reorder_or_break_the_line)
{
    CLEANUP(text_free) struct text raw = {0}, text = {0};
    static const uint32_t characters[] = {0x202e, 0x2066, 0x2028, 0x5d0, 0x202f};
    for (size_t i = 0; i < COUNT_OF(characters); i++)
        text_append_character(&raw, characters[i]);
    text_append_printable(&text, raw.data);
    cr_assert_str_eq(text.data, "\\xe2\\x80\\xae\\xe2\\x81\\xa6\\xe2\\x80\\xa8\xd7\x90\xe2\x80\xaf");
}

Test(text, padding_counts_characters_and_never_cuts)
{
    CLEANUP(text_free) struct text text = {0};
    text_append_padded(&text, "café", 6);
    text_append_padded(&text, "too long", 3);
    cr_assert_str_eq(text.data, "café  too long");
}

Test(text, quoted_words_read_back_in_a_shell)
{
    static const char *const cases[][2] = {
        {"--lr=0.1", "--lr=0.1"}, {"", "''"}, {"a b;$x", "'a b;$x'"}, {"it's\\\n", "$'it\\'s\\\\\\n'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(text_free) struct text text = {0};
        text_append_quoted(&text, cases[i][0]);
        cr_assert_str_eq(text.data, cases[i][1]);
    }
}

Test(text, labels)
{
    const struct label labels[] = {
        format_size(15 * GIB),   format_size(3 * GIB / 2), format_size(GIB - 1),  format_size_flag(GIB + 1),
        format_duration(192000), format_duration(7200000), format_duration(1500), format_signal(15)};
    const char *const expected[] = {"15 GiB", "1.5 GiB", "1 GiB", "2g", "3m12s", "2h", "1.5s", "SIGTERM"};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        cr_expect_str_eq(labels[i].text, expected[i]);
}

Test(text, a_word_that_only_starts_as_a_number_gives_none)
{
    uint64_t value = 7;
    cr_assert_not(parse_uint64("42-sweep", &value) || parse_uint64("18446744073709551616", &value));
    cr_assert_eq(value, 7);
}

Test(text, a_field_is_found_by_its_whole_key)
{
    uint64_t value = 0;
    cr_assert(find_field("oom_kill_disable 0\noom_kill 3\n", "oom_kill", &value));
    cr_assert_eq(value, 3);
    cr_assert_not(find_field("MemTotal: 5 kB\n", "Total", &value));
}

Test(text, mountinfo_paths_are_unescaped)
{
    CLEANUP(mounts_free) struct mounts mounts = {0};
    text_printf(&mounts.storage, "short line\n3 2 0:3 /a /my\\040disk ro shared:1 - cgroup none rw,cpuset\n");
    mounts_parse(&mounts);
    cr_assert_eq(mounts.count, 1);
    cr_assert_str_eq(mounts.items[0].point, "/my disk");
    cr_assert_str_eq(mounts.items[0].type, "cgroup");
    cr_assert(has_option(mounts.items[0].super_options, "cpuset"));
    cr_assert_not(has_option(mounts.items[0].super_options, "cpu"));
}
