/* Which /dev/shm the job gets. */
#include "base/cleanup.h"
#include "base/format.h"
#include "plan/planner.h"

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

/* A size that was asked for must be met; the default does what it can. */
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

static bool decide_shm_without_mount(const struct planner *planner, uint64_t size)
{
    const struct host *host = planner->host;
    if (host->shm_size == 0 && planner->settings->shm.mode == SHM_SIZED)
        return fail(planner->err, "--shm: " NO_SHM);
    if (host->shm_size == 0)
        return weaken(planner, NO_SHM);
    if (host->inside_broker)
        return weaken(planner, "no tmpfs can be mounted here, so the job shares the /dev/shm of the "
                               "trainbox around this one");
    if (existing_shm_holds(host, size))
        return weaken(planner,
                      "no tmpfs can be mounted here, so the job shares the existing /dev/shm, "
                      "which has %s free",
                      format_size(host->shm_free).text);
    if (!host_allows(host, ABILITY_BROKER))
        return do_without_shm(planner, size, host->refusals[ABILITY_BROKER]);
    if (planner->settings->pid == NAMESPACE_PRIVATE)
        return do_without_shm(planner, size, "the broker does not work with --pid private");
    planner->plan->shm.mechanism = SHM_BROKER;
    planner->plan->shm.size = size;
    return weaken(planner,
                  "no tmpfs can be mounted here, so a broker serves %s of shared memory; "
                  "semaphores and ordinary files in /dev/shm still have only %s",
                  format_size(size).text, format_size(host->shm_size).text);
}

static void warn_of_shm_past_limit(const struct planner *planner, uint64_t size)
{
    const uint64_t memory = job_memory(planner);
    if (size <= memory || (planner->settings->memory == 0 && memory >= planner->host->total_memory))
        return;
    cleanup_free char *line =
        xasprintf("--shm (%s) is more than the memory limit (%s), which /dev/shm counts "
                  "against: the job will run out of memory before it is full",
                  format_size(size).text, format_size(memory).text);
    strings_add(&planner->plan->warnings, line);
}

bool decide_shm(const struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const struct host *host = planner->host;
    const bool sized = settings->shm.mode == SHM_SIZED;
    const uint64_t size = sized ? settings->shm.size : job_memory(planner) / 2;
    planner->plan->shm.size = host->shm_size;
    if (existing_shm_will_do(settings, host, size < ROOMY_SHM ? size : ROOMY_SHM))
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
        return decide_shm_without_mount(planner, size);
    planner->plan->shm.mechanism = SHM_TMPFS;
    planner->plan->shm.size = size;
    planner->plan->shm.huge_pages = settings->thp != THP_OFF && host_allows(host, ABILITY_HUGE_TMPFS);
    return true;
}
