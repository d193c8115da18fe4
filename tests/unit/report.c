#include "report/report.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "report/render.h"
#include "report/save.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define assert_contains(text, part) cr_assert(strstr(text, part), "no \"%s\" in:\n%s", part, text)

static struct report written_and_read(const struct report *report)
{
    CLEANUP(text_free) struct text json = {0};
    struct report again = {0};
    struct error err;
    report_encode(report, &json);
    cr_assert_leq(json.length, REPORT_MAX_BYTES);
    cr_assert(report_decode(json.data, json.length, &again, &err), "%s", err.message);
    return again;
}

Test(timeline, a_month_stays_bounded_and_even_and_keeps_its_peaks)
{
    const int64_t month = HOUR_MS * 24 * 31, spike = 12345 * SECOND_MS;
    CLEANUP(timeline_free) struct timeline timeline = {0};
    for (int64_t time = 0; time <= month; time += SECOND_MS) {
        const double level = time == spike ? 9 : 1;
        timeline_append(&timeline, (struct timeline_point){time, {level, level, level, level}});
    }
    cr_assert(timeline.count >= TIMELINE_MAX_POINTS / 2 && timeline.count <= TIMELINE_MAX_POINTS);
    cr_assert_eq(timeline.items[timeline.count - 1].time_ms, month);
    for (size_t i = 0; i < timeline.count; i++) {
        const struct timeline_point *point = &timeline.items[i];
        const int64_t before = i > 0 ? point[-1].time_ms : 0;
        const double level = before < spike && spike <= point->time_ms ? 9 : 1;
        cr_assert(point->time_ms > before && point->time_ms - before <= month / 500);
        for (size_t metric = METRIC_MEMORY; metric <= METRIC_PIDS; metric++)
            cr_assert(point->values[metric] == level);
    }
}

Test(report, keeps_the_first_attempt_and_the_latest)
{
    CLEANUP(report_free) struct report report = {0};
    for (int i = 1; i <= 1000; i++)
        report_end_attempt(&report, 1, CAUSE_FAILED, "failed", i, i);
    CLEANUP(report_free) struct report again = written_and_read(&report);
    cr_assert_eq(again.attempts.count, REPORT_MAX_ATTEMPTS);
    cr_assert_eq(again.attempts.items[0].number, 1);
    cr_assert_eq(again.attempts.items[1].number, 902);
    cr_assert_eq(again.attempts.items[REPORT_MAX_ATTEMPTS - 1].number, 1000);
}

Test(report, the_largest_that_is_written_can_be_read)
{
    CLEANUP(report_free) struct report report = {0};
    cleanup_free char *escapes = memset(xcalloc(10000, 1), '\033', 9999);
    for (int i = 0; i < 200; i++)
        report_end_attempt(&report, 1, CAUSE_FAILED, escapes, 0, 0);
    for (int i = 0; i < 2000; i++) {
        report_add_sample(&report, (struct timeline_point){i, {0x1p64, 0x1p64, 1e6, 0x1p64}});
        strings_add(&report.command, escapes);
        strings_add(&report.evidence, escapes);
        strings_add(&report.advice, escapes);
    }
    CLEANUP(report_free) struct report again = written_and_read(&report);
    cr_assert_str_eq(again.command.items[again.command.count - 1], "…");
}

Test(report, bytes_that_are_not_utf8_become_text)
{
    CLEANUP(report_free) struct report report = {0};
    report_end_attempt(&report, 1, CAUSE_FAILED, "caf\xc3\xa9 \xff\xe2\x96 \"\n", 0, 0);
    CLEANUP(report_free) struct report again = written_and_read(&report);
    cr_assert_str_eq(again.summary, "caf\xc3\xa9 \\xff\\xe2\\x96 \"\n");
}

#define FAILURE "{\"version\": 1, \"exit_code\": 1, \"cause\": \"failed\""

