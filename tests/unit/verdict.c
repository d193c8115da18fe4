#include "verdict/verdict.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/signals.h"
#include "verdict/explanation.h"

#include <criterion/criterion.h>
#include <signal.h>

#define EXITED(status) ((status) << 8)
#define END_MS HOUR_MS

enum seen { NOTHING = 0, OOM = 1, SHM = 2, PIDS = 4, FILES = 8, STUCK = 16, OF_MAIN = 32 };
enum sender { NOBODY, FORWARDED, STOP };

/* What happened, and then what must be made of it. */
static const struct row {
    enum end_reason reason;
    int wait_status;
    enum sender sender;
    unsigned seen;
    int64_t seconds_before;

    enum cause cause;
    int status;
    bool dies, retries;
    enum verbosity verbosity;
} rows[] = {
    {0, EXITED(0), NOBODY, NOTHING, 0, CAUSE_OK, 0, false, false, PRINT_NOTHING},
    {0, EXITED(0), NOBODY, OOM | SHM | PIDS | FILES, 0, CAUSE_OK, 0, false, false, PRINT_NOTHING},
    {0, EXITED(0), STOP, NOTHING, 0, CAUSE_STOPPED, 0, false, false, PRINT_NOTHING},
    {0, EXITED(1), NOBODY, NOTHING, 0, CAUSE_FAILED, 1, false, true, PRINT_NOTHING},
    {0, EXITED(137), NOBODY, NOTHING, 0, CAUSE_FAILED, 137, false, true, PRINT_NOTHING},
    {0, EXITED(130), NOBODY, SHM, 0, CAUSE_STOPPED, 130, false, false, PRINT_NOTHING},
    {0, EXITED(1), STOP, OOM, 5, CAUSE_STOPPED, 1, false, false, PRINT_NOTHING},
    {0, EXITED(1), NOBODY, OOM | SHM | PIDS | FILES, 5, CAUSE_OUT_OF_MEMORY, 1, false, true, PRINT_ALL},
    {0, EXITED(137), NOBODY, OOM, 0, CAUSE_OUT_OF_MEMORY, 137, false, true, PRINT_ALL},
    {0, EXITED(1), NOBODY, SHM | PIDS | FILES, 29, CAUSE_SHM_FULL, 1, false, true, PRINT_ALL},
    {0, EXITED(1), NOBODY, PIDS | FILES, 5, CAUSE_PIDS_LIMIT, 1, false, true, PRINT_ALL},
    {0, EXITED(1), NOBODY, FILES, 5, CAUSE_OPEN_FILES_LIMIT, 1, false, true, PRINT_ALL},
    {0, EXITED(1), NOBODY, OOM | SHM | PIDS | FILES, 31, CAUSE_FAILED, 1, false, true, PRINT_NOTHING},

    {0, SIGKILL, NOBODY, NOTHING, 0, CAUSE_KILLED, 137, true, true, PRINT_ALL},
    {0, SIGKILL, NOBODY, OOM, 0, CAUSE_OUT_OF_MEMORY, 137, true, true, PRINT_ALL},
    {0, SIGKILL, NOBODY, OOM | SHM, 5, CAUSE_KILLED, 137, true, true, PRINT_ALL},
    {0, SIGKILL, NOBODY, OOM | OF_MAIN, 40, CAUSE_OUT_OF_MEMORY, 137, true, true, PRINT_ALL},
    {0, SIGKILL, STOP, OOM, 0, CAUSE_OUT_OF_MEMORY, 137, true, false, PRINT_ALL},
    {0, SIGKILL, STOP, NOTHING, 0, CAUSE_STOPPED, 137, true, false, PRINT_NOTHING},
    {0, SIGTERM, STOP, SHM, 0, CAUSE_STOPPED, 143, true, false, PRINT_NOTHING},
    {0, SIGTERM, NOBODY, NOTHING, 0, CAUSE_KILLED, 143, true, false, PRINT_NOTHING},
    {0, SIGINT, NOBODY, OOM, 0, CAUSE_STOPPED, 130, true, false, PRINT_NOTHING},
    {0, SIGPIPE, NOBODY, SHM, 0, CAUSE_FAILED, 141, true, false, PRINT_NOTHING},
    {0, SIGUSR1, NOBODY, NOTHING, 0, CAUSE_KILLED, 138, true, true, PRINT_ALL},
    {0, SIGUSR1, FORWARDED, NOTHING, 0, CAUSE_KILLED, 138, true, false, PRINT_NOTHING},
    {0, SIGABRT, FORWARDED, NOTHING, 0, CAUSE_KILLED, 134, true, false, PRINT_NOTHING},
    {0, SIGBUS, NOBODY, SHM, 0, CAUSE_SHM_FULL, 135, true, true, PRINT_ALL},
    {0, SIGBUS, NOBODY, SHM, 31, CAUSE_CRASHED, 135, true, true, PRINT_ALL},
    {0, SIGBUS, NOBODY, FILES, 0, CAUSE_CRASHED, 135, true, true, PRINT_ALL},
    {0, SIGSEGV, NOBODY, SHM | OOM, 0, CAUSE_CRASHED, 139, true, true, PRINT_ALL},
    {0, SIGSEGV, STOP, NOTHING, 0, CAUSE_CRASHED, 139, true, false, PRINT_ALL},
    {0, SIGABRT, NOBODY, NOTHING, 0, CAUSE_CRASHED, 134, true, true, PRINT_ALL},
    {0, SIGABRT, NOBODY, PIDS, 0, CAUSE_PIDS_LIMIT, 134, true, true, PRINT_ALL},

    {END_STOP_COMMAND, SIGTERM, NOBODY, OOM, 0, CAUSE_STOPPED, 143, true, false, PRINT_SUMMARY},
    {END_STOP_COMMAND, EXITED(0), NOBODY, NOTHING, 0, CAUSE_STOPPED, 0, false, false, PRINT_SUMMARY},
    {END_TIMEOUT, EXITED(0), NOBODY, SHM, 0, CAUSE_TIMEOUT, 124, false, false, PRINT_ALL},
    {END_STALL, SIGTERM, NOBODY, NOTHING, 0, CAUSE_STALLED, 124, false, true, PRINT_SUMMARY},
    {END_STALL, EXITED(0), STOP, NOTHING, 0, CAUSE_STALLED, 124, false, false, PRINT_SUMMARY},
    {END_STALL, SIGTERM, NOBODY, SHM, 605, CAUSE_SHM_FULL, 124, false, true, PRINT_SUMMARY},
    {END_STALL, SIGTERM, NOBODY, OOM, 605, CAUSE_OUT_OF_MEMORY, 124, false, true, PRINT_SUMMARY},
    {END_STALL, SIGTERM, NOBODY, OOM, 700, CAUSE_STALLED, 124, false, true, PRINT_SUMMARY},
    {END_MEMORY, SIGKILL, NOBODY, OOM, 0, CAUSE_OUT_OF_MEMORY, 137, false, true, PRINT_ALL},
    {END_OOM_KILL, EXITED(0), NOBODY, OOM, 50, CAUSE_OUT_OF_MEMORY, 137, false, true, PRINT_ALL},
    {END_PIDS, SIGKILL, NOBODY, PIDS, 0, CAUSE_PIDS_LIMIT, 137, true, true, PRINT_ALL},
    {END_INIT_LOST, SIGKILL, NOBODY, NOTHING, 0, CAUSE_KILLED, 137, true, true, PRINT_AS_ERROR},
    {END_BROKER_LOST, SIGTERM, NOBODY, NOTHING, 0, CAUSE_KILLED, 125, false, true, PRINT_AS_ERROR},
    {0, EXITED(0), NOBODY, STUCK, 0, CAUSE_UNKILLABLE, 125, false, false, PRINT_AS_ERROR},
    {END_STALL, SIGKILL, NOBODY, STUCK, 0, CAUSE_UNKILLABLE, 125, false, false, PRINT_AS_ERROR},
};

