#include "run/supervisor.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "box/box.h"
#include "box/privileges/nvidia.h"
#include "box/privileges/voided.h"
#include "report/save.h"
#include "run/event_loop.h"
#include "run/gpus.h"
#include "verdict/repeats.h"

#include <sys/param.h>

#define FIRST_BACKOFF_MS SECOND_MS
#define LONGEST_BACKOFF_MS MINUTE_MS
/* An attempt that lasted this long was not failing at its start, so the back-off begins anew. */
#define HEALTHY_MS (10 * MINUTE_MS)

struct supervisor {
    struct run run;
    struct sandbox *sandbox;
    struct host host;
    struct keeper keeper;
    struct python_hook hook;
    struct repeats repeats;
    struct caller_signals caller_signals;
    struct report_target *report_target;
    bool report_is_shared; /* other ranks may write the same file */
    struct report report;
    struct gpu_evidence gpus; /* of the last attempt */
    struct recorder recorder;
    int64_t began_at, backoff_ms;
    uint32_t attempt;
};

/* Replaces %n and %t, and then the placeholders of rank_expand(). */
static char *expand(const char *pattern, const struct report *report, const struct rank *rank)
{
    CLEANUP(text_free) struct text text = {0};
    for (const char *at = pattern; *at; at += *at == '%' ? 2 : 1) {
        if (starts_with(at, "%t"))
            text_printf(&text, "%s", format_time_word(report->started_at).text);
        else if (starts_with(at, "%n"))
            for (const char *name = report->name; *name; name++)
                text_printf(&text, *name == '%' ? "%%%c" : "%c", *name);
        else
            text_append(&text, at, *at == '%' ? 2 : 1);
    }
    return rank_expand(rank, text_string(&text));
}

static bool open_control(struct supervisor *supervisor, const struct rank *rank, struct error *err)
{
    const struct settings *settings = supervisor->run.settings;
    struct report *report = &supervisor->report;
    bool name_is_shared = false;
    if (settings->name) {
        /* Box names must be unique, so ranks that share a node get their rank added to the name. */
        cleanup_free char *pattern = xasprintf(
            "%s%s", settings->name, rank->shares_node && !strstr(settings->name, "%r") ? "-%r" : "");
        report->name = expand(pattern, report, rank);
        name_is_shared = rank_shares_name(rank, pattern);
    }
    supervisor->report_is_shared = settings->report && rank_shares_name(rank, settings->report) &&
                                   (name_is_shared || !strstr(settings->report, "%n"));
    supervisor->run.control = control_open(report, err);
    return supervisor->run.control != NULL;
}

static bool open_log(struct supervisor *supervisor, const struct rank *rank, struct error *err)
{
    const struct settings *settings = supervisor->run.settings;
    cleanup_free char *path = settings->log ? expand(settings->log, &supervisor->report, rank) : NULL;
    return output_redirect(supervisor->run.output, settings, path, &supervisor->report, err);
}

static bool find_report_target(struct supervisor *supervisor, const struct rank *rank, struct error *err)
{
    const char *pattern = supervisor->run.settings->report;
    cleanup_free char *path = pattern ? expand(pattern, &supervisor->report, rank) : NULL;
    return !path || report_target_make(path, &supervisor->report_target, err) || fail_within(err, "--report");
}

/* The log comes before the report, which may be meant for stdout. */
static bool prepare(struct supervisor *supervisor, struct error *err)
{
    const struct settings *settings = supervisor->run.settings;
    const struct rank rank = rank_find(&settings->command);
    if (rank.known)
        log_set_rank((int)rank.number);
    report_begin(&supervisor->report, &settings->command, &rank);
    supervisor->report.folder = settings->workdir ? xstrdup(settings->workdir) : getcwd(NULL, 0);
    if (!open_control(supervisor, &rank, err) || !open_log(supervisor, &rank, err)) {
        find_report_target(supervisor, &rank, &(struct error){0}); /* so that it tells of this refusal */
        return false;
    }
    if (!find_report_target(supervisor, &rank, err) || !host_read(settings, &supervisor->host, err) ||
        !sandbox_prepare(settings, &supervisor->sandbox, err))
        return false;
    supervisor->host.voided = voided_find(sandbox_capabilities(supervisor->sandbox), settings);
    nvidia_load_uvm();
    if (!signals_block_all(&supervisor->caller_signals, err))
        return false;
    if (settings->python_hook == HOOK_ON &&
        !python_hook_create(sandbox_user(supervisor->sandbox)->uid, &supervisor->hook))
        log_warning(
            "the job runs without --python-hook, which needs to write to /var/tmp, /tmp or /dev/shm: %s",
            strerror(errno));
    return (supervisor->run.signals = signals_open(err)) >= 0;
}

