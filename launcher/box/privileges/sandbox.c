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

bool sandbox_settle(const struct sandbox *sandbox, struct error *err)
{
    uint64_t held = 0;
    return capabilities_held(&held, err) &&
           (held == 0 || capabilities_set(sandbox_capabilities(sandbox), sandbox->capabilities.ambient, err));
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

static json_t *filter_to_steps(const struct sock_fprog *filter)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < filter->len; i++) {
        const struct sock_filter *step = &filter->filter[i];
        json_array_append_new(steps,
                              json_pack("[iiiI]", step->code, step->jt, step->jf, (json_int_t)step->k));
    }
    return steps;
}

static bool filter_from_steps(json_t *steps, struct sock_fprog *filter)
{
    if (!json_is_array(steps) || json_array_size(steps) > BPF_MAXINSNS)
        return false;
    filter->len = (uint16_t)json_array_size(steps);
    filter->filter = xcalloc(filter->len, sizeof *filter->filter);
    for (size_t i = 0; i < filter->len; i++) {
        json_int_t code = 0, if_true = 0, if_false = 0, operand = 0;
        if (json_unpack(json_array_get(steps, i), "[IIII]", &code, &if_true, &if_false, &operand) != 0)
            return false;
        filter->filter[i] =
            (struct sock_filter){(uint16_t)code, (uint8_t)if_true, (uint8_t)if_false, (uint32_t)operand};
    }
    return true;
}

#define SANDBOX_FORMAT "{sI sI so sb sb sb sb sI sI sI so so}"

json_t *sandbox_to_json(const struct sandbox *sandbox)
{
    const struct capability_plan *plan = &sandbox->capabilities;
    json_t *groups = json_array();
    for (size_t i = 0; i < sandbox->user.groups.count; i++)
        json_array_append_new(groups, json_integer(sandbox->user.groups.items[i]));
    return json_pack(
        SANDBOX_FORMAT, "uid", (json_int_t)sandbox->user.uid, "gid", (json_int_t)sandbox->user.gid, "groups",
        groups, "changes_user", sandbox->changes_user, "caller_is_root", sandbox->caller_is_root,
        "could_fool_setuid", sandbox->could_fool_setuid, "isolates", sandbox->isolates, "kept",
        (json_int_t)plan->kept, "ambient", (json_int_t)plan->ambient, "bounding", (json_int_t)plan->bounding,
        "deny_list", filter_to_steps(&sandbox->deny_list), "profile", filter_to_steps(&sandbox->profile));
}

struct sandbox *sandbox_from_json(json_t *json)
{
    json_int_t uid = 0, gid = 0, kept = 0, ambient = 0, bounding = 0;
    int changes_user = 0, caller_is_root = 0, could_fool_setuid = 0, isolates = 0;
    json_t *groups = NULL, *deny_list = NULL, *profile = NULL;
    if (json_unpack(json, SANDBOX_FORMAT, "uid", &uid, "gid", &gid, "groups", &groups, "changes_user",
                    &changes_user, "caller_is_root", &caller_is_root, "could_fool_setuid", &could_fool_setuid,
                    "isolates", &isolates, "kept", &kept, "ambient", &ambient, "bounding", &bounding,
                    "deny_list", &deny_list, "profile", &profile) != 0)
        return NULL;
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    *sandbox = (struct sandbox){.user = {.uid = (uid_t)uid, .gid = (gid_t)gid},
                                .changes_user = changes_user,
                                .caller_is_root = caller_is_root,
                                .could_fool_setuid = could_fool_setuid,
                                .isolates = isolates,
                                .capabilities = {.kept = (uint64_t)kept,
                                                 .ambient = (uint64_t)ambient,
                                                 .bounding = (uint64_t)bounding}};
    for (size_t i = 0; i < json_array_size(groups); i++)
        LIST_APPEND(&sandbox->user.groups, (gid_t)json_integer_value(json_array_get(groups, i)));
    if (filter_from_steps(deny_list, &sandbox->deny_list) && filter_from_steps(profile, &sandbox->profile))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}