static struct verdict judge(const struct row *row)
{
    const int64_t at_ms = END_MS - row->seconds_before * SECOND_MS;
    const struct evidence evidence = {
        .oom = {.shortage = {row->seen & OOM, at_ms},
                .took_main = row->seen & OF_MAIN,
                .kills = row->seen & OOM && row->reason != END_MEMORY},
        .shm.shortage = {row->seen & SHM, at_ms},
        .pids.shortage = {row->seen & PIDS, at_ms},
        .files.shortage = {row->seen & FILES, at_ms},
        .stall = {row->reason == END_STALL, END_MS - 10 * MINUTE_MS, END_MS},
    };
    struct process stuck = {.pid = 7, .state = 'D', .threads = 1};
    const int sent = row->sender == STOP ? SIGTERM : row->sender == FORWARDED ? row->wait_status : 0;
    const struct ending ending = {.reason = row->reason,
                                  .wait_status = row->wait_status,
                                  .duration_ms = END_MS,
                                  .outside_stop = row->sender == STOP ? sent : 0,
                                  .forwarded = sent ? (uint64_t)1 << (sent - 1) : 0,
                                  .unkillable = {&stuck, row->seen & STUCK ? 1 : 0}};
    return verdict_reach(&(struct facts){&(struct settings){.stall_ms = 10 * MINUTE_MS}, &ending, &evidence});
}

