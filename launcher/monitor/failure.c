/* What is read once a job has failed: its own error, and the facts that bear that out or tell its cure. */
#include "monitor/shared.h"

#include "base/cleanup.h"
#include "verdict/errors/known_errors.h"

#include <fcntl.h>
#include <sys/resource.h>

/* What --ulimit gave the job, or else what it inherited. */
static struct rlimit job_limit(const struct settings *settings, enum __rlimit_resource resource)
{
    struct rlimit limit = settings->ulimits[resource].value;
    if (!settings->ulimits[resource].name)
        getrlimit(resource, &limit);
    return limit;
}

/* A FileExistsError gives a segment's name as 'name', '/name' or '/dev/shm/name'. */
static bool names_old_segment(const char *message, const struct shm_folder *shm)
{
    const char *quote = strchr(message, '\'');
    cleanup_free char *path = quote ? xstrndup(quote + 1, strcspn(quote + 1, "'")) : xstrdup("");
    const char *name = path + (starts_with(path, "/dev/shm/") ? strlen("/dev/shm/") : path[0] == '/');
    struct stat status;
    return !strchr(name, '/') && fstatat(shm->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && !shm_file_is_new(shm, &status);
}

/* Some texts have other causes too. */
static bool is_disproved(const struct monitor *monitor, const struct evidence *evidence)
{
    const struct job_error *error = &evidence->error;
    return (error_is_kind(error, "shm-name-taken") &&
            !names_old_segment(error->message, &monitor->shm.folder)) ||
           (error_is_kind(error, "locked-memory") && evidence->context.memlock == RLIM_INFINITY);
}

static bool has_variable(const struct settings *settings, const char *assignment)
{
    cleanup_free char *name = xstrndup(assignment, strcspn(assignment, "="));
    return job_variable(settings, name) != NULL;
}

void failure_read(struct monitor *monitor, const struct ending *ending)
{
    const struct settings *settings = &monitor->settings;
    const struct rank *rank = monitor->borrowed.rank;
    struct evidence *evidence = &monitor->gatherer.evidence;
    struct job_error *error = &evidence->error;
    const int32_t own_rank = rank->known && !evidence->has_torchrun ? (int32_t)rank->number : NO_RANK;
    *error = error_watch_find(&monitor->errors, ending,
                              ending->reason == END_STALL ? evidence->stall.since_ms : ending->duration_ms,
                              own_rank);
    if (error->rank == NO_RANK)
        error->rank = own_rank;
    evidence->context.memlock = job_limit(settings, RLIMIT_MEMLOCK).rlim_max;
    evidence->context.user_tasks =
        monitor->borrowed.job_uid == 0 ? RLIM_INFINITY : job_limit(settings, RLIMIT_NPROC).rlim_cur;
    evidence->context.privilege = host_privilege();
    if (is_disproved(monitor, evidence))
        error->known = NULL;
    evidence->context.has_variable =
        error->known && error->known->variable && has_variable(settings, error->known->variable);
    evidence->context.has_expandable_segments =
        strstr(job_variable(settings, "PYTORCH_CUDA_ALLOC_CONF") ?: job_variable(settings, "PYTORCH_ALLOC_CONF") ?: "",
               "expandable_segments:True");
    shortages_last_look(monitor, ending->duration_ms,
                        error_is_kind(error, "disk-full") || error_is_kind(error, "disk-quota"));
}