Test(report, faults_are_named)
{
    static const char *const rows[][2] = {
        {"", "it is empty"},
        {FAILURE, "not JSON: line 1"},
        {"[1]", "not a report"},
        {"{\"version\": 2}", "use a newer trainbox"},
        {"{\"version\": 1, \"cause\": \"ok\"}", "\"exit_code\" is not there"},
        {"{\"version\": 1, \"exit_code\": 0, \"cause\": 3}", "\"cause\" is not a string"},
        {"{\"version\": 1, \"exit_code\": 0}", "\"cause\" is not there"},
        {FAILURE ", \"summary\": 3}", "\"summary\" is not a string"},
        {FAILURE ", \"advice\": [[]]}", "\"advice\" is not a list of strings"},
        {FAILURE ", \"peak\": {\"shm\": -1}}", "\"shm\" is not in range"},
        {FAILURE ", \"timeline\": [{\"time\": 1e300}]}", "\"time\" is not in range"},
        {FAILURE ", \"rank\": \"0\"}", "\"rank\" is not a number"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        CLEANUP(report_free) struct report report = {0};
        struct error err;
        cr_assert_not(report_decode(rows[i][0], strlen(rows[i][0]), &report, &err), "%s", rows[i][0]);
        assert_contains(err.message, rows[i][1]);
    }
}

static struct report decoded(const char *json)
{
    struct report report = {0};
    struct error err;
    cr_assert(report_decode(json, strlen(json), &report, &err), "%s", err.message);
    return report;
}

Test(report, a_cause_from_a_later_release_is_shown_and_kept)
{
    CLEANUP(report_set_free) struct report_set set = {0};
    CLEANUP(text_free) struct text shown = {0};
    static const char json[] =
        "{\"version\": 1, \"exit_code\": 1, \"cause\": \"new\\u001bcause\", \"attempts\": ["
        "{\"exit_code\": 2, \"cause\": \"disk-on-fire\"}, {\"exit_code\": 1, \"cause\": \"failed\"}]}";
    LIST_APPEND(&set, ((struct saved_report){"file", decoded(json)}));
    report_text(&set, &shown);
    assert_contains(shown.data, "new\\x1bcause, exit status 1");
    assert_contains(shown.data, "disk-on-fire  2");
    CLEANUP(report_free) struct report again = written_and_read(&set.items[0].report);
    cr_assert_str_eq(report_cause_name(&again), "new\033cause");
    cr_assert_str_eq(again.attempts.items[0].cause_name, "disk-on-fire");
}

Test(report, a_figure_that_is_unknown_is_never_shown_as_zero)
{
    CLEANUP(report_set_free) struct report_set set = {0};
    CLEANUP(text_free) struct text page = {0}, json = {0};
    static const char saved[] =
        FAILURE ", \"timeline\": [{\"time\": 1, \"memory\": null}, {\"time\": 2, \"memory\": 2048}]}";
    LIST_APPEND(&set, ((struct saved_report){"file", decoded(saved)}));
    html_page(&set, &page);
    assert_contains(page.data, "<b>Memory</b> <span>peak 2 KiB, no limit");
    assert_contains(page.data, "class=\"use\" points=\"520.0,175.7\"");
    cr_assert(!strstr(page.data, "/dev/shm") && !strstr(page.data, "nan"));
    report_encode(&set.items[0].report, &json);
    assert_contains(json.data, "\"peak\": {\"memory\": 2048, \"shm\": null, \"pids\": null");
}

Test(report, is_read_from_a_stdin_that_cannot_be_opened_anew)
{
    static const char json[] = FAILURE "}";
    int ends[2];
    cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[0], STDIN_FILENO) == 0);
    cr_assert(write(ends[1], json, strlen(json)) > 0 && close(ends[1]) == 0);
    CLEANUP(report_free) struct report report = {0};
    struct error err;
    cr_assert(report_read("/dev/stdin", &report, &err), "%s", err.message);
    cr_assert_eq(report.cause, CAUSE_FAILED);
}

Test(report, a_private_file_is_replaced_by_one_that_never_had_another_mode)
{
    char folder[] = "/tmp/trainbox-report.XXXXXX";
    cr_assert(mkdtemp(folder) && chdir(folder) == 0 && close(creat("r.json", 0600)) == 0);
    umask(0);
    cleanup_close int mode_changes = inotify_init1(IN_NONBLOCK);
    cr_assert_geq(inotify_add_watch(mode_changes, ".", IN_ATTRIB), 0);
    CLEANUP(text_free) struct text bytes = {0};
    text_printf(&bytes, "secret");
    struct report_target *target = NULL;
    struct error err;
    cr_assert(report_target_find("r.json", &target, &err) && report_target_put(target, &bytes, &err));
    report_target_free(target);
    struct stat status;
    char events[4096];
    cr_expect(stat("r.json", &status) == 0 && status.st_size > 0 && (status.st_mode & ACCESSPERMS) == 0600);
    cr_expect_lt(read(mode_changes, events, sizeof events), 0);
    cr_assert(unlink("r.json") == 0 && rmdir(folder) == 0);
}

struct rank_ending {
    const char *host;
    enum cause cause;
    int64_t at_ms;
    int exit_code;
};

static struct report_set job_of(const struct rank_ending *endings, uint32_t count)
{
    struct report_set set = {0};
    for (uint32_t rank = 0; rank < count; rank++) {
        const struct rank_ending *ending = &endings[rank];
        struct report report = {
            .has_rank = true, .rank = rank, .ranks = count, .host = xstrdup(ending->host)};
        report_end_attempt(&report, ending->exit_code, ending->cause, "summary", 0, 0);
        report.failed_at = report.ended_at = HOUR_MS + ending->at_ms;
        LIST_APPEND(&set, ((struct saved_report){"file", report}));
    }
    return set;
}

