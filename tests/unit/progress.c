/* The decision between moving, not moving and stalled, on made-up looks and the default --stall. */
#include "monitor/progress.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define STALL_MS (10 * MINUTE_MS)
enum { MOST = 3, COSTLY_LOOK_US = 100000 };

/* How one process behaves, once the job has settled. Rates are for a second. */
struct habit {
    enum role role;
    uint64_t cpu_ms, bytes;
    enum awaited awaited;
    uint64_t states; /* how many it goes round; 0 for a process without a stack */
    bool may_spin, starts_ranks, is_repl;
};

#define MANY UINT64_MAX
#define TRAINER(...)                                                                                         \
    {                                                                                                        \
        .role = ROLE_TRAINER, __VA_ARGS__                                                                    \
    }
#define IN_BARRIER TRAINER(.cpu_ms = 1000, .awaited = AWAITS_PEERS, .states = 1)
#define DEADLOCKED TRAINER(.states = 1)
#define SPINNING TRAINER(.cpu_ms = 1000, .states = 1, .may_spin = true)
#define TORCHRUN                                                                                             \
    {                                                                                                        \
        .role = ROLE_LAUNCHER, .cpu_ms = 26, .bytes = 50, .starts_ranks = true                               \
    }
#define LOGGER                                                                                               \
    {                                                                                                        \
        .role = ROLE_HELPER, .cpu_ms = 20, .bytes = 300                                                      \
    }

static const struct row {
    const char *name;
    enum progress_level expected;
    struct habit habits[MOST];
    bool fails_examination;
    enum prompt prompt;
    struct peers peers;
} rows[] = {
    {"ranks spin in a collective", PROGRESS_STALLED, .habits = {TORCHRUN, IN_BARRIER, IN_BARRIER}},
    {"whatever is logged meanwhile", PROGRESS_STALLED, .habits = {LOGGER, IN_BARRIER, IN_BARRIER}},
    {"one rank is deadlocked", PROGRESS_STALLED, .habits = {TORCHRUN, IN_BARRIER, DEADLOCKED}},
    {"and something logs", PROGRESS_NOT_MOVING, .habits = {LOGGER, IN_BARRIER, DEADLOCKED}},
    {"one rank takes quiet steps", PROGRESS_MOVING, .habits = {IN_BARRIER, TRAINER(.states = MANY)}},
    {"one rank computes", PROGRESS_MOVING, .habits = {IN_BARRIER, TRAINER(.cpu_ms = 500, .states = 1)}},
    {"a collective moves data in bulk", PROGRESS_MOVING,
     .habits = {TRAINER(.bytes = MIB, .awaited = AWAITS_PEERS, .states = 1)}},
    {"a loop of collectives", PROGRESS_MOVING, .habits = {IN_BARRIER}, .fails_examination = true},
    {"a spin in the driver", PROGRESS_STALLED, .habits = {SPINNING, LOGGER}},
    {"a native call that computes", PROGRESS_MOVING, .habits = {SPINNING}, .fails_examination = true},
    {"a GPU-bound loop that swaps two objects", PROGRESS_MOVING,
     .habits = {TRAINER(.cpu_ms = 1000, .states = 2, .may_spin = true)}},
    {"a native call that takes a little CPU", PROGRESS_NOT_MOVING,
     .habits = {TRAINER(.cpu_ms = 30, .states = 1)}},
    {"a polling loop", PROGRESS_STALLED, .habits = {TRAINER(.states = 3)}},
    {"a polled file lock", PROGRESS_STALLED,
     .habits = {TRAINER(.cpu_ms = 11, .awaited = AWAITS_FILE_LOCK, .states = 1)}},
    {"a logger at the exit", PROGRESS_STALLED,
     .habits = {TRAINER(.bytes = 20, .awaited = AWAITS_EXIT, .states = 1)}},
    {"an upload at the exit", PROGRESS_NOT_MOVING,
     .habits = {TRAINER(.bytes = 20 * KIB, .awaited = AWAITS_EXIT, .states = 1)}},
    {"a debugger in a collective", PROGRESS_NOT_MOVING, .habits = {IN_BARRIER}, .prompt = PROMPT_OPEN},
    {"a shell at its prompt", PROGRESS_MOVING, .habits = {TRAINER()}, .prompt = PROMPT_OPEN},
    {"a REPL at its prompt", PROGRESS_MOVING, .habits = {TRAINER(.states = 1, .is_repl = true)},
     .prompt = PROMPT_OPEN},
    {"a script that asks for input", PROGRESS_NOT_MOVING, .habits = {DEADLOCKED}, .prompt = PROMPT_OPEN},
    {"another program that trickles", PROGRESS_MOVING, .habits = {TRAINER(.bytes = 1)}},
    {"another program that idles", PROGRESS_STALLED, .habits = {TRAINER(.cpu_ms = 1)}},
    {"a busy rank in the next box", PROGRESS_MOVING, .habits = {IN_BARRIER}, .peers.are_seen = true},
    {"a rank on another node", PROGRESS_NOT_MOVING, .habits = {IN_BARRIER}, .peers.are_missing = true},
    {"unless nothing here waits or polls", PROGRESS_STALLED, .habits = {DEADLOCKED},
     .peers.are_missing = true},
};

