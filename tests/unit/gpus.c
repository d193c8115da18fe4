#include "verdict/gpus.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "monitor/shared.h"
#include "verdict/errors/known_errors.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>

#define assert_has(text, part) cr_assert(strstr(text, part), "no \"%s\" in: %s", part, text)

static struct gpu_survey parse(const char *gpus, const char *holders)
{
    struct gpu_survey survey = {0};
    cleanup_free char *first = xstrdup(gpus), *second = xstrdup(holders);
    gpus_parse(first, &survey);
    gpu_holders_parse(second, &survey);
    return survey;
}

Test(gpus, cells_are_found_by_their_heading_and_may_be_unknown)
{
    CLEANUP(gpu_survey_free)
    struct gpu_survey survey =
        parse("WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n"
              "uuid, index, memory.used [MiB], memory.total [MiB], utilization.gpu [%], pci.bus_id, "
              "clocks_event_reasons.active, mig.mode.current\n"
              "GPU-a, 0, 596 MiB, 16376 MiB, 7 %, 00000000:3B:00.0, 0x0000000000000005, [N/A]\n"
              "GPU-b, 1, 11125, 81559, [N/A], 00000001:AF:00.0, 0x0000000000000020, Enabled\n"
              "[Unknown Error], 2, [Insufficient Permissions], 40960, 250, N/A, [N/A], Disabled\n"
              "GPU-d, 3, 1",
              "gpu_uuid, pid, used_gpu_memory [MiB]\nGPU-b, 77, 2296\nGPU-a, 78, [N/A]\nGPU-z, 79, 1\n"
              "[GPU is lost], [GPU is lost], [GPU is lost]\n");
    const struct gpu *gpus = survey.gpus.items;
    const struct gpu_holder *holders = survey.holders.items;
    cr_assert(survey.state == DRIVER_ANSWERED && survey.gpus.count == 3 && survey.holders.count == 2);
    cr_assert(gpus[0].used == 596 * MIB && gpus[0].total == 16376 * MIB && gpus[0].busy == 0.07);
    cr_assert(!gpus[0].is_throttled && !gpus[0].is_partitioned && gpus[0].ecc_errors == -1);
    cr_assert(gpus[1].is_throttled && gpus[1].is_partitioned && isnan(gpus[1].busy));
    cr_assert_eq(gpus[1].address, pci_address_find("(PCI:0001:af:00)"));
    cr_assert(gpus[2].total == 0 && isnan(gpus[2].busy) && !gpus[2].uuid[0] && gpus[2].health == GPU_HEALTHY);
    cr_assert(holders[0].gpu == 1 && holders[0].pid == 77 && holders[0].memory == 2296 * MIB);
    cr_assert(holders[1].gpu == 0 && holders[1].memory == 0);
}

