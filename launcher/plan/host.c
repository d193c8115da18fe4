#include "plan/host.h"

#include "base/cleanup.h"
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

static void read_cpus(struct host *host)
{
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    host->cpus = (uint32_t)(known ? CPU_COUNT(&allowed) : get_nprocs());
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
    host->usable_memory = plan_wants_own_shm(settings, host) ? enclosing_memory() : host->total_memory;
    if (settings->threads.mode == THREADS_AUTO)
        read_cpus(host);
    return true;
}

void host_free(struct host *host)
{
    for (size_t i = 0; i < ABILITY_COUNT; i++)
        free(host->refusals[i]);
    *host = (struct host){0};
}
