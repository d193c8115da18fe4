/* Limits on a found profile: a trainbox.yaml that was picked up without --profile. It may have come with a
 * repository that the caller only cloned, or lie in a shared folder far above.
 *
 * Every check here is one of two rules:
 *   1. It cannot give the job a privilege: a capability, a system call or a higher priority.
 *   2. Where the caller confined the job with --user or --read-only, it cannot borrow the caller's rights,
 *      with which trainbox opens its paths, makes its mounts and sets its limits. Without those flags the job
 *      has the same rights itself, so there is nothing to borrow. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "settings/spelling.h"
#include "settings/values.h"

#include <libgen.h>
#include <sys/stat.h>

/* Whether the option came from a flag or a variable, as opposed to a profile. */
static bool caller_gave(const struct request *request, const char *name)
{
    const struct assignment *winner = request_winner(request, name);
    return layer_of(winner) >= LAYER_VARIABLES && !is_cancelled(winner);
}

static bool caller_gave_read_only(const struct resolved *resolved)
{
    return resolved->settings->read_only && caller_gave(resolved->request, "read-only");
}

static bool caller_confined_job(const struct resolved *resolved)
{
    return caller_gave(resolved->request, "user") || caller_gave_read_only(resolved);
}

/* Refuses a path that leads out of the found profile's folder once symbolic links are followed. A file that
 * does not exist yet is judged by the nearest folder that does. */
static const char *check_path(const struct resolved *resolved, const char *written, bool only_reads)
{
    /* --read-only does not restrict reading, so only --user matters for a path that is just read. */
    if (!(only_reads ? caller_gave(resolved->request, "user") : caller_confined_job(resolved)))
        return NULL;
    struct error ignored;
    struct stat status;
    cleanup_free char *path = path_absolute(resolved->assignment->source.folder, written, &ignored);
    char *existing = path;
    while (existing && lstat(existing, &status) != 0 && errno == ENOENT && !strstr(existing, "/.."))
        existing = dirname(existing);
    if (existing && lstat(existing, &status) != 0)
        existing = dirname(existing);
    cleanup_free char *real = existing ? realpath(existing, NULL) : NULL;
    if (real && path_within(real, resolved->request->found_folder))
        return NULL;
    return "open a path outside its folder under --user or --read-only";
}

const char *allow_always(const struct resolved *resolved)
{
    (void)resolved;
    return NULL;
}

const char *check_input_path(const struct resolved *resolved)
{
    return check_path(resolved, resolved->assignment->value, true);
}

const char *check_output_path(const struct resolved *resolved)
{
    const char *refusal = check_path(resolved, resolved->assignment->value, false);
    /* A placeholder such as %r could expand to the name of a symbolic link that check_path() never saw. */
    if (!refusal && caller_confined_job(resolved) && strchr(resolved->assignment->value, '%'))
        return "use a placeholder in a path under --user or --read-only";
    return refusal;
}

const char *check_volume(const struct resolved *resolved)
{
    const char *value = resolved->assignment->value, *mode = strrchr(value, ':');
    cleanup_free char *source = xstrndup(value, strcspn(value, ":"));
    return check_path(resolved, source, mode && strcasecmp(mode, ":ro") == 0);
}

const char *check_shm(const struct resolved *resolved)
{
    if (resolved->settings->shm.mode == SHM_HOST && caller_gave_read_only(resolved))
        return "open the host's /dev/shm for writing under --read-only";
    return NULL;
}

/* A job that sees the host's processes could reach the host's files through /proc/PID/root. */
const char *check_pid(const struct resolved *resolved)
{
    if (resolved->settings->pid == NAMESPACE_HOST && caller_confined_job(resolved))
        return "share the host's processes under --user or --read-only";
    return NULL;
}

const char *check_seccomp(const struct resolved *resolved)
{
    return resolved->settings->seccomp.mode == SECCOMP_DEFAULT ? NULL : "loosen the system call filter";
}

/* The RLIMIT_* number in NAME=SOFT[:HARD], which read_ulimit() has accepted. */
static int resource_of(const struct assignment *assignment)
{
    cleanup_free char *name = xstrndup(assignment->value, strcspn(assignment->value, "="));
    return word_index(name, ulimit_names);
}

/* Only the hard limit matters, since any job may raise its soft limit that far. */
const char *check_ulimit(const struct resolved *resolved)
{
    const int resource = resource_of(resolved->assignment);
    const struct request *request = resolved->request;
    const struct assignment *end = request->assignments.items + request->assignments.count;
    for (const struct assignment *stronger = resolved->assignment + 1; stronger < end; stronger++)
        if (stronger->option == resolved->option && resource_of(stronger) == resource)
            return NULL; /* the profile's value is not used */
    struct rlimit current;
    if (getrlimit((enum __rlimit_resource)resource, &current) == 0 &&
        resolved->settings->ulimits[resource].value.rlim_max <= current.rlim_max)
        return NULL;
    if (resource == RLIMIT_RTPRIO || resource == RLIMIT_NICE)
        return "allow the job a higher priority";
    return caller_confined_job(resolved) ? "raise a hard limit under --user or --read-only" : NULL;
}

const char *refuse_cap_add(const struct resolved *resolved)
{
    (void)resolved;
    return "add capabilities";
}

bool fail_found_profile(const struct request *request, const struct assignment *assignment,
                        const char *action, struct error *err)
{
    fail(err,
         "a profile that was found, not named, cannot %s; if you trust it, name it with --profile %.400s",
         action, request->profile);
    return fail_at(err, assignment);
}

bool request_check_trust(const struct request *request, const struct settings *settings, struct error *err)
{
    if (request->distrusted && settings->strict)
        return fail(err, "%s", request->distrusted);
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *assignment = &request->assignments.items[i];
        if (!assignment->source.found || !request_uses(request, assignment))
            continue;
        /* read_values() has already refused the options that have no check. */
        const struct run_option *option = assignment->option;
        const struct resolved resolved = {option, request, settings, (const char *)settings + option->field,
                                          assignment};
        const char *refusal = option->found_profile(&resolved);
        if (refusal)
            return fail_found_profile(request, assignment, refusal, err);
    }
    return true;
}

/* Where a path leads is known only inside the finished box, since the profile's own volumes may hold symbolic
 * links. So for two checks this only records the bounds:
 *   - mount_point_make() creates the profile's mount points on the host only within `found_folder`.
 *   - check_workdir() lets the job start outside `workdir_bound` only where its user could go. That bound is
 *     the caller's --workdir as the host resolves it, or else the profile's folder. */
void request_record_bounds(const struct request *request, struct settings *settings)
{
    if (!request->found_folder || !caller_gave(request, "user"))
        return;
    settings->found_folder = xstrdup(request->found_folder);
    settings->workdir_bound = caller_gave(request, "workdir")
                                  ? realpath(settings->workdir, NULL) ?: xstrdup(settings->workdir)
                                  : xstrdup(request->found_folder);
}