static void release(struct supervisor *supervisor)
{
    /* A child that was there when the box was destroyed kept the caller's cgroup from being restored. */
    const bool had_children = supervisor->keeper.pid > 0 || supervisor->recorder.writer >= 0;
    keeper_stop(&supervisor->keeper);
    recorder_close(&supervisor->recorder);
    if (had_children)
        limits_restore_own_group();
    close_descriptor(&supervisor->run.signals);
    control_close(supervisor->run.control);
    python_hook_remove(&supervisor->hook);
    sandbox_free(supervisor->sandbox);
    host_free(&supervisor->host);
    report_target_free(supervisor->report_target);
    report_free(&supervisor->report);
    gpu_evidence_free(&supervisor->gpus);
}

static void announce(struct supervisor *supervisor, const struct box *box)
{
    const struct settings *settings = supervisor->run.settings;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
        report_set_mechanism(&supervisor->report, feature_name(feature), feature_mechanism(box, feature));
    supervisor->report.limits[METRIC_MEMORY] = (double)settings->memory;
    supervisor->report.limits[METRIC_SHM] = (double)box->plan.shm.size;
    supervisor->report.limits[METRIC_PIDS] = (double)settings->pids_limit;
    supervisor->report.limits[METRIC_CPUS] = settings->cpus;
    if (supervisor->attempt > 1)
        return;
    mechanisms_log_verbose(box);
    for (size_t i = 0; i < box->plan.warnings.count; i++)
        output_warn(supervisor->run.output, box->plan.warnings.items[i]);
}

static bool run_job(struct supervisor *supervisor, struct box *box, struct verdict *verdict,
                    struct error *err)
{
    const struct settings *settings = supervisor->run.settings;
    struct monitor *monitor = monitor_create(&(struct monitor_config){
        .settings = settings,
        .box = box,
        .control = supervisor->run.control,
        .report = &supervisor->report,
        .timeline_ms = now_ms() - supervisor->began_at,
        .timeout_at = supervisor->run.timeout_at,
        .gpu_filter = &supervisor->host.gpus.filter,
        .job_uid = sandbox_user(supervisor->sandbox)->uid,
        .rank = &supervisor->host.rank,
        .hook = &supervisor->hook,
        .owns_container = getpid() == 1 && supervisor->attempt == 1,
    });
    struct ending ending;
    struct evidence evidence;
    const bool released = event_loop_run(&supervisor->run, box, monitor, &ending, err);
    monitor_finish(monitor, &ending, &evidence);
    gpus_look_after(&supervisor->run, &ending, &supervisor->host.gpus.filter, &evidence);
    gpu_evidence_free(&supervisor->gpus);
    supervisor->gpus = evidence.gpus;
    *verdict = verdict_reach(&(struct facts){settings, &ending, &evidence});
    if (verdict->cause == CAUSE_UNKILLABLE)
        dump_unkillable(&ending.unkillable, &verdict->explanation.evidence, &verdict->explanation.advice);
    dump_free(&evidence.stall.dump);
    processes_free(&ending.unkillable);
    if (released && ending.exec_failed)
        *err = ending.exec_error;
    return released && !ending.exec_failed;
}

static void record(struct supervisor *supervisor, const struct verdict *verdict, int64_t started_at)
{
    struct report *report = &supervisor->report;
    report_end_attempt(report, verdict->status, verdict->cause, text_string(&verdict->explanation.summary),
                       started_at - supervisor->began_at, now_ms() - supervisor->began_at);
    report->failed_at = wall_clock_ms() - (now_ms() - started_at - verdict->failed_ms);
    report_set_error(report, &verdict->error);
    report_add_lines(&report->evidence, &verdict->explanation.evidence);
    positions_append(&report->positions, &verdict->positions);
    report_add_lines(&report->advice, &verdict->explanation.advice);
    for (size_t i = 0; i < verdict->notes.count; i++)
        strings_add(&report->evidence, verdict->notes.items[i]);
}

static bool attempt(struct supervisor *supervisor, struct verdict *verdict, struct error *err)
{
    const struct box_request request = {.settings = supervisor->run.settings,
                                        .sandbox = supervisor->sandbox,
                                        .caller_signals = &supervisor->caller_signals,
                                        .keeper = &supervisor->keeper,
                                        .hook = &supervisor->hook,
                                        .name = supervisor->report.name,
                                        .attempt = ++supervisor->attempt};
    struct box box;
    if (!box_build(&request, &supervisor->host, &box, err))
        return false;
    announce(supervisor, &box);
    const int64_t started_at = now_ms();
    const bool started = run_job(supervisor, &box, verdict, err);
    if (started && supervisor->run.settings->restart_on == RESTART_ON_TRANSIENT &&
        supervisor->attempt <= supervisor->run.settings->restart)
        keep_only_transient(&supervisor->repeats, verdict);
    if (started)
        record(supervisor, verdict, started_at);
    if (now_ms() - started_at >= HEALTHY_MS)
        supervisor->backoff_ms = FIRST_BACKOFF_MS;
    /* A record that is written while the box is taken down adds little to a short run. */
    if (started && verdict->cause == CAUSE_OK)
        recorder_finish(&supervisor->recorder);
    box_destroy(&box);
    return started;
}

