/* Whose OOM kill it was, and at which limit. */
#include "verdict/gather.h"
#include "base/cleanup.h"
#include "base/format.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <sys/wait.h>

static const struct settings no_settings;

static struct counters in_container(uint64_t kills)
{
    return (struct counters){
        .enclosing = {.has_memory = true, .memory_limit = 100 * MIB, .oom_kills = kills, .limit_hits = kills},
        .host = {.total = 8 * GIB, .available = 4 * GIB}};
}

static struct counters in_own_group(uint64_t kills)
{
    return (struct counters){.own = in_container(kills).enclosing, .host = in_container(kills).host};
}

/* A small main process and one worker. */
static void see_in(struct gatherer *gatherer, struct counters counters, int64_t at_ms, uint64_t worker_mib)
{
    struct process job[] = {{.pid = 2, .resident_pages = 10},
                            {.pid = 3, .resident_pages = worker_mib * MIB / (uint64_t)getpagesize()}};
    gather_sample(gatherer, &(struct sample){.at_ms = at_ms,
                                             .counters = counters,
                                             .job = {job, 2},
                                             .main = 2,
                                             .main_alive = true,
                                             .memory.heap = worker_mib * MIB});
}

static void see(struct gatherer *gatherer, int64_t at_ms, uint64_t kills, uint64_t worker_mib)
{
    see_in(gatherer, in_container(kills), at_ms, worker_mib);
}

Test(gather, a_kill_that_is_counted_before_its_victim_shrinks)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &no_settings};
    see(&gatherer, 100, 0, 40);
    see(&gatherer, 200, 1, 95);
    see(&gatherer, 220, 1, 60);
    see(&gatherer, 240, 1, 35);
    see(&gatherer, 260, 1, 0);
    const struct oom_evidence *oom = &gatherer.evidence.oom;
    cr_expect(oom->kills == 1 && oom->victim.pid == 3 && oom->before.latest.heap == 95 * MIB);
}

Test(gather, a_kill_that_is_counted_just_before_the_job_ends)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &no_settings};
    see(&gatherer, 100, 0, 40);
    see(&gatherer, 200, 1, 95);
    const struct counters counters = in_container(1);
    gather_ending(&gatherer, &counters, &(struct ending){.wait_status = SIGKILL, .duration_ms = 210});
    cr_expect_eq(gatherer.evidence.oom.kills, 1);
}

Test(gather, a_kill_that_finds_no_victim_in_time_was_a_neighbours)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &no_settings};
    see(&gatherer, 100, 0, 40);
    see(&gatherer, 200, 1, 40);
    see(&gatherer, 1100, 1, 40);
    see(&gatherer, 1300, 1, 0);
    cr_expect_eq(gatherer.evidence.oom.kills, 0);
}

/* A lone main process in a group of its own. */
static void see_alone(struct gatherer *gatherer, int64_t at_ms, uint64_t kills, uint64_t mib)
{
    struct process job[] = {{.pid = 2, .resident_pages = mib * MIB / (uint64_t)getpagesize()}};
    gather_sample(gatherer, &(struct sample){.at_ms = at_ms,
                                             .counters = in_own_group(kills),
                                             .job = {job, 1},
                                             .main = 2,
                                             .main_alive = true,
                                             .memory.heap = mib * MIB});
}

static const struct settings limited = {.memory = 100 * MIB};

static struct oom_evidence after_ending(struct gatherer *gatherer, int wait_status)
{
    const struct counters counters = gatherer->last;
    gather_ending(gatherer, &counters, &(struct ending){.wait_status = wait_status, .duration_ms = 230});
    return gatherer->evidence.oom;
}

Test(gather, a_main_process_that_is_seen_after_its_kill_is_not_said_to_go_on)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &limited};
    see_alone(&gatherer, 100, 0, 40);
    see_alone(&gatherer, 200, 1, 95);
    see_alone(&gatherer, 220, 1, 95);
    cr_expect_eq(gatherer.evidence.oom.kills, 0);
    const struct oom_evidence oom = after_ending(&gatherer, SIGKILL);
    cr_expect(oom.kills == 1 && oom.victim.pid == 2);
}

Test(gather, a_main_process_that_exits_by_itself_was_not_the_victim)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &limited};
    see_alone(&gatherer, 100, 0, 20);
    see_alone(&gatherer, 200, 1, 20);
    const struct oom_evidence oom = after_ending(&gatherer, W_EXITCODE(1, 0));
    cr_expect(oom.kills == 1 && oom.victim.pid == 0);
}

Test(gather, a_kill_in_the_jobs_own_group_counts_without_a_victim_however_late_the_next_look)
{
    for (int64_t next_ms = 450; next_ms < 10000; next_ms *= 4) {
        CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &limited};
        see_alone(&gatherer, 100, 0, 20);
        see_alone(&gatherer, 200, 1, 20);
        see_alone(&gatherer, next_ms, 1, 20);
        const struct oom_evidence *oom = &gatherer.evidence.oom;
        cr_expect(oom->kills == 1 && oom->victim.pid == 0 && oom->shortage.at_ms == 200 && !oom->took_main);
    }
}

Test(gather, a_modest_process_that_ends_while_a_kill_waits_is_not_named)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &limited};
    see_in(&gatherer, in_own_group(0), 100, 0);
    see_in(&gatherer, in_own_group(1), 200, 12);
    see_in(&gatherer, in_own_group(1), 450, 0);
    cr_expect(gatherer.evidence.oom.kills == 1 && gatherer.evidence.oom.victim.pid == 0);
}

Test(gather, a_large_worker_that_outlives_the_count_of_its_kill_is_named)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &limited};
    see_in(&gatherer, in_own_group(0), 100, 0);
    see_in(&gatherer, in_own_group(1), 200, 95);
    see_in(&gatherer, in_own_group(1), 450, 0);
    cr_expect(gatherer.evidence.oom.kills == 1 && gatherer.evidence.oom.victim.pid == 3);
}

static enum limit_owner blamed_at(uint64_t peak)
{
    CLEANUP(gatherer_free) struct gatherer gatherer = {.settings = &no_settings};
    const struct counters counters = {.own = {.has_memory = true, .memory_peak = peak, .oom_kills = 1},
                                      .host = {.total = 8 * GIB, .available = 4 * GIB}};
    gather_ending(&gatherer, &counters, &(struct ending){.wait_status = SIGKILL});
    return gatherer.evidence.oom.before.ceiling.owner;
}

Test(gather, a_machine_with_memory_free_is_not_blamed)
{
    cr_expect_eq(blamed_at(64 * MIB), HIDDEN_LIMIT);
    cr_expect_eq(blamed_at(3900 * MIB), HOST_LIMIT);
}
