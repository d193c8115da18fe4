#include "plan/plan.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"
#include "plan/threads.h"
#include "settings/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

struct planner {
    const struct settings *settings;
    const struct host *host;
    struct plan *plan;
    struct error *err;
};

/* Warns that a request is met in a weaker way than was asked for. Under --strict that is an error. Other
 * warnings, of an effect that the user may not expect, go straight into the plan. */
PRINTF_LIKE(2) static bool weaken(const struct planner *planner, const char *format, ...)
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

/* Such as "IPC_LOCK, SYS_NICE". The caller frees it. */
static char *name_capabilities(uint64_t set)
{
    enum { MOST_NAMED = 8 };
    CLEANUP(strings_free) struct strings names = {0};
    struct text list = {0};
    capability_names(&names);
    for (size_t number = 0, named = 0; number < names.count && named <= MOST_NAMED; number++)
        if (set >> number & 1)
            text_printf(&list, "%s%s", list.length > 0 ? ", " : "",
                        named++ < MOST_NAMED ? names.items[number] : "and more");
    return list.data ?: xstrdup("a capability");
}

/* Whether namespaces can be had only through a user namespace that the user did not ask for. */
static bool takes_automatic_userns(const struct planner *planner)
{
    return planner->settings->userns == NAMESPACE_AUTO && !host_allows(planner->host, ABILITY_MOUNT);
}

/* Why the box cannot have namespaces, or NULL if it may. */
static const char *namespace_refusal(const struct planner *planner)
{
    char *const *refusals = planner->host->refusals;
    if (planner->settings->userns == NAMESPACE_PRIVATE)
        return refusals[ABILITY_USERNS];
    if (planner->settings->userns == NAMESPACE_HOST || !refusals[ABILITY_MOUNT])
        return refusals[ABILITY_MOUNT];
    return refusals[ABILITY_USERNS];
}

/* Which /dev/shm the job gets. */

/* `--shm auto` leaves a /dev/shm with this much room alone, since it may hold staged data. */
#define ROOMY_SHM GIB

#define NO_SHM                                                                                               \
    "/dev/shm is missing or read-only, and none can be mounted for the job; as root, run `mkdir -p "         \
    "/dev/shm && mount -t tmpfs shm /dev/shm`"

/* Under --read-only, /dev/shm is one of the few places that the job can write, so it cannot be the host's. */
static bool existing_shm_will_do(const struct settings *settings, const struct host *host, uint64_t room)
{
    return settings->shm.mode == SHM_HOST ||
           (settings->shm.mode == SHM_AUTO && !settings->read_only && host->shm_free >= room);
}

bool plan_wants_own_shm(const struct settings *settings, const struct host *host)
{
    return !existing_shm_will_do(settings, host, ROOMY_SHM);
}

static uint64_t job_memory(const struct planner *planner)
{
    const uint64_t asked = planner->settings->memory;
    return asked > 0 && asked < planner->host->usable_memory ? asked : planner->host->usable_memory;
}

/* With a margin, so that a few stray files do not make a /dev/shm of exactly this size too small. */
static bool existing_shm_holds(const struct host *host, uint64_t size)
{
    return host->shm_size >= size && host->shm_free >= size - size / 10;
}

/* /dev/shm cannot be enlarged. That is an error if --shm gave a size, and only a warning for `auto`. */
static bool do_without_shm(const struct planner *planner, uint64_t size, const char *reason)
{
    cleanup_free char *line = xasprintf(
        "/dev/shm has %s free and cannot be made larger: %s; start the container with `docker run "
        "--shm-size %s`, or in Kubernetes mount an emptyDir volume with `medium: Memory` on /dev/shm",
        format_size(planner->host->shm_free).text, reason, format_size_flag(size).text);
    if (planner->settings->shm.mode == SHM_SIZED)
        return fail(planner->err, "--shm %s: %s", format_size_flag(size).text, line);
    return weaken(planner, "%s", line);
}

/* `reason` says why the job gets no tmpfs. */
static bool decide_shm_without_mount(const struct planner *planner, uint64_t size, const char *reason)
{
    const struct host *host = planner->host;
    if (host->shm_size == 0 && planner->settings->shm.mode == SHM_SIZED)
        return fail(planner->err, "--shm: " NO_SHM);
    if (host->shm_size == 0)
        return weaken(planner, NO_SHM);
    if (host->inside_broker)
        return weaken(planner, "%s, so the job shares the /dev/shm of the trainbox around this one", reason);
    if (existing_shm_holds(host, size))
        return weaken(planner, "%s, so the job shares the existing /dev/shm, which has %s free", reason,
                      format_size(host->shm_free).text);
    if (!host_allows(host, ABILITY_BROKER))
        return do_without_shm(planner, size, host->refusals[ABILITY_BROKER]);
    if (planner->settings->pid == NAMESPACE_PRIVATE)
        return do_without_shm(planner, size, "the broker does not work with --pid private");
    planner->plan->shm.mechanism = SHM_BROKER;
    planner->plan->shm.size = size;
    return weaken(planner,
                  "%s, so a broker serves %s of shared memory; "
                  "semaphores and ordinary files in /dev/shm still have only %s",
                  reason, format_size(size).text, format_size(host->shm_size).text);
}