/* Until `settled_ms` every process with a stack takes steps. */
static void look_at(const struct row *row, int64_t at_ms, int64_t settled_ms, uint64_t count,
                    struct progress *progress)
{
    CLEANUP(look_free) struct look look = {.at_ms = at_ms, .prompt = row->prompt, .peers = row->peers};
    for (size_t i = 0; i < MOST && (row->habits[i].role != ROLE_LAUNCHER || row->habits[i].starts_ranks);
         i++) {
        const struct habit *habit = &row->habits[i];
        const uint64_t seconds = (uint64_t)(at_ms / SECOND_MS);
        const struct observed observed = {
            .pid = (pid_t)i + 1,
            .role = habit->role,
            .starts_ranks = habit->starts_ranks,
            .cpu_ms = habit->cpu_ms * (uint64_t)at_ms / SECOND_MS,
            .bytes = habit->bytes * seconds + (uint64_t)(at_ms < settled_ms ? at_ms : settled_ms),
            .main = {.is_read = habit->states > 0,
                     .is_repl = habit->is_repl,
                     .awaited = habit->awaited,
                     .may_spin = habit->may_spin,
                     .state = at_ms < settled_ms || habit->states == 0 ? ~count : count % habit->states}};
        LIST_APPEND(&look.processes, observed);
    }
    progress_update(progress, &look);
    if (progress_wants_examination(progress))
        progress_add_examination(progress, !row->fails_examination);
}

Test(progress, each_job_gets_its_level_within_a_fifth_more_than_the_stall)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        for (int64_t settled_ms = HOUR_MS; settled_ms < HOUR_MS + 2 * MINUTE_MS;
             settled_ms += 7 * SECOND_MS) {
            CLEANUP(progress_free) struct progress progress = {.stall_ms = STALL_MS};
            uint64_t count = 0;
            for (int64_t at_ms = 25; at_ms < settled_ms + 3 * STALL_MS;) {
                look_at(row, at_ms, settled_ms, count++, &progress);
                const enum progress_level level = progress_level(&progress);
                const int64_t next_ms = progress_next_look_ms(&progress, COSTLY_LOOK_US);
                /* A polling loop is known for one only once it has gone round. */
                const int64_t due_ms = settled_ms + STALL_MS * (row->habits[0].states == 3 ? 14 : 12) / 10;
                if (at_ms < settled_ms + STALL_MS * 7 / 8)
                    cr_assert_eq(level, PROGRESS_MOVING, "%s: %d too soon", row->name, level);
                else if (next_ms > due_ms)
                    cr_assert_eq(level, row->expected, "%s: %d after %lds", row->name, level,
                                 (long)(at_ms - settled_ms) / 1000);
                at_ms = next_ms;
            }
        }
    }
}

Test(progress, costly_looks_take_a_twentieth_of_a_cpu_and_only_delay_the_verdict)
{
    enum { LOOK_MS = 30 };
    for (int64_t stall_ms = 100; stall_ms <= MINUTE_MS; stall_ms *= 2) {
        CLEANUP(progress_free) struct progress progress = {.stall_ms = stall_ms};
        bool looked_closely = false;
        int64_t at_ms = 25;
        while (progress_level(&progress) != PROGRESS_STALLED) {
            cr_assert_leq(at_ms, stall_ms * 6 / 5 + 4L * 20 * LOOK_MS, "--stall %ldms", (long)stall_ms);
            looked_closely = progress_wants_close_look(&progress);
            progress_update(&progress, &(struct look){.at_ms = at_ms, .cpu_us = LOOK_MS * 1000L});
            at_ms = progress_next_look_ms(&progress, LOOK_MS * 1000L);
            cr_assert_geq(at_ms - progress.at_ms, 20L * LOOK_MS, "--stall %ldms", (long)stall_ms);
        }
        cr_assert_geq(progress.at_ms, stall_ms);
        /* Only a close look sees a prompt, or the other ranks. */
        cr_assert(looked_closely, "--stall %ldms", (long)stall_ms);
    }
}

Test(progress, a_pause_of_trainbox_itself_is_no_stall)
{
    const struct row row = {.habits = {DEADLOCKED}};
    CLEANUP(progress_free) struct progress progress = {.stall_ms = STALL_MS};
    look_at(&row, SECOND_MS, 0, 0, &progress);
    look_at(&row, 10 * HOUR_MS, 0, 1, &progress);
    cr_assert_eq(progress_level(&progress), PROGRESS_MOVING);
}

static char *described(struct position *items, size_t count)
{
    static char copy[512];
    CLEANUP(text_free) struct text line = {0};
    CLEANUP(positions_free) struct positions read = {0};
    struct error err;
    json_auto_t *saved = json_pack("{so}", "positions", positions_to_json(&(struct positions){items, count}));
    positions_from_json(&(struct field_reader){.err = &err, .complaint = ""}, saved, &read);
    positions_describe(&read, &line);
    snprintf(copy, sizeof copy, "%s", text_string(&line));
    return copy;
}

Test(progress, ranks_are_grouped_by_place_and_the_odd_one_comes_first)
{
    struct position ranks[] = {{3, 1, AWAITS_PEERS, "barrier", "/node1/train.py", 9},
                               {0, 2, AWAITS_PEERS, "barrier", "/node0/train.py", 9},
                               {2, 3, AWAITS_UNKNOWN, "", "/src/lo\033ad.py", 4},
                               {4, 4, AWAITS_PEERS, "barrier", "/node1/train.py", 9}};
    cr_assert_str_eq(described(ranks, 4),
                     "rank 2 is at lo\\x1bad.py:4; ranks 0, 3-4 in barrier at train.py:9");
    cr_assert_str_eq(described(ranks, 2), "ranks 0, 3 wait in barrier at train.py:9");
    cr_assert_str_eq(described(&(struct position){.rank = NO_RANK, .pid = 7}, 1), "pid 7 is outside Python");
    cr_assert(strstr(positions_advice(&(struct positions){ranks, 4}), "one that is not"));
    cr_assert(strstr(positions_advice(&(struct positions){ranks, 2}), "elsewhere"));
}