Test(verdict, the_decision_table)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        CLEANUP(verdict_free) struct verdict verdict = judge(row);
        const char *summary = text_string(&verdict.explanation.summary);
        cr_expect(verdict.cause == row->cause && verdict.status == row->status &&
                      verdict.signal == (row->dies ? row->status - 128 : 0) &&
                      verdict.worth_retrying == row->retries && verdict.verbosity == row->verbosity,
                  "row %td: %s, status %d, signal %d, retries %d, verbosity %d", row - rows,
                  cause_name(verdict.cause), verdict.status, verdict.signal, verdict.worth_retrying,
                  verdict.verbosity);
        cr_expect(*summary && !strchr(summary, '\n'), "row %td: %s", row - rows, summary);
    }
}

/* Ten minutes under a limit of 1000 MiB, a sample a second. */
static struct memory_history history_of(uint64_t (*mebibytes)(uint64_t second))
{
    struct memory_history history = {0};
    for (uint64_t second = 1; second <= 600; second++)
        trend_add(&history.trend, (int64_t)second * SECOND_MS, mebibytes(second) * MIB);
    history.latest.heap = history.latest.heap_apart = mebibytes(600) * MIB;
    history.ceiling = (struct ceiling){OWN_LIMIT, 1000 * MIB, 1000 * MIB - history.latest.heap};
    return history;
}

static uint64_t leaks(uint64_t second)
{
    return 390 + second + second % 7;
}

static uint64_t leaks_a_little(uint64_t second)
{
    return 100 + second / 4;
}

static uint64_t stays_low(uint64_t second)
{
    return 300 + second % 7;
}

static uint64_t stays_high(uint64_t second)
{
    return 950 + second % 7;
}

static enum memory_shape shape_of(struct memory_history history)
{
    return memory_shape(&history, 601 * SECOND_MS);
}

