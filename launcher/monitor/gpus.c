/* The thread that watches the job's GPUs. It asks the driver nothing until the job has opened one. */
#include "monitor/shared.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "proc/job.h"
#include "verdict/gpus.h"

#include <sys/param.h>
#include <sys/resource.h>

#define SURVEY_TIMEOUT_MS (30 * SECOND_MS)
#define AFTER_FAILURE_MS MINUTE_MS

/* Surveys take 1/USUAL_SHARE of a CPU, and at most 1/LARGEST_SHARE while they are new. */
enum { USUAL_SHARE = 500, LARGEST_SHARE = 10, SHORTEST_INTERVAL_MS = 200 };

static bool job_has_gpu_open(pid_t init)
{
    CLEANUP(processes_free) struct processes job = {0};
    job_processes(init, &job);
    for (size_t i = 0; i < job.count; i++)
        if (process_has_gpu_open(job.items[i].pid))
            return true;
    return false;
}

/* Returns false if the job ends without opening one. It sleeps first, so that a launch pays nothing. */
static bool await_gpu(const struct monitor *monitor)
{
    for (int64_t cost_us = 0;
         monitor_sleep(monitor, now_ms() + gpu_interval_ms(monitor_age_ms(monitor), cost_us, 0));) {
        const int64_t before_us = thread_cpu_us();
        if (job_has_gpu_open(monitor->init))
            return true;
        cost_us = thread_cpu_us() - before_us;
    }
    return false;
}

/* Marks the holders that belong to the job, and gives them their ranks. Reading ranks is expensive, so
 * `members` is read again only for a holder that is new, or has called exec since. */
static void mark_holders(pid_t init, struct members *members, struct gpu_holders *holders)
{
    CLEANUP(processes_free) struct processes job = {0};
    job_processes(init, &job);
    for (size_t i = 0; i < holders->count; i++) {
        struct gpu_holder *holder = &holders->items[i];
        const struct member *member = member_with_pid(members, holder->pid);
        const bool is_known = member && member->process.start_ticks == holder->process.start_ticks &&
                              member->process.forked_without_exec == holder->process.forked_without_exec;
        /* A known one may have ended since the survey, and must not then pass for a neighbour. */
        holder->in_job = holder->is_visible && (is_known || processes_contain(&job, &holder->process));
        if (holder->in_job && !is_known) {
            members_free(members);
            members_read_in_time(init, members);
            member = member_with_pid(members, holder->pid);
        }
        holder->rank = holder->in_job && member ? member->rank : NO_RANK;
    }
}

void monitor_read_xids(struct monitor *monitor)
{
    struct xids xids = {0};
    xid_log_read(monitor->kernel_log, &xids);
    for (size_t i = 0; i < xids.count; i++)
        gather_xid(&monitor->gatherer.evidence.gpus, monitor_age_ms(monitor), &xids.items[i]);
    free(xids.items);
}

/* For `trainbox dump`. With the lock held. */
static void publish(const struct monitor *monitor)
{
    const struct gpu_evidence *gpus = &monitor->gatherer.evidence.gpus;
    CLEANUP(text_free) struct text lines = {0};
    describe_gpus(gpus, monitor_age_ms(monitor), false, &lines);
    json_auto_t *both = json_pack("{so ss}", "list", gpus_now_to_json(gpus), "text", text_string(&lines));
    control_publish_gpus(monitor->borrowed.control, both);
}

/* Returns whether the driver answered. */
static bool look(struct monitor *monitor, struct members *members)
{
    struct gpu_evidence *gpus = &monitor->gatherer.evidence.gpus;
    const int64_t asked_ms = monitor_age_ms(monitor);
    if (!monitor_lock(monitor))
        return false;
    gpus->was_opened = true;
    gpus->asked_ms = gpus->asked_ms ?: asked_ms;
    monitor_unlock(monitor);

    CLEANUP(gpu_survey_free) struct gpu_survey survey = {0};
    gpu_survey_take(SURVEY_TIMEOUT_MS, monitor->stop_event, &survey);
    const int64_t at_ms = monitor_age_ms(monitor);
    const bool answered = survey.state == DRIVER_ANSWERED;
    mark_holders(monitor->init, members, &survey.holders);

    if (!monitor_lock(monitor))
        return false;
    const struct gpu_fault earlier = gpus->fault;
    gpus->answer_ms = at_ms - asked_ms;
    gather_gpus(gpus, at_ms, monitor->borrowed.gpu_filter, &survey);
    monitor_read_xids(monitor);
    report_add_gpus(monitor->borrowed.report, monitor->borrowed.timeline_ms + at_ms, gpus);
    publish(monitor);
    CLEANUP(text_free) struct text fault = {0};
    if (gpus->fault.seen && !earlier.seen && !monitor->silenced)
        describe_gpu_fault(&gpus->fault, &fault);
    monitor_unlock(monitor);
    if (fault.length > 0)
        log_warning("GPU fault after %s: %s; the job is left running", format_duration(at_ms).text,
                    fault.data);
    return answered;
}

/* The CPU time of this thread and of the supervisor's children that have ended, as nvidia-smi has. */
static int64_t spent_us(void)
{
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    return thread_cpu_us() + (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1000000 +
           children.ru_utime.tv_usec + children.ru_stime.tv_usec;
}

/* Surveys are frequent at first, so that a short job has a history too, and come twice within --stall, so
 * that a stall gets fresh figures. `cost_us` may include some other child's time, hence the upper bound. */
int64_t gpu_interval_ms(int64_t watched_ms, int64_t cost_us, int64_t stall_ms)
{
    const int64_t usual = MAX(cost_us * USUAL_SHARE / 1000, SECOND_MS);
    const int64_t wanted = MIN(MIN(usual, watched_ms / 8), stall_ms > 0 ? stall_ms / 2 : NEVER);
    return MIN(MAX(wanted, MAX(cost_us * LARGEST_SHARE / 1000, SHORTEST_INTERVAL_MS)), 5 * MINUTE_MS);
}

void gpus_run(void *argument)
{
    struct monitor *monitor = argument;
    if (!monitor_lock(monitor))
        return;
    monitor->kernel_log = xid_log_open();
    monitor_unlock(monitor);
    if (!await_gpu(monitor))
        return;

    CLEANUP(members_free) struct members members = {0};
    const int64_t began_at = now_ms();
    int64_t pause_ms = 0;
    while (monitor_sleep(monitor, now_ms() + pause_ms)) {
        const int64_t before_us = spent_us();
        pause_ms = look(monitor, &members) ? gpu_interval_ms(now_ms() - began_at, spent_us() - before_us,
                                                             monitor->settings.stall_ms)
                                           : AFTER_FAILURE_MS;
    }
}
