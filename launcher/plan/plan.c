#include "plan/plan.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "plan/planner.h"

#include <stdarg.h>
#include <stdio.h>

bool weaken(const struct planner *planner, const char *format, ...)
{
    char line[sizeof planner->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (planner->settings->strict)
        return fail(planner->err, "--strict refuses a weaker mechanism: %s", line);
    strings_add(&planner->plan->warnings, line);
    return true;
}

const char *namespace_refusal(const struct planner *planner)
{
    char *const *refusals = planner->host->refusals;
    if (planner->settings->userns == NAMESPACE_PRIVATE)
        return refusals[ABILITY_USERNS];
    if (planner->settings->userns == NAMESPACE_HOST || !refusals[ABILITY_MOUNT])
        return refusals[ABILITY_MOUNT];
    return refusals[ABILITY_USERNS];
}

/* Isolation has no weaker form. */
static bool require_isolation(const struct planner *planner, bool *needed)
{
    const struct settings *settings = planner->settings;
    const struct {
        const char *flag;
        bool asked;
        enum ability ability;
    } requests[] = {
        {"--userns private", settings->userns == NAMESPACE_PRIVATE, ABILITY_NONE},
        {"--read-only", settings->read_only, ABILITY_NONE},
        {"--volume", settings->volumes.count > 0, ABILITY_NONE},
        {"--tmpfs", settings->tmpfs.count > 0, ABILITY_NONE},
        {"--network none", settings->network == NETWORK_NONE, ABILITY_NETWORK},
        {"--pid private", settings->pid == NAMESPACE_PRIVATE, ABILITY_PID},
        {"--ipc private", settings->ipc == NAMESPACE_PRIVATE, ABILITY_IPC},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (!requests[i].asked)
            continue;
        const char *refusal = namespace_refusal(planner);
        if (!refusal && requests[i].ability != ABILITY_NONE)
            refusal = planner->host->refusals[requests[i].ability];
        if (refusal)
            return fail(planner->err, "%s is not possible here: %s; `trainbox doctor` shows how to allow it",
                        requests[i].flag, refusal);
        *needed = true;
    }
    return true;
}

static bool uses_cgroups(const struct plan *plan)
{
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        if (plan->limits[limit] == BY_CGROUP)
            return true;
    return false;
}

/* A user namespace breaks sudo and ssh's ownership checks, so one is made only for what was asked for. What
 * is merely good to have comes along once the box can have namespaces anyway. */
static void decide_namespaces(const struct planner *planner, bool needed)
{
    const struct settings *settings = planner->settings;
    const struct host *host = planner->host;
    struct plan *plan = planner->plan;
    const bool privileged = host_allows(host, ABILITY_MOUNT) && settings->userns != NAMESPACE_PRIVATE;
    needed = needed || plan->shm.mechanism == SHM_TMPFS;
    if (!needed && !privileged)
        return;
    plan->namespaces.user = !privileged;
    plan->namespaces.network = settings->network == NETWORK_NONE;
    /* The broker's links lead through its own entry in /proc, which a fresh /proc would not have. */
    const bool uses_broker = plan->shm.mechanism == SHM_BROKER || host->inside_broker;
    plan->namespaces.pid = settings->pid == NAMESPACE_PRIVATE ||
                           (settings->pid == NAMESPACE_AUTO && host_allows(host, ABILITY_PID) &&
                            !host->rank.shares_node && !uses_broker);
    plan->namespaces.ipc = settings->ipc == NAMESPACE_PRIVATE ||
                           (settings->ipc == NAMESPACE_AUTO && host_allows(host, ABILITY_IPC) &&
                            plan->shm.mechanism == SHM_TMPFS);
    plan->namespaces.mount = needed || plan->namespaces.pid || uses_cgroups(plan);
}

/* Only a mount namespace makes the cgroups read-only. An ordinary user's job seldom has one, and that is no
 * news: it can do what its user can. */
static bool admit_open_limits(const struct planner *planner, uid_t job_uid)
{
    return !uses_cgroups(planner->plan) || planner->plan->namespaces.mount || job_uid != 0 ||
           weaken(planner, "a mount namespace was refused, so the job, which is root, can change its own "
                           "limits; run it with --user, or try --userns private");
}

/* torchrun gives each rank one thread unless told otherwise, and our count would go to every rank. */
static bool runs_torchrun(const struct strings *command)
{
    for (size_t i = 0; i < command->count; i++)
        if (strstr(command->items[i], "torchrun") || strstr(command->items[i], "torch.distributed."))
            return true;
    return false;
}

static uint32_t decide_threads(const struct settings *settings, const struct host *host)
{
    if (settings->threads.mode != THREADS_AUTO)
        return settings->threads.mode == THREADS_FIXED ? settings->threads.count : 0;
    double quota = host->cpu_quota / host->rank.node_ranks;
    if (settings->cpus > 0 && (quota == 0 || settings->cpus < quota))
        quota = settings->cpus;
    if (quota == 0 || quota >= host->cpus || runs_torchrun(&settings->command))
        return 0;
    return quota < 1 ? 1 : (uint32_t)quota;
}

bool plan_decide(const struct settings *settings, const struct host *host, uid_t job_uid, struct plan *plan,
                 struct error *err)
{
    *plan = (struct plan){.threads = decide_threads(settings, host)};
    const struct planner planner = {settings, host, plan, err};
    bool isolated = false;
    if (!require_isolation(&planner, &isolated) || !decide_shm(&planner) || !decide_limits(&planner))
        return false;
    decide_namespaces(&planner, isolated);
    return admit_open_limits(&planner, job_uid);
}

void plan_free(struct plan *plan)
{
    strings_free(&plan->warnings);
}
