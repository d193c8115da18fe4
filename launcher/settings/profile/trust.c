/* What a profile may not do when it was merely found: it may have come with a repository that the caller has
 * only cloned, or lie in a folder far above. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/request.h"

#include <libgen.h>
#include <sys/stat.h>

/* Follows links. A file that does not exist yet is where its folder is. */
static bool stays_within(const char *folder, const struct assignment *assignment)
{
    const char *end = option_id(assignment->option) == OPTION_VOLUME ? ":" : "";
    cleanup_free char *written = xstrndup(assignment->value, strcspn(assignment->value, end));
    struct error ignored;
    struct stat status;
    cleanup_free char *path = path_absolute(assignment->source.folder, written, &ignored);
    cleanup_free char *real = path ? realpath(lstat(path, &status) == 0 ? path : dirname(path), NULL) : NULL;
    return real && path_within(real, folder);
}

static bool is_read_only_volume(const struct assignment *assignment)
{
    const char *mode = strrchr(assignment->value, ':');
    return option_id(assignment->option) == OPTION_VOLUME && mode && strcasecmp(mode, ":ro") == 0;
}

static bool caller_gave(const struct request *request, enum option_id id)
{
    return layer_of(request_winner(request, id)) >= LAYER_VARIABLES;
}

/* A job can ordinarily touch whatever its caller can, so no path in a profile gives it more. With --user or
 * --read-only it cannot, while trainbox still opens those paths with the caller's rights. And a job that
 * shares the host's PIDs could reach the host's files through another process. */
static const char *undoes_confinement(const struct request *request, const struct settings *settings,
                                      const struct assignment *assignment)
{
    const enum option_id id = option_id(assignment->option);
    const bool other_user = caller_gave(request, OPTION_USER);
    const bool read_only = settings->read_only && caller_gave(request, OPTION_READ_ONLY);
    if (!other_user && !read_only)
        return NULL;
    if (id == OPTION_SHM && settings->shm.mode == SHM_HOST && read_only)
        return "open the host's /dev/shm for writing under --read-only";
    if (id == OPTION_PID && settings->pid == NAMESPACE_HOST)
        return "share the host's processes under --user or --read-only";
    const bool only_reads = id == OPTION_ENV_FILE || is_read_only_volume(assignment);
    const bool opens_path = only_reads ? other_user : id == OPTION_VOLUME || id == OPTION_REPORT;
    if (opens_path && !stays_within(request->found_folder, assignment))
        return "open a path outside its folder under --user or --read-only";
    /* The name that it expands to could be a link, which the check above did not see. */
    if (id == OPTION_REPORT && strchr(assignment->value, '%'))
        return "use a placeholder in a path under --user or --read-only";
    return NULL;
}

/* NULL if the assignment is harmless. */
static const char *loosening(const struct request *request, const struct settings *settings,
                             const struct assignment *assignment)
{
    if (option_id(assignment->option) == OPTION_CAP_ADD)
        return "add capabilities";
    if (option_id(assignment->option) == OPTION_SECCOMP && settings->seccomp.mode != SECCOMP_DEFAULT)
        return "loosen the system call filter";
    return undoes_confinement(request, settings, assignment);
}

bool request_check_trust(const struct request *request, const struct settings *settings, struct error *err)
{
    if (request->distrusted && settings->strict)
        return fail(err, "%s", request->distrusted);
    for (size_t i = 0; i < request->assignments.count; i++) {
        const struct assignment *assignment = &request->assignments.items[i];
        if (!assignment->source.found || !request_uses(request, assignment))
            continue;
        const char *deed = loosening(request, settings, assignment);
        if (!deed)
            continue;
        fail(err,
             "a profile that was found, not named, cannot %s; if you trust it, name it with --profile %.400s",
             deed, request->profile);
        return fail_at(err, assignment);
    }
    return true;
}

/* Its `workdir`, or a link in a volume that covers the working folder, can lead anywhere, and only the built
 * box shows where. A folder that the caller named is the bound as the host resolves it, if it is there. */
void request_bound_workdir(const struct request *request, struct settings *settings)
{
    if (!request->found_folder || !caller_gave(request, OPTION_USER))
        return;
    settings->workdir_bound = caller_gave(request, OPTION_WORKDIR)
                                  ? realpath(settings->workdir, NULL) ?: xstrdup(settings->workdir)
                                  : xstrdup(request->found_folder);
}
