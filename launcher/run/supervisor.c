#include "run/supervisor.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "box/box.h"
#include "report/save.h"
#include "run/event_loop.h"
#include "verdict/verdict.h"

#include <sys/param.h>

#define FIRST_BACKOFF_MS SECOND_MS
#define LONGEST_BACKOFF_MS MINUTE_MS
/* An attempt that lasted this long was not failing at its start, so the back-off begins anew. */
#define HEALTHY_MS (10 * MINUTE_MS)

struct run {
    struct supervision supervision;
    struct sandbox *sandbox;
    struct host host;
    struct caller_signals caller_signals;
    struct report_target *report_target;
    struct report report;
    int64_t began_at, backoff_ms;
    uint32_t attempt;
};

/* The ranks on a node cannot all have one name. */
static char *name_box(const char *pattern, const struct rank *rank)
{
    cleanup_free char *own =
        xasprintf("%s%s", pattern, rank->shares_node && !strstr(pattern, "%r") ? "-%r" : "");
    return rank_expand(rank, own);
}

static bool prepare(struct run *run, struct error *err)
{
    const struct settings *settings = run->supervision.settings;
    const struct rank rank = rank_find(&settings->command);
    if (rank.known)
        log_set_rank((int)rank.number);
    cleanup_free char *name = settings->name ? name_box(settings->name, &rank) : NULL;
    const bool registered = report_target_open(settings->report, &rank, &run->report_target, err) &&
                            (run->supervision.registry = registry_add(name, &settings->command, err));
    report_begin(&run->report, registered ? registry_name(run->supervision.registry) : name,
                 &settings->command, &rank);
    return registered && host_read(settings, &run->host, err) &&
           sandbox_prepare(settings, &run->sandbox, err) && signals_block_all(&run->caller_signals, err) &&
           (run->supervision.signals = signals_open(err)) >= 0;
}

static void release(struct run *run)
{
    close_descriptor(&run->supervision.signals);
    registry_remove(run->supervision.registry);
    sandbox_free(run->sandbox);
    host_free(&run->host);
    report_target_free(run->report_target);
    report_free(&run->report);
}

static void announce(struct run *run, const struct box *box)
{
    const struct settings *settings = run->supervision.settings;
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
        report_set_mechanism(&run->report, feature_name(feature), feature_mechanism(box, feature));
    run->report.limits.memory = settings->memory;
    run->report.limits.shm = box->plan.shm.size;
    run->report.limits.pids = settings->pids_limit;
    run->report.limits.cpus = settings->cpus;
    if (run->attempt > 1)
        return;
    mechanisms_log_verbose(box);
    for (size_t i = 0; i < box->plan.warnings.count; i++)
        log_warning("%s", box->plan.warnings.items[i]);
}

static bool run_job(struct run *run, struct box *box, struct verdict *verdict, struct error *err)
{
    const struct settings *settings = run->supervision.settings;
    struct watcher *watcher = watcher_create(&(struct watch_request){
        .settings = settings,
        .box = box,
        .registry = run->supervision.registry,
        .report = &run->report,
        .timeline_ms = now_ms() - run->began_at,
        .job_uid = sandbox_user(run->sandbox)->uid,
        .shares_node = run->host.rank.shares_node,
        .owns_container = getpid() == 1 && run->attempt == 1,
    });
    struct ending ending;
    struct evidence evidence;
    const bool released = supervise(&run->supervision, box, watcher, &ending, err);
    watcher_finish(watcher, &ending, &evidence);
    *verdict = verdict_reach(&(struct facts){settings, &ending, &evidence});
    if (verdict->cause == CAUSE_UNKILLABLE)
        tree_describe_unkillable(&ending.unkillable, &verdict->explanation.evidence,
                                 &verdict->explanation.advice);
    tree_description_free(&evidence.stall.tree);
    processes_free(&ending.unkillable);
    if (released && ending.exec_failed)
        *err = ending.exec_error;
    return released && !ending.exec_failed;
}

static void add_lines(struct strings *list, const struct text *lines)
{
    cleanup_free char *copy = xstrdup(text_string(lines));
    for (char *rest = copy; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        strings_add(list, starts_with(line, "  ") ? line + 2 : line);
    }
}

