#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "monitor/shared.h"
#include "timing/summary.h"

#include <criterion/criterion.h>
#include <math.h>

#define TORCH "/env/site-packages/torch/"
#define FRAME(path, name)                                                                                    \
    {                                                                                                        \
        .file = (path), .function = (name)                                                                   \
    }
#define USER(name) FRAME("/src/train.py", name)

#define ACTIVITY_OF(...)                                                                                     \
    activity_of((struct python_frame[]){__VA_ARGS__},                                                        \
                sizeof((struct python_frame[]){__VA_ARGS__}) / sizeof(struct python_frame))

static enum activity activity_of(struct python_frame *frames, size_t count)
{
    const struct python_stack own = own_frames(&(struct python_stack){.items = frames, .count = count});
    return activity_in(&own);
}

Test(timing, nested_calls_go_to_the_one_that_matters)
{
    cr_assert_eq(ACTIVITY_OF(FRAME(TORCH "nn/modules/module.py", "_call_impl"), USER("__getitem__"),
                             FRAME(TORCH "utils/data/_utils/fetch.py", "fetch")),
                 ACTIVITY_LOADING);
    cr_assert_eq(ACTIVITY_OF(FRAME(TORCH "distributed/distributed_c10d.py", "all_gather"),
                             FRAME(TORCH "nn/modules/module.py", "_call_impl")),
                 ACTIVITY_PEERS);
    cr_assert_eq(
        ACTIVITY_OF(FRAME(TORCH "autograd/__init__.py", "backward"), FRAME(TORCH "optim/sgd.py", "step")),
        ACTIVITY_BACKWARD);
    cr_assert_eq(ACTIVITY_OF(FRAME("/env/site-packages/safetensors/torch.py", "save_file")), ACTIVITY_SAVING);
    cr_assert_eq(ACTIVITY_OF(FRAME("/env/tensorflow/python/data/ops/iterator_ops.py", "_next_internal")),
                 ACTIVITY_AWAITING_TF_DATA);
    cr_assert_eq(ACTIVITY_OF(USER("save"), USER("fetch"), USER("backward")), ACTIVITY_UNKNOWN);
}

Test(timing, a_forked_worker_is_not_judged_by_its_parents_calls)
{
    cr_assert_eq(ACTIVITY_OF(FRAME("/lib/python3.11/multiprocessing/queues.py", "get"),
                             FRAME("/lib/python3.11/multiprocessing/process.py", "_bootstrap"),
                             FRAME(TORCH "utils/data/dataloader.py", "_get_iterator")),
                 ACTIVITY_IDLE);
}

Test(timing, a_sleep_in_backward_is_a_wait_for_peers_only_on_a_cpu)
{
    cr_assert_eq(activity_settle(ACTIVITY_BACKWARD, (struct situation){.has_peers = true}), ACTIVITY_PEERS);
    cr_assert_eq(activity_settle(ACTIVITY_BACKWARD, (struct situation){.has_peers = true, .has_gpu = true}),
                 ACTIVITY_COMPUTING);
    cr_assert_eq(activity_settle(ACTIVITY_BACKWARD, (struct situation){0}), ACTIVITY_COMPUTING);
}

/* A made-up job. For `share` of the time a rank does `activity` at line 2, and else `otherwise` at line 1. */
struct job {
    struct {
        double share;
        enum activity activity, otherwise;
    } ranks[4];
    size_t workers; /* of the first rank */
    enum activity workers_do;
    double second_ranks_load; /* the share of the time that it has as many busy workers */
    bool is_sweep, has_gpu;
    int samples;
    struct strain strain;
    struct remedies remedies;
};

static bool runs(enum activity activity)
{
    return activity == ACTIVITY_LOADING || activity == ACTIVITY_SHARING;
}