Test(verdict, the_shapes_of_running_out_of_memory)
{
    cr_expect_eq(shape_of(history_of(leaks)), SHAPE_LEAK);
    cr_expect_eq(shape_of(history_of(leaks_a_little)), SHAPE_SPIKE);
    cr_expect_eq(shape_of(history_of(stays_low)), SHAPE_SPIKE);
    cr_expect_eq(shape_of(history_of(stays_high)), SHAPE_LEVEL);

    struct memory_history forked = history_of(leaks);
    forked.most_shared = (struct footprint){.heap = 390 * MIB, .heap_apart = 3000 * MIB};
    forked.latest.heap_apart = 3010 * MIB;
    cr_expect_eq(shape_of(forked), SHAPE_UNSHARING);
    forked.latest.heap_apart = 3600 * MIB;
    cr_expect_eq(shape_of(forked), SHAPE_LEAK, "new memory in forked workers is not unsharing");

    struct memory_history shared = history_of(leaks);
    shared.latest = (struct footprint){.heap = 100 * MIB, .shared = 890 * MIB};
    cr_expect_eq(shape_of(shared), SHAPE_SHARED);

    struct memory_history crowded = history_of(stays_low);
    crowded.ceiling = (struct ceiling){HOST_LIMIT, 1000 * MIB, 10 * MIB};
    cr_expect_eq(shape_of(crowded), SHAPE_CROWDED);

    crowded.ceiling.owner = ENCLOSING_LIMIT;
    crowded.latest.heap_apart = 1200 * MIB;
    crowded.most_shared = crowded.latest;
    cr_expect_eq(shape_of(crowded), SHAPE_UNSHARING,
                 "no neighbour was seen, and the workers had pages to copy");
    crowded.neighbours = 680 * MIB;
    cr_expect_eq(shape_of(crowded), SHAPE_CROWDED);
}

/* Start-up takes `ready_ms`; then 180 MiB/s up to the limit, where the job lasts for `thrash_ms`. */
static enum memory_shape shape_of_fast_leak(int64_t ready_ms, int64_t thrash_ms, int64_t interval_ms)
{
    struct memory_history history = {0};
    const int64_t end_ms = ready_ms + 3000 + thrash_ms;
    for (int64_t at_ms = interval_ms; at_ms < end_ms; at_ms += interval_ms) {
        const int64_t used = at_ms < ready_ms ? 350 * at_ms / ready_ms : 350 + (at_ms - ready_ms) * 18 / 100;
        history.latest.heap = (uint64_t)(used < 890 ? used : 890) * MIB;
        trend_add(&history.trend, at_ms, history.latest.heap);
    }
    history.ceiling = (struct ceiling){OWN_LIMIT, 900 * MIB, 900 * MIB - history.latest.heap};
    return memory_shape(&history, end_ms);
}

Test(verdict, a_fast_leak_is_neither_level_nor_a_spike)
{
    for (int64_t ready_ms = 4000; ready_ms <= 32000; ready_ms *= 2)
        for (int64_t thrash_ms = 0; thrash_ms <= 3000; thrash_ms += 500)
            for (int64_t interval_ms = 250; interval_ms <= 1000; interval_ms *= 2) {
                const enum memory_shape shape = shape_of_fast_leak(ready_ms, thrash_ms, interval_ms);
                cr_expect(shape == SHAPE_LEAK || shape == SHAPE_CLIMB, "%ld %ld %ld: %d", (long)ready_ms,
                          (long)thrash_ms, (long)interval_ms, shape);
            }
}

Test(verdict, zombies_alone_are_not_unkillable)
{
    struct process zombie = {.pid = 7, .state = 'Z', .threads = 1};
    const struct ending ending = {.unkillable = {&zombie, 1}};
    CLEANUP(verdict_free)
    struct verdict verdict =
        verdict_reach(&(struct facts){&(struct settings){0}, &ending, &(struct evidence){.cpu_ms = 1}});
    cr_expect_eq(verdict.cause, CAUSE_OK);
}

static bool says(const struct settings *settings, const struct evidence *evidence, int wait_status,
                 const char *part)
{
    const struct ending ending = {.reason = evidence->stall.stalled ? END_STALL : END_NOT_BY_TRAINBOX,
                                  .wait_status = wait_status,
                                  .duration_ms = 601 * SECOND_MS};
    CLEANUP(verdict_free)
    struct verdict verdict = verdict_reach(&(struct facts){settings, &ending, evidence});
    CLEANUP(text_free) struct text lines = {0};
    explanation_join(&verdict.explanation, &lines);
    for (size_t i = 0; i < verdict.notes.count; i++)
        text_printf(&lines, "%s\n", verdict.notes.items[i]);
    return strstr(text_string(&lines), part) != NULL;
}