static void record(struct run *run, const struct verdict *verdict, int64_t started_at)
{
    struct report *report = &run->report;
    report_end_attempt(report, verdict->status, verdict->cause, text_string(&verdict->explanation.summary),
                       started_at - run->began_at, now_ms() - run->began_at);
    report->failed_at = wall_clock_ms() - (now_ms() - started_at - verdict->failed_ms);
    add_lines(&report->evidence, &verdict->explanation.evidence);
    add_lines(&report->advice, &verdict->explanation.advice);
    for (size_t i = 0; i < verdict->notes.count; i++)
        strings_add(&report->evidence, verdict->notes.items[i]);
}

static bool attempt(struct run *run, struct verdict *verdict, struct error *err)
{
    const struct box_request request = {.settings = run->supervision.settings,
                                        .sandbox = run->sandbox,
                                        .caller_signals = &run->caller_signals,
                                        .name = registry_name(run->supervision.registry),
                                        .attempt = ++run->attempt};
    struct box box;
    if (!box_build(&request, &run->host, &box, err))
        return false;
    announce(run, &box);
    const int64_t started_at = now_ms();
    const bool started = run_job(run, &box, verdict, err);
    box_destroy(&box);
    if (started)
        record(run, verdict, started_at);
    if (now_ms() - started_at >= HEALTHY_MS)
        run->backoff_ms = FIRST_BACKOFF_MS;
    return started;
}

static void tell(const struct verdict *verdict)
{
    CLEANUP(text_free) struct text lines = {0};
    if (verdict->telling == TELL_SUMMARY)
        text_printf(&lines, "%s\n", text_string(&verdict->explanation.summary));
    else if (verdict->telling != TELL_NOTHING)
        explanation_join(&verdict->explanation, &lines);
    log_lines(verdict->telling == TELL_AS_ERROR ? LOG_QUIET : LOG_NORMAL, text_string(&lines));
    for (size_t i = 0; i < verdict->notes.count; i++)
        log_warning("%s", verdict->notes.items[i]);
}

static bool will_restart(const struct run *run, const struct verdict *verdict)
{
    return verdict->worth_retrying && run->attempt <= run->supervision.settings->restart &&
           now_ms() + run->backoff_ms < run->supervision.timeout_at;
}

/* Returns false if a stop came meanwhile; `result` is then how to end. */
static bool await_restart(struct run *run, struct run_result *result)
{
    log_warning("attempt %u of %llu ended with status %d (%s); restarting in %s", run->attempt,
                run->supervision.settings->restart + 1ULL, run->report.exit_code,
                cause_name(run->report.cause), format_duration(run->backoff_ms).text);
    int signal = 0;
    if (back_off(&run->supervision, run->backoff_ms, &signal)) {
        run->backoff_ms = MIN(2 * run->backoff_ms, LONGEST_BACKOFF_MS);
        return true;
    }
    if (signal)
        *result = (struct run_result){.status = STATUS_SIGNAL_BASE + signal, .signal = signal};
    free(run->report.summary);
    run->report.summary = xasprintf("stopped while waiting to restart after attempt %u", run->attempt);
    run->report.cause = CAUSE_STOPPED;
    run->report.exit_code = result->status;
    return false;
}

static void publish(const struct run *run)
{
    report_write(run->report_target, &run->report);
    report_to_termination_log(&run->report);
}

/* The report comes before the messages, since a reader of stderr may take its time or end trainbox. */
static bool run_attempts(struct run *run, struct run_result *result, struct error *err)
{
    for (;;) {
        CLEANUP(verdict_free) struct verdict verdict = {0};
        if (!attempt(run, &verdict, err))
            return false;
        *result = (struct run_result){verdict.status, verdict.signal};
        const bool restarts = will_restart(run, &verdict);
        if (!restarts)
            publish(run);
        tell(&verdict);
        if (!restarts)
            return true;
        if (!await_restart(run, result)) {
            publish(run);
            return true;
        }
    }
}

bool attempts_run(const struct settings *settings, struct run_result *result, struct error *err)
{
    const int64_t now = now_ms();
    CLEANUP(release)
    struct run run = {
        .supervision = {.settings = settings,
                        .signals = -1,
                        .timeout_at = settings->timeout_ms > 0 ? now + settings->timeout_ms : NEVER},
        .began_at = now,
        .backoff_ms = FIRST_BACKOFF_MS,
    };
    if (prepare(&run, err) && run_attempts(&run, result, err))
        return true;
    report_end_attempt(&run.report, err->status, CAUSE_NOT_STARTED, err->message, now_ms() - now,
                       now_ms() - now);
    publish(&run);
    return false;
}