static const char *finding_for(struct job job)
{
    static struct python_frame frames[] = {{.file = "/src/train.py", .function = "main", .line = 1},
                                           {.file = "/src/train.py", .function = "main", .line = 2},
                                           {.file = "/src/data.py", .function = "get", .line = 3}};
    static char words[1024];
    CLEANUP(tally_free) struct tally tally = {0};
    const int samples = job.samples ?: 1000;
    for (int sample = 0; sample < samples; sample++) {
        struct sighting seen[64];
        size_t count = 0;
        for (; count < COUNT_OF(job.ranks) && job.ranks[count].activity; count++) {
            const bool is_planted = sample < job.ranks[count].share * samples;
            const enum activity activity =
                is_planted ? job.ranks[count].activity : job.ranks[count].otherwise ?: ACTIVITY_COMPUTING;
            seen[count] = (struct sighting){.trainer = &seen[count],
                                            .rank = job.is_sweep ? NO_RANK : (int32_t)count,
                                            .pid = (pid_t)count + 10,
                                            .situation = {.has_peers = !job.is_sweep,
                                                          .has_gpu = job.has_gpu,
                                                          .is_running = runs(activity)},
                                            .activity = activity,
                                            .frame = &frames[is_planted]};
        }
        const size_t loaders = sample < job.second_ranks_load * samples ? 2 : 1;
        for (size_t i = 0; i < job.workers * loaders; i++)
            seen[count++] =
                (struct sighting){.trainer = &seen[i / job.workers],
                                  .situation = {.is_worker = true, .is_running = runs(job.workers_do)},
                                  .activity = job.workers_do,
                                  .frame = &frames[2],
                                  .was_busy_lately = true};
        tally_add(&tally, 0.01, seen, count);
    }
    job.strain.cpus = job.strain.cpus ?: 16;
    job.strain.readings = 10;
    tally_add_strain(&tally, &job.strain);
    CLEANUP(bottleneck_free) struct bottleneck found = bottleneck_find(&tally, &job.remedies);
    snprintf(words, sizeof words, "%s: %s %s", found.kind ?: "none", found.evidence ?: "",
             found.change ?: "");
    return words;
}

#define EXPECT(part, ...)                                                                                    \
    do {                                                                                                     \
        const char *finding = finding_for((struct job){__VA_ARGS__});                                        \
        cr_expect(strstr(finding, part), "no '%s' in: %s", part, finding);                                   \
    } while (0)

Test(timing, the_number_of_workers_ends_the_wait_within_the_cpus)
{
    EXPECT("num_workers=4.", .ranks = {{0.75, ACTIVITY_LOADING}});
    EXPECT("num_workers=2.", .ranks = {{0.75, ACTIVITY_LOADING}}, .strain.cpus = 2);
    EXPECT("num_workers=10.", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 4,
           .workers_do = ACTIVITY_LOADING);
    EXPECT("Make data.py:3 in get faster", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 4,
           .workers_do = ACTIVITY_LOADING, .strain.quota = 4);
    EXPECT("num_workers=10, or stage", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 4,
           .workers_do = ACTIVITY_LOADING_BLOCKED, .strain.cpus = 2);
    EXPECT("num_workers=80.", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 40,
           .workers_do = ACTIVITY_LOADING, .strain.cpus = 128);
    EXPECT("Stage the data", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 32,
           .workers_do = ACTIVITY_LOADING_BLOCKED);
}

Test(timing, no_advice_without_evidence)
{
    EXPECT("none", .ranks = {{0.1, ACTIVITY_LOADING}});
    EXPECT("none", .ranks = {{0.9, ACTIVITY_LOADING}}, .samples = 60);
    EXPECT("none", .ranks = {{0.2, ACTIVITY_LOADING}}, .samples = 120);
    EXPECT("none", .ranks = {{0.5, ACTIVITY_AWAITING_WORKERS}}, .workers = 4, .workers_do = ACTIVITY_IDLE);
    EXPECT("none", .ranks = {{0.5, ACTIVITY_PEERS}, {0.5, ACTIVITY_PEERS}});
    EXPECT("none", .ranks = {{0.9, ACTIVITY_OTHER}, {0, ACTIVITY_OTHER}}, .is_sweep = true);
    /* On CPUs a wait for peers can be seen, and here there is none. */
    EXPECT("none", .ranks = {{0.9, ACTIVITY_OTHER}, {0, ACTIVITY_OTHER}});
    EXPECT("none", .ranks = {{0, ACTIVITY_OTHER}}, .has_gpu = true,
           .strain = {.cpus = 1, .pool_threads = 20});
}

Test(timing, the_late_rank)
{
    EXPECT("rank 1, which is late at train.py:2",
           .ranks = {{0.6, ACTIVITY_PEERS}, {0.6, ACTIVITY_COMPUTING}, {0.6, ACTIVITY_PEERS}});
    /* Under NCCL the others' wait looks like compute. */
    EXPECT("rank 0, which is late at train.py:2 in main, while its workers are at data.py:3",
           .ranks = {{0.6, ACTIVITY_AWAITING_WORKERS}, {0, ACTIVITY_OTHER}}, .has_gpu = true, .workers = 2,
           .workers_do = ACTIVITY_LOADING);
    EXPECT("Saving takes 40% of the time, at train.py:2",
           .ranks = {
               {0.4, ACTIVITY_SAVING}, {0.4, ACTIVITY_PEERS}, {0.4, ACTIVITY_PEERS}, {0.4, ACTIVITY_PEERS}});
}