Test(verdict, advice_goes_to_whoever_set_the_limit)
{
    const struct settings settings = {0};
    struct evidence evidence = {
        .oom = {{true, 601 * SECOND_MS}, .kills = 1, .before = history_of(stays_high)}};
    cr_expect(says(&settings, &evidence, SIGKILL, "--memory 2g"));
    evidence.oom.before.ceiling.owner = ENCLOSING_LIMIT;
    cr_expect(says(&settings, &evidence, SIGKILL, "docker run --memory"));
    evidence.oom.before.ceiling.owner = HOST_LIMIT;
    cr_expect(says(&settings, &evidence, SIGKILL, "that this machine has"));
}

Test(verdict, thp_off_is_advised_where_mostly_empty_huge_pages_are_a_large_part)
{
    const struct settings automatic = {0}, off = {.thp = THP_OFF};
    struct evidence memory = {.oom = {{true, 601 * SECOND_MS}, .kills = 1, .before = history_of(stays_high)}};
    struct evidence shm = {.shm = {{true, 601 * SECOND_MS}, .size = GIB, .used = GIB}};
    memory.oom.before.latest.huge = shm.shm.huge = 100 * MIB;
    cr_expect(!says(&automatic, &memory, SIGKILL, "--thp off") &&
              !says(&automatic, &shm, SIGBUS, "--thp off"));
    memory.oom.before.latest.huge = shm.shm.huge = 600 * MIB;
    cr_expect(!says(&automatic, &memory, SIGKILL, "--thp off"), "they were not seen to be empty");
    memory.oom.before.marks[memory.oom.before.mark_count++].is_sparse = true;
    cr_expect(says(&automatic, &memory, SIGKILL, "--thp off") && says(&automatic, &shm, SIGBUS, "--thp off"));
    cr_expect(!says(&off, &memory, SIGKILL, "--thp off") && !says(&off, &shm, SIGBUS, "--thp off"));
}

Test(verdict, throttling_is_named_where_fewer_threads_would_help)
{
    const struct settings unset = {0}, fitted = {.threads.mode = THREADS_AUTO};
    struct evidence evidence = {.throttling = {2, 6000, 5400, 64}, .cpu_ms = 1100 * SECOND_MS};
    cr_expect(says(&unset, &evidence, 0, "throttled in 90% of the periods of its quota of 2 CPUs"));
    cr_expect(!says(&fitted, &evidence, 0, "throttled"));
    evidence.cpu_ms = 10 * SECOND_MS;
    cr_expect(!says(&unset, &evidence, 0, "throttled"), "the neighbours used the quota");
    evidence = (struct evidence){.throttling = {0.5, 6000, 6000, 1}, .cpu_ms = 300 * SECOND_MS};
    cr_expect(!says(&unset, &evidence, 0, "throttled"));
}

Test(verdict, workers_pile_up_only_if_they_kept_coming)
{
    struct evidence piled = {.stall = {true, 500 * SECOND_MS, 600 * SECOND_MS}}, started = piled;
    for (uint64_t count = 1; count <= 20; count++) {
        trend_add(&piled.most_processes, (int64_t)count * 24 * SECOND_MS, count);
        trend_add(&started.most_processes, (int64_t)count * SECOND_MS, count);
    }
    cr_expect(says(&(struct settings){0}, &piled, SIGTERM, "kept growing, to 20"));
    cr_expect(!says(&(struct settings){0}, &started, SIGTERM, "kept growing"));
}

