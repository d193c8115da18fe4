#include "box/privileges/sandbox.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "box/privileges/capabilities.h"
#include "box/privileges/filter.h"

#include <sys/prctl.h>

struct sandbox {
    struct user user;
    bool changes_user;
    bool caller_is_root;
    bool could_fool_setuid; /* see mounts_could_fool_setuid() */
    bool isolates;          /* the job could escape a restriction by mounting or unmounting */
    struct capability_plan capabilities;
    struct sock_fprog deny_list; /* empty with --seccomp off */
    struct sock_fprog profile;   /* empty without --seccomp FILE */
};

static bool find_user(const char *request, uint64_t held, struct user *user, struct error *err)
{
    if (!user_find(request, "/etc", user, err))
        return fail_within(err, "--user %s", request);
    if ((user->uid != geteuid() && !(held & CAPABILITY(CAP_SETUID))) ||
        (user->gid != getegid() && !(held & CAPABILITY(CAP_SETGID))))
        return fail(err,
                    "--user %s: changing user or group takes CAP_SETUID and CAP_SETGID; run as root, or give "
                    "the flag to the container instead",
                    request);
    return true;
}

/* A volume over /etc could make su accept a forged password file. So could a tmpfs there, which the job can
 * fill, but we take it that the caller's own is not meant for that. */
static bool mounts_could_fool_setuid(const struct settings *settings)
{
    for (size_t i = 0; i < settings->tmpfs.count; i++)
        if (settings->tmpfs.items[i].found && settings->found_folder)
            return true;
    return settings->volumes.count > 0;
}

static bool prepare(const struct settings *settings, struct sandbox *sandbox, struct error *err)
{
    uint64_t held = 0;
    if (!capabilities_held(&held, err))
        return false;
    sandbox->user = (struct user){.uid = geteuid(), .gid = getegid()};
    sandbox->caller_is_root = sandbox->user.uid == 0;
    sandbox->changes_user = settings->user != NULL;
    sandbox->could_fool_setuid = sandbox->changes_user && mounts_could_fool_setuid(settings);
    sandbox->isolates = settings->read_only || settings->network == NETWORK_NONE ||
                        settings->volumes.count > 0 || settings->tmpfs.count > 0 ||
                        settings->capabilities.drop_all;
    if (sandbox->changes_user && !find_user(settings->user, held, &sandbox->user, err))
        return false;
    if (!capabilities_plan(&settings->capabilities, held, sandbox->caller_is_root, sandbox->user.uid == 0,
                           &sandbox->capabilities, err))
        return false;
    if (settings->seccomp.mode != SECCOMP_OFF)
        filter_default(sandbox->capabilities.asked, &sandbox->deny_list);
    return settings->seccomp.mode != SECCOMP_FILE ||
           filter_from_file(settings->seccomp.file, sandbox->capabilities.kept, &sandbox->profile, err);
}

bool sandbox_prepare(const struct settings *settings, struct sandbox **sandbox, struct error *err)
{
    *sandbox = xcalloc(1, sizeof **sandbox);
    if (prepare(settings, *sandbox, err))
        return true;
    sandbox_free(*sandbox);
    *sandbox = NULL;
    return false;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    user_free(&sandbox->user);
    filter_free(&sandbox->deny_list);
    filter_free(&sandbox->profile);
    free(sandbox);
}

const struct user *sandbox_user(const struct sandbox *sandbox)
{
    return &sandbox->user;
}

uint64_t sandbox_capabilities(const struct sandbox *sandbox)
{
    return sandbox->user.uid == 0 ? sandbox->capabilities.kept : sandbox->capabilities.ambient;
}

/* Whether loading the deny list gains anything. Without CAP_SYS_ADMIN the kernel already refuses the listed
 * calls. And if an ordinary user's box only has its own /dev/shm, the job can do nothing that the user could
 * not do outside it. */
static bool deny_list_protects(const struct sandbox *sandbox, uint64_t held, bool in_user_namespace)
{
    return sandbox->deny_list.len > 0 && held & CAPABILITY(CAP_SYS_ADMIN) &&
           (!in_user_namespace || sandbox->caller_is_root || sandbox->isolates);
}

static bool forbid_new_privileges(struct error *err)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 || fail_errno(err, "cannot set no_new_privs");
}

bool sandbox_enter(const struct sandbox *sandbox, bool in_user_namespace, struct error *err)
{
    const struct capability_plan *plan = &sandbox->capabilities;
    uint64_t held = 0;
    if (!capabilities_held(&held, err))
        return false;
    const struct sock_fprog *filter = sandbox->profile.len > 0 ? &sandbox->profile
                                      : deny_list_protects(sandbox, held, in_user_namespace)
                                          ? &sandbox->deny_list
                                          : NULL;

    /* An exec gives root all the capabilities of the bounding set again. If we cannot reduce that set,
     * no_new_privs prevents this. But it also breaks sudo, so where possible the filter is loaded with
     * CAP_SYS_ADMIN instead of with no_new_privs. */
    const bool bounded = capabilities_bound(plan->bounding);
    if (!bounded && held & CAPABILITY(CAP_SETPCAP))
        return fail_errno(err, "cannot drop capabilities from the bounding set");
    const bool no_new_privs =
        !bounded || sandbox->could_fool_setuid || (filter && !(held & CAPABILITY(CAP_SYS_ADMIN)));
    if (no_new_privs && !forbid_new_privileges(err))
        return false;
    if (sandbox->changes_user && !user_become(&sandbox->user, err))
        return false;

    /* The filter is loaded last, so that a seccomp profile need not allow the calls above. CAP_SYS_ADMIN is
     * kept for that, and is lost at the exec. */
    const uint64_t until_exec = filter && !no_new_privs ? CAPABILITY(CAP_SYS_ADMIN) : 0;
    if (held != 0 && !capabilities_set(sandbox_capabilities(sandbox) | until_exec, plan->ambient, err))
        return false;
    return !filter || filter_load(filter, err);
}

bool sandbox_restrain_init(const struct sandbox *sandbox, bool in_user_namespace, struct error *err)
{
    uint64_t held = 0;
    if (!capabilities_held(&held, err))
        return false;
    if (held == 0)
        return true;
    if (!forbid_new_privileges(err))
        return false;
    /* Init keeps more capabilities than the job, so the job can trace it only if it has CAP_SYS_PTRACE. In
     * that case init loads the deny list too, or the job could make the denied calls through it. */
    const uint64_t kept = sandbox->capabilities.kept;
    if (kept & CAPABILITY(CAP_SYS_PTRACE) && deny_list_protects(sandbox, held, in_user_namespace) &&
        !filter_load(&sandbox->deny_list, err))
        return false;
    const uint64_t needed = CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_DAC_OVERRIDE);
    return capabilities_set(held & (kept | needed), 0, err);
}
