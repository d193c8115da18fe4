#include "plan/host.h"

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/text.h"
#include "broker/broker.h"
#include "plan/plan.h"

#include <sched.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

/* trainbox signals the pids that it reads in /proc, so /proc must belong to our PID namespace. */
static bool check_proc(struct error *err)
{
    char self[32] = "";
    uint64_t pid = 0;
    if (readlink("/proc/self", self, sizeof self - 1) < 0)
        fail_errno(err, "cannot read /proc/self");
    else if (!parse_uint64(self, &pid) || pid != (uint64_t)getpid())
        fail(err, "/proc belongs to another PID namespace");
    else
        return true;
    return fail_advising(err, "mount one first: mount -t proc proc /proc");
}

static void read_shm(struct host *host)
{
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) < 0 || (shm.f_flag & ST_RDONLY))
        return;
    const bool unlimited = shm.f_blocks == 0; /* mounted with size=0 */
    host->shm_size = unlimited ? host->total_memory : shm.f_blocks * shm.f_frsize;
    host->shm_free = unlimited ? host->total_memory : shm.f_bavail * shm.f_frsize;
    host->inside_broker = broker_is_inherited();
}

const char *job_variable(const struct settings *settings, const char *name)
{
    const size_t length = strlen(name);
    for (size_t i = settings->env.count; i-- > 0;)
        if (starts_with(settings->env.items[i], name) && settings->env.items[i][length] == '=')
            return settings->env.items[i] + length + 1;
    return getenv(name);
}

/* CUDA looks for the daemon's socket in the same place. Connecting to it could start an MPS server. */
static bool finds_mps_daemon(const struct settings *settings)
{
    cleanup_free char *control =
        xasprintf("%s/control", job_variable(settings, "CUDA_MPS_PIPE_DIRECTORY") ?: "/tmp/nvidia-mps");
    return access(control, F_OK) == 0;
}

static void read_cpus(struct host *host)
{
    struct cpus allowed;
    const bool known = sched_getaffinity(0, sizeof allowed.bits, allowed.bits) == 0;
    host->cpus = (uint32_t)(known ? CPU_COUNT_S(sizeof allowed.bits, allowed.bits) : get_nprocs());
    struct usage enclosing;
    enclosing_usage(&enclosing);
    host->cpu_quota = enclosing.has_cpu ? enclosing.cpu_limit : 0;
}

bool host_read(const struct settings *settings, struct host *host, struct error *err)
{
    *host = (struct host){.rank = rank_find(&settings->command)};
    struct sysinfo machine;
    if (!check_proc(err))
        return false;
    if (sysinfo(&machine) < 0)
        return fail_errno(err, "cannot read the size of the memory");
    host->total_memory = (uint64_t)machine.totalram * machine.mem_unit;
    host->has_swap = machine.totalswap > 0;
    read_shm(host);
    const bool wants_own_shm = plan_wants_own_shm(settings, host);
    host->has_mps_daemon = wants_own_shm && finds_mps_daemon(settings);
    host->usable_memory = wants_own_shm ? enclosing_memory() : host->total_memory;
    /* Every program under fakeroot asks its daemon about files, through System V IPC. In another IPC
     * namespace it would wait for the answer for ever. */
    if (job_variable(settings, "FAKEROOTKEY"))
        host->refusals[ABILITY_IPC] = xstrdup("it would cut the job off from fakeroot's daemon");
    if (settings->threads.mode == THREADS_AUTO)
        read_cpus(host);
    return gpus_choose(settings, &host->gpus, err);
}

void host_free(struct host *host)
{
    for (size_t i = 0; i < ABILITY_COUNT; i++)
        free(host->refusals[i]);
    gpu_choice_free(&host->gpus);
    *host = (struct host){0};
}

enum privilege host_privilege(void)
{
    const bool in_container = access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
                              getenv("KUBERNETES_SERVICE_HOST") || getenv("container");
    return in_container ? IN_CONTAINER : geteuid() == 0 ? AS_ROOT : AS_USER;
}
