#include "box/inside.h"

#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "box/environment.h"
#include "box/resources.h"
#include "run/terminal.h"

#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Init entered the working folder with the caller's rights, perhaps through a folder that is closed to the
 * job's user. */
static bool check_workdir(const char *bound, struct error *err)
{
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof folder))
        return fail_errno(err, "cannot find the working folder");
    if (path_within(folder, bound) || chdir(folder) == 0)
        return true;
    fail_errno(err, "the job's user cannot enter %.400s, where a profile that was found would start it",
               folder);
    return fail_advising(err, "if you trust the profile, name it with --profile");
}

static bool set_up(const struct inside *inside, struct error *err)
{
    const struct settings *settings = inside->request->settings;
    const struct plan *plan = &inside->box->plan;
    if (setpgid(0, 0) < 0)
        return fail_errno(err, "cannot give the job a process group");
    return (!plan->namespaces.mount || limits_confine(inside->box->limits, err)) &&
           (plan->limits[LIMIT_CPUSET] != BY_AFFINITY ||
            resources_set_affinity(settings->cpuset_cpus, err)) &&
           environment_apply(inside->request, plan, err) && resources_set_ulimits(settings, err) &&
           (settings->thp != THP_OFF || resources_deny_huge_pages(err)) &&
           sandbox_enter(inside->request->sandbox, plan->namespaces.user, err) &&
           (!settings->workdir_bound || check_workdir(settings->workdir_bound, err));
}

static void explain_exec_failure(const char *program, struct error *err)
{
    const bool missing = errno == ENOENT || errno == ENOTDIR;
    fail_errno(err, "cannot run %s", program);
    err->status = missing ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    struct stat status;
    const bool is_here = stat(program, &status) == 0;
    if (is_here && S_ISDIR(status.st_mode))
        fail_advising(err, "that is a folder; name the program in it");
    else if (missing && is_here && strchr(program, '/'))
        fail_advising(err,
                      "the file is there, so its interpreter is missing: check its #! line, also for CRLF");
    else if (missing && is_here)
        fail_advising(err, "a program in this folder is run as ./%s", program);
    else if (missing && strchr(program, ' '))
        fail_advising(err,
                      "pass the command and each argument as separate words, without quotes around them all");
    else if (missing && !strchr(program, '/'))
        fail_advising(err, "it is not on PATH (sudo changes PATH: give the full path)");
    else if (err->errnum == EACCES)
        fail_advising(err, "make it executable with chmod +x, or put its interpreter before it");
}

void inside_become_job(const struct inside *inside)
{
    struct error err;
    close(inside->control);
    if (!set_up(inside, &err))
        inside_give_up(inside, ABILITY_NONE, &err);
    if (inside->box->broker && !broker_attach(inside->box->broker, &err))
        inside_give_up(inside, ABILITY_BROKER, &err);
    /* For when init and the supervisor are killed together. It comes last because a change of user clears it.
     */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!handshake_send(inside->start, &(struct handshake){.progress = JOB_READY}, -1) ||
        !channel_await_nod(inside->start)) {
        fail_errno(&err, "the job lost touch with the supervisor before it began");
        inside_give_up(inside, ABILITY_NONE, &err);
    }

    char *const *command = inside->request->settings->command.items;
    terminal_let_job_ask();
    signals_restore(inside->request->caller_signals);
    execvp(command[0], command);
    explain_exec_failure(command[0], &err);
    inside_give_up(inside, ABILITY_NONE, &err);
}