static void warn_of_shm_past_limit(const struct planner *planner, uint64_t size)
{
    const uint64_t memory = job_memory(planner);
    if (size <= memory || (planner->settings->memory == 0 && memory >= planner->host->total_memory))
        return;
    strings_printf(&planner->plan->warnings,
                   "--shm (%s) is more than the memory limit (%s), which /dev/shm counts "
                   "against: the job will run out of memory before it is full",
                   format_size(size).text, format_size(memory).text);
}

/* A tmpfs is not worth a capability that somebody granted, such as the IPC_LOCK that RDMA needs, if the
 * broker can take its place. It is worth those of a stock container, which training does not use. */
static bool tmpfs_costs_too_much(const struct planner *planner)
{
    const struct host *host = planner->host;
    return takes_automatic_userns(planner) && host->voided.granted && host->shm_size > 0 &&
           host_allows(host, ABILITY_BROKER);
}

/* `isolated` means that the box has namespaces whatever /dev/shm it gets. */
static bool decide_shm(const struct planner *planner, bool isolated)
{
    const struct settings *settings = planner->settings;
    const struct host *host = planner->host;
    const bool sized = settings->shm.mode == SHM_SIZED;
    const uint64_t size = sized ? settings->shm.size : job_memory(planner) / 2;
    planner->plan->shm.size = host->shm_size;
    if (existing_shm_will_do(settings, host, MIN(size, ROOMY_SHM)))
        return true;
    warn_of_shm_past_limit(planner, size);
    /* NCCL and MPI use shared memory only between ranks that see the same /dev/shm. Those that started first
     * may already be using it, so its free space says nothing. */
    if (host->rank.shares_node)
        return host->shm_size >= (sized ? size : ROOMY_SHM) ||
               do_without_shm(planner, size, "the ranks on this node must share it");
    if (settings->read_only && host->shm_size > 0 && !host_allows(host, ABILITY_TMPFS))
        return fail(planner->err, "--read-only: %s; `--shm host` lets the job write the host's",
                    host->refusals[ABILITY_TMPFS]);
    if (namespace_refusal(planner) || !host_allows(host, ABILITY_TMPFS))
        return decide_shm_without_mount(planner, size, "no tmpfs can be mounted here");
    if (!isolated && tmpfs_costs_too_much(planner)) {
        cleanup_free char *names = name_capabilities(host->voided.granted);
        cleanup_free char *reason =
            xasprintf("a tmpfs takes a user namespace here, in which the job would lose %s", names);
        return decide_shm_without_mount(planner, size, reason);
    }
    planner->plan->shm.mechanism = SHM_TMPFS;
    planner->plan->shm.size = size;
    planner->plan->shm.huge_pages = settings->thp != THP_OFF && host_allows(host, ABILITY_HUGE_TMPFS);
    return true;
}

static void warn_of_mps(const struct planner *planner)
{
    if (planner->host->has_mps_daemon && planner->plan->shm.mechanism != SHM_EXISTING)
        strings_printf(&planner->plan->warnings,
                       "an NVIDIA MPS daemon is probably running, and the job's own /dev/shm cuts CUDA off "
                       "from it; to use MPS, pass --shm host");
}

/* What enforces each limit. */

/* Notes the mechanism in the plan, and returns it. */
static enum limit_mechanism choose(const struct planner *planner, enum limit limit, bool asked,
                                   enum limit_mechanism fallback)
{
    const bool by_cgroup = host_allows(planner->host, cgroup_ability(limit));
    return planner->plan->limits[limit] = !asked ? NOT_LIMITED : by_cgroup ? BY_CGROUP : fallback;
}

static bool decide_swap(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const bool limited = settings->swap != SWAP_UNLIMITED;
    if (!planner->host->has_swap && settings->swap > 0 && (limited || settings->memory > 0))
        strings_printf(&planner->plan->warnings,
                       "--swap has no effect, because this machine has no swap; `swapon --show` lists none");
    if (planner->plan->limits[LIMIT_MEMORY] == BY_WATCHDOG) {
        planner->plan->limits[LIMIT_SWAP] = limited ? BY_WATCHDOG : NOT_LIMITED;
        return true;
    }
    if (choose(planner, LIMIT_SWAP, limited, NOT_LIMITED) == BY_CGROUP || !limited ||
        !planner->host->has_swap)
        return true;
    const char *refusal = planner->host->refusals[cgroup_ability(LIMIT_SWAP)];
    if (settings->memory == 0)
        return fail(planner->err, "--swap cannot be enforced here: %s", refusal);
    return weaken(planner, "the job may swap beyond its limit: %s", refusal);
}