Test(gpus, each_drivers_words_for_a_lost_gpu_are_read)
{
    static const struct {
        const char *words;
        uint32_t index;
        bool has_address;
    } cases[] = {{"1: GPU is lost.  Reboot the system to recover this GPU", 1, false},
                 {" 0000:3C:00.0: Unknown Error", GPU_NO_INDEX, true},
                 {"0000:3C:00.0: Unknown Error", GPU_NO_INDEX, true},
                 {"1: 0000:3C:00.0: Unknown Error\nNo devices were found", 1, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cleanup_free char *line =
            xasprintf("Unable to determine the device handle for GPU%s\n", cases[i].words);
        CLEANUP(gpu_survey_free) struct gpu_survey survey = parse(line, line);
        cr_assert(survey.state == DRIVER_ANSWERED && survey.gpus.count == 1, "%s", line);
        cr_assert(survey.gpus.items->health == GPU_LOST && survey.gpus.items->index == cases[i].index);
        cr_assert_eq(survey.gpus.items->address, cases[i].has_address ? pci_address_find("0000:3c:00") : 0);
    }
}

Test(gpus, only_the_kernels_own_xids_are_read)
{
    cleanup_close int log = open("tests/fixtures/kernel-log", O_RDONLY);
    struct xids xids = {0};
    xid_log_read(log, &xids);
    CLEANUP(text_free) struct text found = {0};
    for (size_t i = 0; i < xids.count; i++)
        text_printf(&found, "%u %d %d %lx;", xids.items[i].number, xids.items[i].is_hardware,
                    xids.items[i].pid, xids.items[i].address - 1);
    free(xids.items);
    cr_assert_str_eq(text_string(&found), "31 0 4242 3b00;94 1 0 1af00;13 0 7 3b00;79 1 0 3c00;");
}

Test(gpus, surveys_keep_to_their_share_of_a_cpu)
{
    for (int64_t cost_us = 1000; cost_us <= 512000; cost_us *= 2) {
        cr_assert_geq(gpu_interval_ms(HOUR_MS, cost_us, 10 * MINUTE_MS) * 1000, 500 * cost_us);
        cr_assert_geq(gpu_interval_ms(0, cost_us, SECOND_MS) * 1000, 10 * cost_us);
    }
    cr_assert_eq(gpu_interval_ms(HOUR_MS, 100000, 20 * SECOND_MS), 10 * SECOND_MS);
}

/* Stories on two GPUs of 80 GiB. The job is on GPU 0, and sizes are in GiB. */

enum { JOB_PID = 100, NEIGHBOUR_PID = 200 };

static struct evidence evidence;
static struct settings settings;
static struct explanation explanation;
static struct text lines;
static bool has_mig;
static int ranks = 1;
static int64_t story_ms;

static void end_story(void)
{
    gpu_evidence_free(&evidence.gpus);
    explanation_free(&explanation);
    text_free(&lines);
    story_ms = 0;
}

TestSuite(gpu_stories, .fini = end_story);

static struct gpu_survey survey_of(double own, double neighbour, double unowned)
{
    struct gpu_survey survey = {.state = DRIVER_ANSWERED};
    const uint64_t used = (uint64_t)((own + neighbour + unowned) * GIB);
    for (uint32_t i = 0; i < 2; i++)
        LIST_APPEND(&survey.gpus, ((struct gpu){.index = i,
                                                .address = i + 1,
                                                .total = 80 * GIB,
                                                .used = i == 0 ? used : 0,
                                                .is_partitioned = has_mig}));
    for (int rank = 0; own > 0 && rank < ranks; rank++)
        LIST_APPEND(&survey.holders, ((struct gpu_holder){.pid = JOB_PID + rank,
                                                          .memory = (uint64_t)(own * GIB / ranks),
                                                          .is_visible = true,
                                                          .in_job = true,
                                                          .rank = rank}));
    if (neighbour > 0)
        LIST_APPEND(&survey.holders, ((struct gpu_holder){.pid = NEIGHBOUR_PID,
                                                          .memory = (uint64_t)(neighbour * GIB),
                                                          .is_visible = true,
                                                          .user = "nobody",
                                                          .command = "serve\n.py"}));
    return survey;
}

/* Ten minutes in which the job's memory goes evenly from one size to another. */
static void pass(double from, double to, double neighbour, double unowned)
{
    for (int step = 0; step <= 60; step++) {
        CLEANUP(gpu_survey_free)
        struct gpu_survey survey = survey_of(from + (to - from) * step / 60, neighbour, unowned);
        gather_gpus(&evidence.gpus, story_ms += 10 * SECOND_MS, &(struct gpu_filter){0}, &survey);
    }
}

static void end(double neighbour, double unowned)
{
    CLEANUP(gpu_survey_free) struct gpu_survey survey = survey_of(0, neighbour, unowned);
    gather_gpus_after(&evidence.gpus, story_ms, &(struct gpu_filter){0}, &survey);
}

static void expect_words(const char *message, const char *words, bool blames_neighbour)
{
    evidence.error.known = known_error_of_kind("gpu-out-of-memory");
    snprintf(evidence.error.message, sizeof evidence.error.message, "%s", message ?: "out of memory");
    explain_gpu_memory(&(struct facts){&settings, NULL, &evidence}, &explanation);
    cr_assert_eq(neighbour_held_gpu_memory(&evidence), blames_neighbour, "%s",
                 text_string(&explanation.evidence));
    text_free(&lines);
    explanation_join(&explanation, &lines);
    explanation_free(&explanation);
    assert_has(lines.data, words);
}

#define REFUSAL(wanted, free, cached)                                                                        \
    "CUDA out of memory. Tried to allocate " wanted                                                          \
    ". GPU 0 has a total capacity of 80.00 GiB of which " free                                               \
    " is free. Of the allocated memory 60.00 GiB is allocated by PyTorch, and " cached                       \
    " is reserved by PyTorch but unallocated."

Test(gpu_stories, a_neighbour_is_blamed_only_if_its_memory_would_have_done)
{
    pass(30, 30, 48, 0);
    end(48, 0);
    expect_words(REFUSAL("4.00 GiB", "2.00 GiB", "0 bytes"), "48 GiB by pid 200 (nobody: serve\\n.py)", true);
    assert_has(lines.data, "GPU 1 is free: --gpus device=1");
    assert_has(lines.data, "If that is another rank");
    expect_words(NULL, "outside the job", true);
    expect_words(REFUSAL("200.00 GiB", "2.00 GiB", "0 bytes"), "jumped, and 200 GiB did not fit", false);
    settings.gpus.mode = GPUS_COUNTED;
    expect_words(NULL, "GPU 1 is free.\n", true);
}

Test(gpu_stories, a_neighbour_may_be_hidden_or_gone_or_on_another_part)
{
    pass(30, 30, 0, 48);
    end(0, 48);
    expect_words(NULL, "run outside any container", true);
    cr_assert(!gpu_memory_lingers(&evidence.gpus));
    end_story();
    pass(30, 30, 48, 0);
    end(0, 0);
    expect_words(NULL, "pid 200", true);
    end_story();
    has_mig = true;
    pass(9, 9, 48, 0);
    end(48, 0);
    expect_words(NULL, "", false);
    cr_assert_str_eq(lines.data, "\n");
}

Test(gpu_stories, a_leak_is_told_past_a_small_neighbour_and_the_jobs_own_shutdown)
{
    pass(20, 70, 9, 0);
    CLEANUP(gpu_survey_free) struct gpu_survey dying = survey_of(1, 9, 0);
    gather_gpus(&evidence.gpus, story_ms + SECOND_MS, &(struct gpu_filter){0}, &dying);
    end(9, 0);
    expect_words(REFUSAL("2.00 GiB", "1.00 GiB", "12.00 MiB"), "grew steadily, by 50 GiB in 10m", false);
}

Test(gpu_stories, a_jump_that_overtakes_a_slow_leak_is_a_jump)
{
    pass(20, 30, 0, 0);
    expect_words(REFUSAL("2.00 GiB", "1.00 GiB", "0 bytes"),
                 "last seen with 30 GiB of 80 GiB; then its need jumped", false);
}

Test(gpu_stories, fragments_are_told_from_a_full_gpu)
{
    pass(79, 79, 0, 0);
    expect_words(REFUSAL("2.00 GiB", "1.00 GiB", "18.50 GiB"), "fragmented: PyTorch had 18.5 GiB", false);
    expect_words(
        "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 80.00 GiB total capacity; 60.00 GiB already "
        "allocated; 1.00 GiB free; 78.00 GiB reserved in total by PyTorch)",
        "fragmented: PyTorch had 18 GiB", false);
    assert_has(lines.data, "expandable_segments:True");
    evidence.context.has_expandable_segments = true;
    expect_words(REFUSAL("2.00 GiB", "1.00 GiB", "18.50 GiB"), "Pad batches", false);
    expect_words(REFUSAL("20.00 MiB", "2.00 MiB", "90.00 MiB"), "nearly full already", false);
    cr_assert(!strstr(lines.data, "set_device"));
}

Test(gpu_stories, ranks_on_one_gpu_are_mentioned)
{
    ranks = 4;
    pass(79, 79, 0, 0);
    expect_words(NULL, "GPU 0 held memory of ranks 0-3, though the job has 2 GPUs", false);
}

Test(gpu_stories, a_neighbour_that_takes_the_freed_memory_is_not_the_jobs_remains)
{
    pass(40, 40, 0, 1);
    end(60, 1);
    cr_assert(!gpu_memory_lingers(&evidence.gpus));
    end(0, 41);
    cr_assert_eq(evidence.gpus.uses.items->lingering, 40 * GIB);
}

Test(gpu_stories, a_guess_is_dropped_once_the_driver_names_the_job)
{
    pass(0, 0, 0, 30);
    cr_assert(evidence.gpus.uses.items->is_guess && gpu_totals(&evidence.gpus).memory == 0);
    pass(5, 5, 0, 30);
    cr_assert(!evidence.gpus.uses.items->is_guess && gpu_totals(&evidence.gpus).memory == 5 * GIB);
    cr_assert_eq(evidence.gpus.uses.items->trend.points[0].value, 5 * GIB);
}

static enum cause cause_after(int wait_status, int64_t later_ms)
{
    const struct ending ending = {.wait_status = wait_status, .duration_ms = story_ms + later_ms};
    CLEANUP(verdict_free)
    struct verdict verdict = verdict_reach(&(struct facts){&settings, &ending, &evidence});
    text_free(&lines);
    explanation_join(&verdict.explanation, &lines);
    return verdict.cause;
}

Test(gpu_stories, a_fault_is_the_cause_of_a_failure_unless_the_job_long_outlived_it)
{
    pass(40, 40, 0, 0);
    cr_assert_eq(cause_after(SIGSEGV, 0), CAUSE_CRASHED);
    gather_xid(&evidence.gpus, story_ms, &(struct xid){48, 1, .is_hardware = true, .meaning = ""});
    cr_assert_eq(cause_after(1 << 8, 30 * MINUTE_MS), CAUSE_GPU_FAULT);
    cr_assert_eq(cause_after(SIGSEGV, 0), CAUSE_GPU_FAULT);
    cr_assert_eq(cause_after(SIGABRT, 0), CAUSE_GPU_FAULT);
    cr_assert_eq(cause_after(SIGTERM, 0), CAUSE_KILLED);
    cr_assert_eq(cause_after(0, 0), CAUSE_OK);
    cr_assert_eq(cause_after(1 << 8, 24 * HOUR_MS), CAUSE_FAILED);
}

static bool is_suspected(int wait_status, double from, double to, double neighbour)
{
    end_story();
    pass(from, to, neighbour, 0);
    end(neighbour, 0);
    cr_assert_eq(cause_after(wait_status, 0), wait_status ? CAUSE_FAILED : CAUSE_OK);
    return strstr(lines.data, "GPU 0 was nearly full, so its memory may have run out");
}

Test(gpu_stories, without_the_jobs_error_only_a_leak_or_a_neighbour_on_a_full_gpu_is_suspected)
{
    cr_assert(is_suspected(1 << 8, 20, 79, 0));
    assert_has(lines.data, "grew steadily");
    cr_assert(is_suspected(1 << 8, 30, 30, 48));
    assert_has(lines.data, "48 GiB by pid 200");
    cr_assert(!is_suspected(0, 20, 79, 0));
    cr_assert(!is_suspected(1 << 8, 79, 79, 0));
    cr_assert(!is_suspected(1 << 8, 20, 60, 0));
    cr_assert(!is_suspected(1 << 8, 10, 10, 48));
}

Test(gpu_stories, cudas_own_word_of_an_ecc_error_is_a_fault)
{
    evidence.error = (struct job_error){
        ERROR_EXCEPTION,
        known_error_match("RuntimeError: CUDA error: uncorrectable ECC error encountered", ""),
        .rank = NO_RANK};
    cr_assert_eq(cause_after(1 << 8, 0), CAUSE_GPU_FAULT);
    assert_has(lines.data, "CUDA reported a hardware error\n");
    pass(40, 40, 0, 0);
    cr_assert_eq(cause_after(1 << 8, 0), CAUSE_GPU_FAULT);
    assert_has(lines.data, "CUDA reported a hardware error on GPU 0\n");
}

Test(gpu_stories, a_first_gpu_that_is_lost_explains_only_a_failure_to_start)
{
    CLEANUP(gpu_survey_free) struct gpu_survey survey = survey_of(0, 0, 0);
    survey.gpus.items->health = GPU_LOST;
    gather_gpus(&evidence.gpus, story_ms, &(struct gpu_filter){0}, &survey);
    cr_assert_eq(cause_after(1 << 8, SECOND_MS), CAUSE_GPU_FAULT);
    cr_assert_eq(cause_after(1 << 8, 10 * MINUTE_MS), CAUSE_FAILED);
}

Test(gpu_stories, a_report_keeps_its_gpus)
{
    CLEANUP(report_free) struct report report = {0}, read = {0};
    CLEANUP(text_free) struct text first = {0}, second = {0};
    report_begin(&report, &(struct strings){0}, &(struct rank){0});
    for (int64_t i = 1; i <= 3000; i++) {
        CLEANUP(gpu_survey_free) struct gpu_survey survey = survey_of(i == 7 ? 60 : 10, 5, 0);
        survey.gpus.items->busy = i > 750;
        gather_gpus(&evidence.gpus, i * SECOND_MS, &(struct gpu_filter){0}, &survey);
        report_add_gpus(&report, i * SECOND_MS, &evidence.gpus);
    }
    report_encode(&report, &first);
    assert_has(first.data, "\"memory_peak\": 64424509440, \"card_peak\": 69793218560, \"busy\": 0.75");
    cr_assert_leq(report.gpus.items->timeline.count, TIMELINE_MAX_POINTS);
    cr_assert(report_decode(first.data, first.length, &read, &(struct error){0}));
    report_encode(&read, &second);
    cr_assert_str_eq(strstr(first.data, "\"gpus\""), strstr(second.data, "\"gpus\""));
}