Test(timing, a_rank_whose_workers_are_only_out_of_phase_is_not_late)
{
#define STARVED                                                                                              \
    .ranks = {{0.9, ACTIVITY_AWAITING_WORKERS}, {0.7, ACTIVITY_PEERS, ACTIVITY_AWAITING_WORKERS}},           \
    .workers = 2, .workers_do = ACTIVITY_LOADING
    EXPECT("too-few-workers", STARVED, .second_ranks_load = 1);
    EXPECT("waiting for rank 0", STARVED, .second_ranks_load = 0.4);
}

Test(timing, advice_fits_what_the_user_can_change)
{
#define SHARES .ranks = {{0.8, ACTIVITY_AWAITING_WORKERS}}, .workers = 2, .workers_do = ACTIVITY_SHARING
    EXPECT("--shm 8g, which brings huge pages.", SHARES,
           .remedies = {.huge_shm_size = 8 * GIB, .huge_shm_is_certain = true});
    EXPECT("if `trainbox doctor` shows", SHARES, .remedies.huge_shm_size = 8 * GIB);
    EXPECT("too-few-workers", SHARES);
#define CROWDED .ranks = {{0, ACTIVITY_OTHER}}, .strain = {.quota = 4, .pool_threads = 150}
    EXPECT("Add --threads auto.", CROWDED, .remedies.threads_auto_helps = true);
    EXPECT("Add --threads 4.", CROWDED);
    EXPECT("OMP_NUM_THREADS=4", CROWDED, .remedies.threads_are_preset = true);
    EXPECT("Raise the container's CPU limit to 2", .ranks = {{0.1, ACTIVITY_LOADING}}, .workers = 1,
           .workers_do = ACTIVITY_LOADING, .strain = {.quota = 0.5, .periods = 100, .throttled_periods = 99},
           .remedies.privilege = IN_CONTAINER);
    EXPECT("Raise --memory by at least 2g", .ranks = {{0.5, ACTIVITY_LOADING}},
           .strain = {.swapped = 2 * GIB, .major_faults = 50000}, .remedies.has_own_memory_limit = true);
    EXPECT("no-workers", .ranks = {{0.5, ACTIVITY_LOADING}},
           .strain = {.swapped = 2 * GIB, .major_faults = 10});
    EXPECT("AUTOTUNE", .ranks = {{0.5, ACTIVITY_AWAITING_TF_DATA}});
}

Test(timing, a_tally_stays_bounded_and_survives_json)
{
    CLEANUP(tally_free) struct tally tally = {0};
    unsigned short seed[3] = {1, 2, 3};
    for (uint32_t i = 0; i < 9000; i++) {
        const struct python_frame frame = {.file = "/src/train.py", .function = "f", .line = i % 3 ? i : 0};
        struct sighting seen = {
            .trainer = &seen,
            .rank = NO_RANK,
            .pid = i % 3 ? (pid_t)i : 0,
            .activity =
                activity_settle((enum activity)(erand48(seed) * ACTIVITY_IMPORTING), (struct situation){0}),
            .frame = &frame};
        tally_add(&tally, erand48(seed), &seen, 1);
    }
    cr_assert_leq(tally.trainers.count, 256);
    cr_assert_leq(tally.lines.count, 2048);

    CLEANUP(timing_free) struct timing timing = {0}, read = {0};
    timing_summarise(&tally, &(struct remedies){0}, &timing);
    json_auto_t *json = json_pack("{so so}", "time_split", time_split_to_json(&timing), "hot_lines",
                                  hot_lines_to_json(&timing));
    struct field_reader reader = {.err = &(struct error){0}, .complaint = ""};
    timing_from_json(&reader, json, &read);
    cr_assert_not(reader.failed);
    cr_assert_eq(read.trainers.items[0].line, 0);
    cr_assert_lt(fabs(read.trainers.items[0].share - 1.0 / 3), 0.03);
    double sum = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        sum += read.split[part];
    cr_assert_lt(fabs(sum - 1), 1e-9);
}

Test(timing, sampling_keeps_to_its_share_of_a_cpu)
{
    for (int64_t cost_us = 10; cost_us < 10000000; cost_us *= 3) {
        const double share =
            (double)cost_us / (double)profiler_interval_us(2 * MINUTE_MS, cost_us, false) +
            (double)cost_us / 1000 / (double)profiler_refresh_ms(2 * MINUTE_MS, cost_us, false);
        cr_assert_leq(share, 0.0015);
    }
    cr_assert_eq(profiler_interval_us(HOUR_MS, 500, true), 10000);
}

Test(timing, a_longer_run_never_loses_its_advice_for_want_of_samples)
{
    struct tally tally = {0};
    while (tally.seconds < 3600) {
        const double seconds =
            (double)profiler_interval_us((int64_t)(tally.seconds * 1000), 1000, false) / 1e6;
        tally.seconds += seconds;
        tally.squares += seconds * seconds;
        cr_assert(tally.seconds < 11 || tally_effective_samples(&tally) >= 100, "at %g s", tally.seconds);
    }
}
