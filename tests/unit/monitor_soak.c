/* A month of watching, on a fast clock. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "monitor/progress.h"
#include "monitor/shared.h"
#include "monitor/watchdog.h"
#include "report/report.h"
#include "verdict/gather.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define MONTH_MS (720 * HOUR_MS)
#define STEP_MS (10 * SECOND_MS)
/* The job is really read, and replaced, at every so many steps. */
enum { REAL_EVERY = 200 };

size_t __sanitizer_get_current_allocated_bytes(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

struct rig {
    struct settings settings;
    struct gatherer gatherer;
    struct progress stall;
    struct shm_tracker shm;
    struct watchdog watchdog;
    struct report report;
    struct sample sample;
};

static pid_t start_job(void)
{
    const pid_t job = fork();
    if (job == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    return job;
}

static void read_real_job(struct rig *rig, int64_t at_ms)
{
    const pid_t job = start_job();
    sample_free(&rig->sample);
    rig->sample = (struct sample){.at_ms = at_ms, .counters.host = meminfo_read()};
    enclosing_usage(&rig->sample.counters.enclosing);
    rig->watchdog.memory.measure_at = rig->watchdog.pids.measure_at = 0;
    const enum breach breach = watchdog_check(&rig->watchdog, 0);
    sample_processes(&(struct sample_source){getpid(), job, rig->watchdog.meter, 0}, &rig->sample);
    CLEANUP(look_free) struct look look = {0};
    look_take(getpid(), job, true, &look);
    look.at_ms = at_ms;
    progress_update(&rig->stall, &look);
    shm_tracker_look(&rig->shm, at_ms, &rig->gatherer.evidence.shm);
    trend_forecast_ms(&rig->gatherer.memory.trend, GIB);
    if (job < 0 || kill(job, SIGKILL) < 0 || waitpid(job, NULL, 0) != job || breach ||
        rig->sample.job.count != 1)
        cr_assert_fail("at %ld ms", (long)at_ms);
}

static void watch(struct rig *rig, int64_t from_ms, int64_t until_ms)
{
    for (int64_t at_ms = from_ms; at_ms < until_ms; at_ms += STEP_MS) {
        if (at_ms / STEP_MS % REAL_EVERY == 0)
            read_real_job(rig, at_ms);
        rig->sample.at_ms = at_ms;
        gather_sample(&rig->gatherer, &rig->sample);
        report_add_sample(&rig->report,
                          (struct timeline_point){.time_ms = at_ms,
                                                  .values[METRIC_MEMORY] = (double)rig->sample.memory.heap});
    }
}

static uint64_t own_descriptors(void)
{
    return open_files_read(&(struct process){.pid = getpid()}).count;
}

Test(monitor_soak, memory_and_descriptors_stay_flat_for_a_month)
{
    static struct rig rig = {.stall.stall_ms = 10 * MINUTE_MS, .gatherer.settings = &rig.settings};
    rig.shm = shm_tracker_create((struct shm_folder){.fd = open("/dev/shm", O_PATH | O_CLOEXEC)}, false);
    rig.watchdog = (struct watchdog){.init = getpid(),
                                     .memory.limit = MEASURE_ONLY,
                                     .pids.limit = 10,
                                     .meter = meter_create(&rig.shm.folder)};
    watch(&rig, 0, 50 * HOUR_MS);
    const size_t bytes = __sanitizer_get_current_allocated_bytes();
    const uint64_t descriptors = own_descriptors();
    watch(&rig, 50 * HOUR_MS, MONTH_MS);

    /* The timeline's array has one of two sizes, as it fills and is halved. */
    cr_expect_leq(__sanitizer_get_current_allocated_bytes(),
                  bytes + TIMELINE_MAX_POINTS * sizeof(struct timeline_point) / 2);
    cr_expect(descriptors > 0 && own_descriptors() == descriptors);
    cr_expect_eq(trend_last(&rig.gatherer.memory.trend).at_ms, MONTH_MS - STEP_MS);
    cr_expect_gt(rig.report.peak[METRIC_MEMORY], 0);
}

Test(monitor_soak, sampling_slows_down_as_it_gets_dearer)
{
    cr_expect_eq(sample_interval_ms(HOUR_MS, 300), SECOND_MS);

    for (int64_t cost_us = 100; cost_us < 10000000; cost_us *= 2) {
        const double share = (double)cost_us / 1000 / (double)sample_interval_ms(HOUR_MS, cost_us);
        cr_expect_lt(share, cost_us < 10000 ? 0.001 : 0.01);
    }
}

Test(monitor_soak, a_young_job_is_sampled_closely_on_a_slow_machine_too)
{
    enum { SLOW_SAMPLE_US = 5000 };
    cr_expect_leq(sample_interval_ms(4 * SECOND_MS, SLOW_SAMPLE_US), SECOND_MS);
    cr_expect_gt(sample_interval_ms(HOUR_MS, SLOW_SAMPLE_US), 10 * SECOND_MS);
}
