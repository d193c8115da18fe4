#include "watch/attempts.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "base/log.h"
#include "box/mechanisms.h"
#include "watch/supervisor.h"

#include <sys/wait.h>

struct run {
    struct supervision supervision;
    struct sandbox *sandbox;
    struct host host;
    struct caller_signals caller_signals;
};

static bool prepare(struct run *run, struct error *err)
{
    const struct settings *settings = run->supervision.settings;
    if (!host_read(settings, &run->host, err))
        return false;
    if (run->host.rank.known)
        log_set_rank((int)run->host.rank.number);
    cleanup_free char *name = settings->name ? rank_expand(&run->host.rank, settings->name) : NULL;
    return sandbox_prepare(settings, &run->sandbox, err) &&
           (run->supervision.registry = registry_add(name, &settings->command, err)) &&
           signals_block_all(&run->caller_signals, err) &&
           (run->supervision.signals = signals_open(err)) >= 0;
}

static void release(struct run *run)
{
    close_descriptor(&run->supervision.signals);
    registry_remove(run->supervision.registry);
    sandbox_free(run->sandbox);
    host_free(&run->host);
}

static bool conclude(const struct ending *ending, struct run_result *result, struct error *err)
{
    if (ending->exec_failed) {
        *err = ending->exec_error;
        return false;
    }
    if (ending->reason == END_TIMEOUT) {
        log_warning("timeout after %s", format_duration(ending->duration_ms).text);
        *result = (struct run_result){.status = STATUS_TIMED_OUT};
    } else if (WIFSIGNALED(ending->wait_status)) {
        *result = (struct run_result){.signal = WTERMSIG(ending->wait_status)};
    } else {
        *result = (struct run_result){.status = WEXITSTATUS(ending->wait_status)};
    }
    return true;
}

static bool attempt(struct run *run, struct run_result *result, struct error *err)
{
    const struct box_request request = {.settings = run->supervision.settings,
                                        .sandbox = run->sandbox,
                                        .caller_signals = &run->caller_signals,
                                        .name = registry_name(run->supervision.registry),
                                        .attempt = 1};
    struct box box;
    if (!box_build(&request, &run->host, &box, err))
        return false;
    mechanisms_log_verbose(&box);
    for (size_t i = 0; i < box.plan.warnings.count; i++)
        log_warning("%s", box.plan.warnings.items[i]);
    struct ending ending;
    const bool started = supervise(&run->supervision, &box, &ending, err) && conclude(&ending, result, err);
    processes_free(&ending.unkillable);
    box_destroy(&box);
    return started;
}

bool attempts_run(const struct settings *settings, struct run_result *result, struct error *err)
{
    CLEANUP(release) struct run run = {.supervision = {.settings = settings, .signals = -1}};
    return prepare(&run, err) && attempt(&run, result, err);
}