static bool decide_limits(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const bool memory = choose(planner, LIMIT_MEMORY, settings->memory > 0, BY_WATCHDOG) == BY_WATCHDOG;
    const bool pids = choose(planner, LIMIT_PIDS, settings->pids_limit > 0, BY_WATCHDOG) == BY_WATCHDOG;
    if (choose(planner, LIMIT_CPUS, settings->cpus > 0, NOT_LIMITED) == NOT_LIMITED && settings->cpus > 0)
        return fail(planner->err, "--cpus cannot be enforced here: %s; --cpuset-cpus works without a cgroup",
                    planner->host->refusals[cgroup_ability(LIMIT_CPUS)]);
    if (choose(planner, LIMIT_CPUSET, settings->cpuset_cpus, BY_AFFINITY) == BY_AFFINITY &&
        !weaken(planner, "no cgroup can be made for --cpuset-cpus, so it is set as CPU affinity, which "
                         "the job can change"))
        return false;
    const char *flags = memory && pids ? "--memory and --pids-limit" : memory ? "--memory" : "--pids-limit";
    if ((memory || pids) &&
        !weaken(planner,
                "no cgroup can be made for %s, so a watchdog samples the job instead, which is "
                "approximate; `trainbox doctor` says why",
                flags))
        return false;
    return decide_swap(planner);
}

/* Namespaces. */

/* Isolation that was asked for has no fallback, so if the host refuses it, that is an error. Sets `*flag` to
 * one that asks for isolation, if any does. */
static bool require_isolation(const struct planner *planner, const char **flag)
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
        *flag = requests[i].flag;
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

/* A user namespace breaks sudo and ssh's ownership checks, so one is made only if a request needs it. The
 * optional namespaces are added only if the box has namespaces anyway, or needs no user namespace for
 * them. */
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

/* Says what an automatic user namespace costs. `flag` is the request for isolation that needs it, or NULL if
 * only /dev/shm does. */
static void admit_cost_of_userns(const struct planner *planner, const char *flag)
{
    const struct host *host = planner->host;
    if (!planner->plan->namespaces.user || !takes_automatic_userns(planner))
        return;
    const uint64_t voided = host->voided.stock | host->voided.granted;
    if (voided) {
        cleanup_free char *names = name_capabilities(voided);
        strings_printf(
            &planner->plan->warnings,
            "%s takes a user namespace here, in which the job loses %s; %s, or accept the loss with "
            "--userns private",
            flag ?: "a larger /dev/shm", names,
            flag ? "avoid it by running with SYS_ADMIN" : "avoid it with --userns host");
    }
    /* The kernel lets no process read or trace one in a sibling user namespace. */
    if (host->rank.shares_node)
        strings_printf(
            &planner->plan->warnings,
            "%s puts each rank in a user namespace of its own, so the ranks on this node cannot read each "
            "other's memory, as UCX and MPI do; put one box around their launcher, or accept that with "
            "--userns private",
            flag ?: "the box");
}

/* Only a mount namespace can make the cgroup files read-only. Warn if a root job lacks one. An ordinary
 * user's job seldom has one, and gets no warning, since it can do no more than its user. */
static bool admit_open_limits(const struct planner *planner, uid_t job_uid)
{
    return !uses_cgroups(planner->plan) || planner->plan->namespaces.mount || job_uid != 0 ||
           weaken(planner, "a mount namespace was refused, so the job, which is root, can change its own "
                           "limits; run it with --user, or try --userns private");
}

bool plan_decide(const struct settings *settings, const struct host *host, uid_t job_uid, struct plan *plan,
                 struct error *err)
{
    *plan = (struct plan){.threads = threads_decide(settings, host), .gpu_variables = host->gpus.variables};
    const struct planner planner = {settings, host, plan, err};
    const char *isolating_flag = NULL;
    if (!require_isolation(&planner, &isolating_flag) || !decide_shm(&planner, isolating_flag != NULL) ||
        !decide_limits(&planner))
        return false;
    warn_of_mps(&planner);
    decide_namespaces(&planner, isolating_flag != NULL);
    admit_cost_of_userns(&planner, isolating_flag);
    return admit_open_limits(&planner, job_uid);
}

void plan_free(struct plan *plan)
{
    strings_free(&plan->warnings);
}