static char *shown(struct report_set *set)
{
    struct text text = {0};
    report_set_sort(set);
    report_text(set, &text);
    return text.data;
}

Test(report, finds_the_rank_that_failed_first)
{
    static const struct {
        struct rank_ending ranks[2];
        const char *headline;
    } rows[] = {
        {{{"a", CAUSE_FAILED, 50, 1}, {"b", CAUSE_OUT_OF_MEMORY, 0, 137}},
         "rank 1 on b failed first: out-of-memory"},
        {{{"a", CAUSE_FAILED, 0, 1}, {"b", CAUSE_OUT_OF_MEMORY, 20000, 137}},
         "rank 1 on b probably failed first"},
        {{{"a", CAUSE_FAILED, 0, 1}, {"a", CAUSE_SHM_FULL, 900, 1}}, "rank 1 on a probably failed first"},
        {{{"a", CAUSE_FAILED, 0, 1}, {"a", CAUSE_OUT_OF_MEMORY, 20000, 137}}, "rank 0 on a failed first"},
        {{{"a", CAUSE_FAILED, 0, 1}, {"b", CAUSE_OUT_OF_MEMORY, 600000, 137}}, "rank 0 on a failed first"},
        {{{"a", CAUSE_FAILED, 5000, 1}, {"b", CAUSE_FAILED, 0, 1}}, "rank 1 on b failed first"},
        {{{"a", CAUSE_FAILED, 100, 1}, {"b", CAUSE_FAILED, 0, 1}}, "rank 1 on b probably failed first"},
        {{{"a", CAUSE_STOPPED, 0, 143}, {"b", CAUSE_FAILED, 500, 1}}, "rank 1 on b probably failed first"},
        {{{"a", CAUSE_STOPPED, 0, 143}, {"a", CAUSE_FAILED, 500, 1}}, "rank 0 on a stopped first"},
        {{{"a", CAUSE_CRASHED, 9000, 134}, {"b", CAUSE_KILLED, 0, 137}}, "rank 1 on b failed first: killed"},
        {{{"a", CAUSE_CRASHED, 0, 134}, {"b", CAUSE_CRASHED, 900, 139}}, "rank 1 on b probably failed first"},
        {{{"a", CAUSE_OK, 0, 0}, {"b", CAUSE_STALLED, 60000, 124}}, "rank 1 on b failed first: stalled"},
        {{{"a", CAUSE_OK, 0, 0}, {"b", CAUSE_OK, 0, 0}}, "all 2 runs succeeded"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        CLEANUP(report_set_free) struct report_set set = job_of(rows[i].ranks, 2);
        cleanup_free char *text = shown(&set);
        cr_expect(starts_with(text, rows[i].headline), "row %zu:\n%s", i, text);
    }
}

static const struct rank_ending three_failures[] = {
    {"a", CAUSE_OUT_OF_MEMORY, 0, 137}, {"a", CAUSE_FAILED, 10, 1}, {"a", CAUSE_FAILED, 20, 1}};

Test(report, names_the_ranks_that_left_no_report)
{
    CLEANUP(report_set_free) struct report_set set = job_of(three_failures, 3);
    set.items[0].report.ranks = 8;
    set.items[2].report.rank = 3;
    cleanup_free char *text = shown(&set);
    assert_contains(text, "probably failed first");
    assert_contains(text, "No report from rank 2, 4-7.");
}

Test(report, notices_reports_of_different_jobs)
{
    for (int difference = 0; difference < 3; difference++) {
        CLEANUP(report_set_free) struct report_set set = job_of(three_failures, 3);
        struct report *first = &set.items[0].report, *last = &set.items[2].report;
        first->job = xstrdup("1");
        last->job = difference == 0 ? xstrdup("2") : NULL;
        last->rank = difference == 1 ? 1 : last->rank;
        last->started_at = difference == 2 ? 2 * HOUR_MS : 0;
        cleanup_free char *text = shown(&set);
        assert_contains(text, "probably of different jobs");
    }
}

/* A rank that was lost with its node leaves the file of the run before in place. */
Test(report, notices_a_success_that_an_earlier_job_left)
{
    static const struct rank_ending endings[] = {{"a", CAUSE_FAILED, 2 * HOUR_MS, 1}, {"b", CAUSE_OK, 0, 0}};
    CLEANUP(report_set_free) struct report_set set = job_of(endings, 2);
    set.items[0].report.started_at = 2 * HOUR_MS;
    cleanup_free char *text = shown(&set);
    assert_contains(text, "probably of different jobs");
}

Test(report, runs_that_are_no_ranks_are_never_a_cascade)
{
    static const char *const commands[][6] = {{"train", "--lr", "1", "--seed", "-1"},
                                              {"train", "--seed", "-2", "--lr", "1"},
                                              {"train", "--lr", "1", "--amp"}};
    CLEANUP(report_set_free) struct report_set set = job_of(three_failures, 3);
    for (size_t i = 0; i < set.count; i++) {
        set.items[i].report.has_rank = false;
        for (const char *const *word = commands[i]; *word; word++)
            strings_add(&set.items[i].report.command, *word);
    }
    strings_add(&set.items[2].report.command, "--amp");
    cleanup_free char *text = shown(&set);
    assert_contains(text, "3 runs: 2 failed, 1 out-of-memory\nEach ran: train --lr 1\n");
    assert_contains(text, "file  --seed -2  ");
    assert_contains(text, "file  --amp --amp  ");
    cr_expect(!strstr(text, "first") && !strstr(text, "because"), "%s", text);
}

Test(report, the_head_of_a_long_report_is_read_whatever_its_strings_hold)
{
    char path[] = "/tmp/trainbox-report.XXXXXX";
    cleanup_close int fd = mkstemp(path);
    /* The marker that ends the head comes to lie across every place near the end of a chunk. */
    for (int padding = 3200; padding < 3900; padding++) {
        CLEANUP(report_free) struct report report = {0}, head = {0};
        CLEANUP(text_free) struct text json = {0};
        cleanup_free char *summary = xasprintf("%*s", padding, ", \"attempts\": [");
        struct error err;
        report_end_attempt(&report, 3, CAUSE_FAILED, summary, 0, 0);
        report_add_sample(&report, (struct timeline_point){1, {2048}});
        report_encode(&report, &json);
        cr_assert(ftruncate(fd, 0) == 0 && pwrite(fd, json.data, json.length, 0) > 0);
        cr_assert(report_read_head(path, &head, &err), "%s", err.message);
        if (!equal(head.summary, summary) || head.peak[METRIC_MEMORY] != 2048 || head.timeline.count > 0)
            cr_assert_fail("with %d bytes", padding);
    }
    unlink(path);
}

Test(report, the_head_leaves_out_the_evidence_and_the_timelines_of_gpus)
{
    char path[] = "/tmp/trainbox-report.XXXXXX";
    cleanup_close int fd = mkstemp(path);
    CLEANUP(report_free) struct report report = {0}, head = {0};
    CLEANUP(text_free) struct text json = {0};
    struct error err;
    report_end_attempt(&report, 0, CAUSE_OK, "finished", 0, 0);
    LIST_APPEND(&report.gpus, (struct report_gpu){0});
    strings_add(&report.evidence, "a long stack");
    report_encode(&report, &json);
    cr_assert(write(fd, json.data, json.length) > 0 && report_read_head(path, &head, &err));
    unlink(path);
    cr_assert_eq(head.gpus.count, 0);
    cr_assert_eq(head.evidence.count, 0);
}

Test(report, a_large_job_is_folded)
{
    struct rank_ending endings[1000];
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        endings[i] = i == 700 ? (struct rank_ending){"b", CAUSE_OUT_OF_MEMORY, 0, 137}
                              : (struct rank_ending){"a", CAUSE_FAILED, 9, 1};
    CLEANUP(report_set_free) struct report_set set = job_of(endings, COUNT_OF(endings));
    cleanup_free char *text = shown(&set);
    assert_contains(text,
                    "rank 700 on b failed first: out-of-memory\n999 others probably ended because of it.\n");
    assert_contains(text, "\nand 968 more: failed\n");
}

Test(report, every_text_stays_text)
{
    const char *hostile = "<script>\"&\033[2J\n\xff";
    CLEANUP(report_set_free) struct report_set set = {0};
    for (int count = 1; count <= 2; count++) {
        struct report report = {.name = xstrdup(hostile),
                                .host = xstrdup(hostile),
                                .job = xstrdup(hostile),
                                .id = xstrdup(hostile),
                                .folder = xstrdup(hostile),
                                .log = xstrdup(hostile)};
        report_end_attempt(&report, 1, CAUSE_FAILED, hostile, 0, 0);
        report_end_attempt(&report, 1, CAUSE_FAILED, hostile, 0, 0);
        report_set_mechanism(&report, hostile, hostile);
        strings_add(&report.command, hostile);
        strings_add(&report.evidence, hostile);
        strings_add(&report.advice, hostile);
        LIST_APPEND(&set, ((struct saved_report){hostile, report}));

        cleanup_free char *text = shown(&set);
        CLEANUP(text_free) struct text page = {0};
        html_page(&set, &page);
        assert_contains(text, "<script>\"&\\x1b[2J\\n\\xff");
        assert_contains(page.data, "&#60;script&#62;&#34;&#38;\\x1b[2J\\n\\xff");
        cr_assert(!strpbrk(text, "\033\xff") && !strpbrk(page.data, "\033\xff") &&
                  !strstr(page.data, "<script"));
    }
}