static void print_verdict(const struct verdict *verdict)
{
    CLEANUP(text_free) struct text lines = {0};
    if (verdict->verbosity == PRINT_SUMMARY)
        text_printf(&lines, "%s\n", text_string(&verdict->explanation.summary));
    else if (verdict->verbosity != PRINT_NOTHING)
        explanation_join(&verdict->explanation, &lines);
    log_lines(verdict->verbosity == PRINT_AS_ERROR ? LOG_QUIET : LOG_NORMAL, text_string(&lines));
    for (size_t i = 0; i < verdict->notes.count; i++)
        log_warning("%s", verdict->notes.items[i]);
}

static bool will_restart(const struct supervisor *supervisor, const struct verdict *verdict)
{
    return verdict->worth_retrying && supervisor->attempt <= supervisor->run.settings->restart &&
           now_ms() + supervisor->backoff_ms < supervisor->run.timeout_at;
}

/* Returns false if a stop came meanwhile; `result` is then how to end. */
static bool await_restart(struct supervisor *supervisor, struct run_result *result)
{
    log_warning("attempt %u of %llu ended with status %d (%s); restarting in %s", supervisor->attempt,
                supervisor->run.settings->restart + 1ULL, supervisor->report.exit_code,
                cause_name(supervisor->report.cause), format_duration(supervisor->backoff_ms).text);
    int signal = 0;
    if (back_off(&supervisor->run, supervisor->backoff_ms, &signal) &&
        gpus_await_memory(&supervisor->run, &supervisor->host.gpus.filter, &supervisor->gpus, &signal)) {
        supervisor->backoff_ms = MIN(2 * supervisor->backoff_ms, LONGEST_BACKOFF_MS);
        return true;
    }
    if (signal)
        *result = (struct run_result){.status = STATUS_SIGNAL_BASE + signal, .signal = signal};
    free(supervisor->report.summary);
    supervisor->report.summary =
        xasprintf("stopped while waiting to restart after attempt %u", supervisor->attempt);
    supervisor->report.cause = CAUSE_STOPPED;
    supervisor->report.ended_at = wall_clock_ms();
    supervisor->report.exit_code = result->status;
    return false;
}

/* After a failure memory may be short. So the box is gone first, and the two writers take turns. */
static void publish(struct supervisor *supervisor)
{
    report_write(supervisor->report_target, &supervisor->report, supervisor->report_is_shared);
    report_to_termination_log(&supervisor->report);
    if (supervisor->report.cause != CAUSE_OK)
        recorder_finish(&supervisor->recorder);
}

/* The report is saved before the verdict is printed, since whatever reads stderr may block, or kill
 * trainbox. */
static bool run_attempts(struct supervisor *supervisor, struct run_result *result, struct error *err)
{
    for (;;) {
        CLEANUP(verdict_free) struct verdict verdict = {0};
        if (!attempt(supervisor, &verdict, err))
            return false;
        *result = (struct run_result){verdict.status, verdict.signal};
        const bool restarts = will_restart(supervisor, &verdict);
        if (!restarts)
            publish(supervisor);
        print_verdict(&verdict);
        if (!restarts)
            return true;
        if (!await_restart(supervisor, result)) {
            publish(supervisor);
            log_warning("%s", supervisor->report.summary);
            return true;
        }
    }
}

bool supervisor_run(const struct settings *settings, struct output *output, struct run_result *result,
                    struct error *err)
{
    const int64_t now = now_ms();
    CLEANUP(release)
    struct supervisor supervisor = {
        .run = {.settings = settings,
                .recorder = &supervisor.recorder,
                .output = output,
                .signals = -1,
                .timeout_at = settings->timeout_ms > 0 ? now + settings->timeout_ms : NEVER},
        .recorder = {.report = &supervisor.report,
                     .keeps_history = settings->history == HISTORY_ON,
                     .writer = -1},
        .began_at = now,
        .backoff_ms = FIRST_BACKOFF_MS,
    };
    if (prepare(&supervisor, err) && run_attempts(&supervisor, result, err))
        return true;
    report_end_attempt(&supervisor.report, err->status, CAUSE_NOT_STARTED, err->message, now_ms() - now,
                       now_ms() - now);
    publish(&supervisor);
    output_job_refused(output, err);
    return false;
}
