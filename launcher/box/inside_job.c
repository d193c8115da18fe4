#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/paths.h"
#include "base/signals.h"
#include "base/text.h"
#include "box/inside.h"
#include "box/privileges/capabilities.h"
#include "settings/spelling.h"

/* Enough for PyTorch to pass a descriptor with every tensor. Far more slows the programs that close them all.
 */
enum { ROOMY_OPEN_FILES = 65536 };

static bool raise_soft_limit(enum __rlimit_resource resource, rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    if (wanted > limit.rlim_max)
        wanted = limit.rlim_max;
    return limit.rlim_cur >= wanted || setrlimit(resource, &(struct rlimit){wanted, limit.rlim_max}) == 0;
}

static bool set_ulimit(enum __rlimit_resource resource, const struct ulimit *ulimit, struct error *err)
{
    struct rlimit current;
    if (setrlimit(resource, &ulimit->value) == 0)
        return true;
    fail_errno(err, "cannot set --ulimit %s", ulimit->name);
    if (err->errnum == EPERM && getrlimit(resource, &current) == 0 &&
        ulimit->value.rlim_max > current.rlim_max)
        fail_advising(err, "ask for at most the hard limit here, which is %llu",
                      (unsigned long long)current.rlim_max);
    return false;
}

/* Scripts for RDMA start with `ulimit -l unlimited`. That takes CAP_SYS_RESOURCE, which root's job is about
 * to lose, so lift the limit now. It gives nothing away, since CAP_IPC_LOCK is exempt from the limit anyway.
 * Where this fails, it fails without the box too. */
static void lift_memlock_for_root(const struct box_request *request)
{
    const struct capability_changes *changes = &request->settings->capabilities;
    const bool keeps_ipc_lock = changes->added & CAPABILITY(CAP_IPC_LOCK) ||
                                !(changes->drop_all || changes->dropped & CAPABILITY(CAP_IPC_LOCK));
    if (sandbox_user(request->sandbox)->uid == 0 && keeps_ipc_lock)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
}

/* Applies --ulimit, and its defaults for the resources that it does not name. */
static bool set_ulimits(const struct settings *settings, struct error *err)
{
    if (!raise_soft_limit(RLIMIT_NOFILE, ROOMY_OPEN_FILES) ||
        !raise_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY))
        return fail_errno(err, "cannot raise the soft limits on open files and locked memory");
    for (enum __rlimit_resource resource = 0; resource < RLIM_NLIMITS; resource++)
        if (settings->ulimits[resource].name && !set_ulimit(resource, &settings->ulimits[resource], err))
            return false;
    return true;
}

static bool set_affinity(const char *list, struct error *err)
{
    struct cpus cpus;
    return cpus_parse_allowed(list, &cpus, err) && (sched_setaffinity(0, sizeof cpus.bits, cpus.bits) == 0 ||
                                                    fail_errno(err, "cannot set the CPU affinity"));
}

/* Works also where the host's mode is `always`, and lasts across fork and exec. */
static bool deny_huge_pages(struct error *err)
{
    /* A kernel without huge pages, such as gVisor, gives EINVAL. */
    return prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L) == 0 || errno == EINVAL ||
           fail_errno(err, "cannot turn huge pages off, so leave out --thp off");
}

/* Init entered the working folder with the caller's rights. If a found profile chose a folder outside
 * `bound`, check that the job's own user could have entered it too. */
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
    lift_memlock_for_root(inside->request);
    return (!plan->namespaces.mount || limits_confine(inside->box->limits, err)) &&
           (plan->limits[LIMIT_CPUSET] != BY_AFFINITY || set_affinity(settings->cpuset_cpus, err)) &&
           environment_apply(inside->request, plan, err) && set_ulimits(settings, err) &&
           (settings->thp != THP_OFF || deny_huge_pages(err)) &&
           sandbox_enter(inside->request->sandbox, plan->namespaces.user, err) &&
           (!settings->workdir_bound || check_workdir(settings->workdir_bound, err));
}

void explain_exec_failure(const char *program, struct error *err)
{
    const bool missing = errno == ENOENT || errno == ENOTDIR;
    fail_errno(err, "cannot run %s", program);
    err->status = missing ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    struct stat status;
    const bool is_here = stat(program, &status) == 0;
    const size_t name = variable_name_length(program);
    if (missing && name > 0 && program[name] == '=')
        fail_advising(err, "to set a variable, put it among trainbox's flags: -e %.*s=VALUE", (int)name,
                      program);
    else if (missing && program[0] == '-')
        fail_advising(err, "flags after -- are added to the profile's `command`, and there is none");
    else if (is_here && S_ISDIR(status.st_mode))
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
        fail_advising(err, "it is not on PATH%s",
                      getenv("SUDO_USER") ? " (sudo changes PATH: give the full path)" : "");
    else if (err->errnum == EACCES)
        fail_advising(err, "make it executable with chmod +x, or put its interpreter before it");
}

/* The supervisor learns from SIGTTIN or SIGTTOU that the job wants the terminal (see run/terminal.h). tmux
 * and `$(...)` leave those ignored, and the job would then get EIO. */
void restore_terminal_stops(void)
{
    if (!signal_is_ignored(SIGTTIN) && !signal_is_ignored(SIGTTOU))
        return;
    cleanup_close int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (terminal >= 0) {
        signal(SIGTTIN, SIG_DFL);
        signal(SIGTTOU, SIG_DFL);
    }
}

void inside_become_job(const struct inside *inside)
{
    struct error err;
    close(inside->channel);
    if (!set_up(inside, &err))
        inside_fail(inside, ABILITY_NONE, &err);
    if (inside->box->broker && !broker_attach(inside->box->broker, &err))
        inside_fail(inside, ABILITY_BROKER, &err);
    /* Kills the job if init dies, in case the supervisor is killed at the same time. A change of user clears
     * this setting, so it comes last. A PID namespace does the same by itself. */
    if (!inside->box->plan.namespaces.pid)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!handshake_send(inside->handshake, &(struct handshake){.kind = JOB_READY}, -1) ||
        !channel_await_go(inside->handshake)) {
        fail_errno(&err, "the job lost touch with the supervisor before it began");
        inside_fail(inside, ABILITY_NONE, &err);
    }

    char *const *command = inside->request->settings->command.items;
    restore_terminal_stops();
    signals_restore(inside->request->caller_signals);
    execvp(command[0], command);
    explain_exec_failure(command[0], &err);
    inside_fail(inside, ABILITY_NONE, &err);
}