Test(verdict, a_stop_that_the_job_outlived_is_not_its_cause)
{
    static const struct {
        int signal, earlier_signal;
        int64_t seconds_before;
        int wait_status;
        bool torchrun;
        enum cause cause;
    } stops[] = {
        {SIGHUP, 0, 0, EXITED(1), false, CAUSE_STOPPED},
        {SIGHUP, 0, 2, EXITED(1), false, CAUSE_FAILED},
        {SIGHUP, 0, 2, SIGKILL, false, CAUSE_KILLED},
        {SIGHUP, 0, 20, EXITED(1), true, CAUSE_STOPPED},
        {SIGHUP, 0, 20, EXITED(0), false, CAUSE_STOPPED},
        {SIGHUP, 0, 20, EXITED(129), false, CAUSE_STOPPED},
        {SIGHUP, 0, 100, SIGHUP, false, CAUSE_STOPPED},
        {SIGHUP, 0, 100, EXITED(0), false, CAUSE_OK},
        {SIGHUP, SIGTERM, 100, EXITED(1), false, CAUSE_STOPPED},
        {SIGINT, 0, 20, EXITED(1), false, CAUSE_STOPPED},
        {SIGINT, 0, 100, EXITED(1), false, CAUSE_FAILED},
        {SIGTERM, 0, 100, EXITED(1), false, CAUSE_STOPPED},
    };
    const struct settings settings = {.stop_signal = SIGTERM, .stop_timeout_ms = MINUTE_MS};
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        const struct ending ending = {.wait_status = stops[i].wait_status,
                                      .duration_ms = END_MS,
                                      .stop_ms = END_MS - stops[i].seconds_before * SECOND_MS,
                                      .outside_stop = stops[i].signal,
                                      .forwarded = signal_bit(stops[i].signal) |
                                                   signal_bit(stops[i].earlier_signal ?: stops[i].signal)};
        CLEANUP(verdict_free)
        struct verdict verdict = verdict_reach(
            &(struct facts){&settings, &ending, &(struct evidence){.has_torchrun = stops[i].torchrun}});
        cr_expect_eq(verdict.cause, stops[i].cause, "row %zu: %s", i, cause_name(verdict.cause));
        cr_expect_eq(verdict.worth_retrying, stops[i].cause != CAUSE_STOPPED && stops[i].cause != CAUSE_OK,
                     "row %zu", i);
    }
}

Test(verdict, torchrun_is_blamed_only_for_an_end_just_after_its_timeout)
{
    static const struct {
        enum end_reason reason;
        bool torchrun;
        int64_t stop_timeout, took;
        const char *note;
    } stops[] = {
        {END_NOT_BY_TRAINBOX, true, 60, 31,
         "its ranks 30s after the stop, before they had saved; from PyTorch 2.12"},
        {END_NOT_BY_TRAINBOX, true, 5, 31, "its ranks 30s after"},
        {END_STOP_COMMAND, true, 60, 31, "its ranks 30s after"},
        {END_NOT_BY_TRAINBOX, true, 120, 121,
         "its ranks 2m after the stop, before they had saved; raise --stop-timeout"},
        {END_NOT_BY_TRAINBOX, true, 60, 20, NULL},
        {END_NOT_BY_TRAINBOX, true, 60, 45, NULL},
        {END_NOT_BY_TRAINBOX, false, 60, 31, NULL},
        {END_STOP_COMMAND, true, 30, 30, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        const struct ending ending = {.reason = stops[i].reason,
                                      .wait_status = EXITED(1),
                                      .outside_stop = SIGTERM,
                                      .duration_ms = END_MS,
                                      .all_gone_ms = END_MS,
                                      .stop_ms = END_MS - stops[i].took * SECOND_MS};
        CLEANUP(verdict_free)
        struct verdict verdict = verdict_reach(
            &(struct facts){&(struct settings){.stop_timeout_ms = stops[i].stop_timeout * SECOND_MS}, &ending,
                            &(struct evidence){.has_torchrun = stops[i].torchrun}});
        cr_assert_eq(verdict.notes.count, stops[i].note != NULL, "row %zu", i);
        cr_expect(!stops[i].note || strstr(verdict.notes.items[0], stops[i].note), "row %zu", i);
    }
}
