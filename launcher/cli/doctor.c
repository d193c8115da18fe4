/* `trainbox doctor` builds a real box for each feature, and takes it down before anything runs in it. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "box/box.h"
#include "box/privileges/voided.h"
#include "cli/commands.h"
#include "cli/doctor_gpus.h"
#include "verdict/explanation.h"

static bool file_says(const char *path, uint64_t expected)
{
    uint64_t value = 0;
    return read_number(AT_FDCWD, path, &value) && value == expected;
}

static bool in_container(void)
{
    return host_privilege() == IN_CONTAINER;
}

/* These two say what would unlock a mechanism that was refused. They guess from files and variables, which is
 * good enough for advice alone. */
static const char *namespace_fix(enum feature feature)
{
    if (in_container() && feature == FEATURE_SHM)
        return "start the container with `docker run --shm-size 15g`, or in Kubernetes mount an emptyDir "
               "volume with `medium: Memory` on /dev/shm";
    if (in_container())
        return "start the container with `--cap-add SYS_ADMIN --security-opt apparmor=unconfined`, or in "
               "Podman with `--security-opt unmask=ALL`";
    if (file_says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1))
        return "run as root, or have an administrator run `sysctl "
               "kernel.apparmor_restrict_unprivileged_userns=0`";
    if (file_says("/proc/sys/kernel/unprivileged_userns_clone", 0))
        return "run as root, or have an administrator run `sysctl kernel.unprivileged_userns_clone=1`";
    if (file_says("/proc/sys/user/max_user_namespaces", 0))
        return "run as root, or have an administrator run `sysctl user.max_user_namespaces=15000`";
    return "run as root, outside any sandbox: `sudo trainbox run -u \"$USER\" ...`";
}

static const char *cgroup_fix(enum feature feature)
{
    if (in_container())
        return "set the limit on the container, with the same flag of `docker run` or a pod's "
               "resources.limits";
    if (feature == FEATURE_CPUSET)
        return "run as root, or have an administrator add `Delegate=cpuset cpu memory pids` to user@.service";
    return "run as root, or in a delegated group: `systemd-run --user --scope -p Delegate=yes trainbox run "
           "...`";
}

static const char help[] =
    "Usage: trainbox doctor [--json]\n"
    "\n"
    "Shows, for each feature, the mechanism that a run would get here, why not a better one, and what would\n"
    "unlock it. Run it as the same user, and in the same container or batch job, as your training.\n"
    "It also lists the GPUs and who holds memory on them, leftovers of dead jobs included.\n"
    "\n"
    "Examples:\n"
    "  trainbox doctor\n"
    "  trainbox doctor --json | jq -r .shm.mechanism\n";

/* A feature to try, and the ability that its best mechanism takes. */
static const struct trial {
    enum feature feature;
    const char *flag;
    enum ability ability;
} trials[] = {
    {FEATURE_SHM, "--shm", ABILITY_TMPFS},
    {FEATURE_MEMORY, "--memory", ABILITY_CGROUP + LIMIT_MEMORY},
    {FEATURE_PIDS, "--pids-limit", ABILITY_CGROUP + LIMIT_PIDS},
    {FEATURE_CPUS, "--cpus", ABILITY_CGROUP + LIMIT_CPUS},
    {FEATURE_CPUSET, "--cpuset-cpus", ABILITY_CGROUP + LIMIT_CPUSET},
    {FEATURE_REAPING, "--pid", ABILITY_PID},
    {FEATURE_NETWORK, "--network", ABILITY_NETWORK},
};

struct finding {
    const char *mechanism;
    struct text why;
    const char *fix; /* or NULL */
};

/* Settings that ask for this feature alone. The caller's variables and profile are about a job, not about
 * this machine. */
static void ask_for(enum feature feature, struct settings *settings)
{
    settings_defaults(settings);
    settings->shm.mode = SHM_HOST;
    switch (feature) {
    case FEATURE_SHM:
        settings->shm.mode = SHM_SIZED;
        settings->shm.size = 15 * GIB;
        break;
    case FEATURE_MEMORY:
        settings->memory = GIB;
        settings->swap = 0;
        break;
    case FEATURE_PIDS:
        settings->pids_limit = 1000;
        break;
    case FEATURE_CPUS:
        settings->cpus = 0.5;
        break;
    case FEATURE_CPUSET:
        settings->cpuset_cpus = xasprintf("%d", sched_getcpu());
        break;
    case FEATURE_NETWORK:
        settings->network = NETWORK_NONE;
        break;
    default: /* reaping, as a plain run gets it */
        settings->shm.mode = SHM_AUTO;
    }
}

static void explain(const struct trial *trial, const struct host *host, struct finding *finding)
{
    const bool needs_namespaces = trial->ability < ABILITY_CGROUP;
    const bool no_namespaces = !host_allows(host, ABILITY_MOUNT) && !host_allows(host, ABILITY_USERNS);
    const char *refusal = host->refusals[needs_namespaces && no_namespaces ? ABILITY_USERNS : trial->ability];
    if (!refusal && trial->feature == FEATURE_SHM && !equal(finding->mechanism, "tmpfs") &&
        host->voided.granted)
        refusal = "a tmpfs takes a user namespace here, in which the job would lose capabilities";
    if (!refusal)
        return;
    text_append_printable(&finding->why, refusal);
    if (trial->feature == FEATURE_SHM && !host_allows(host, ABILITY_BROKER)) {
        text_printf(&finding->why, "; ");
        text_append_printable(&finding->why, host->refusals[ABILITY_BROKER]);
    }
    finding->fix = needs_namespaces ? namespace_fix(trial->feature) : cgroup_fix(trial->feature);
}

static bool examine(const struct trial *trial, const struct caller_signals *signals, struct finding *finding,
                    struct error *err)
{
    CLEANUP(settings_free) struct settings settings = {0};
    CLEANUP(host_free) struct host host = {0};
    struct sandbox *sandbox = NULL;
    ask_for(trial->feature, &settings);
    if (!host_read(&settings, &host, err) || !sandbox_prepare(&settings, &sandbox, err))
        return false;
    host.voided = voided_find(sandbox_capabilities(sandbox), &settings);
    struct box box;
    struct error refusal;
    const bool built =
        box_build(&(struct box_request){&settings, sandbox, signals, "doctor", 1, &(struct keeper){0}, NULL},
                  &host, &box, &refusal);
    finding->mechanism = built ? feature_mechanism(&box, trial->feature) : "unavailable";
    if (built && trial->feature == FEATURE_NETWORK)
        finding->mechanism = "network namespace";
    explain(trial, &host, finding);
    if (built && trial->feature == FEATURE_REAPING && !box.plan.namespaces.pid && finding->why.length == 0) {
        text_printf(&finding->why, "a plain run has no need of the namespace here");
        finding->fix = "pass --pid private";
    }
    if (built)
        box_destroy(&box);
    else if (finding->why.length == 0)
        text_append_printable(&finding->why, refusal.message);
    sandbox_free(sandbox);
    return true;
}

static void examine_huge_pages(struct finding *finding)
{
    char mode[128];
    const bool built_in =
        read_into(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/enabled", mode, sizeof mode);
    finding->mechanism = strstr(mode, "[always]")    ? "always"
                         : strstr(mode, "[madvise]") ? "madvise"
                                                     : "unavailable";
    if (!built_in) {
        text_printf(&finding->why, "this kernel shows no transparent huge pages");
    } else if (equal(finding->mechanism, "unavailable")) {
        text_printf(&finding->why, "transparent huge pages are turned off");
        finding->fix = "as root: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled";
    }
}

/* RDMA pins its buffers, which takes far more than the few megabytes that Linux allows by default. */
static void examine_memlock(struct finding *finding)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const bool is_exempt = geteuid() == 0 && !in_container();
    finding->mechanism = limit.rlim_max == RLIM_INFINITY || is_exempt ? "unlimited" : "limited";
    if (equal(finding->mechanism, "unlimited") || limit.rlim_max >= GIB)
        return;
    text_printf(&finding->why, "the hard limit on locked memory is %s, too little for InfiniBand or RoCE",
                format_size(limit.rlim_max).text);
    finding->fix = memlock_fix(host_privilege());
}

/* Adds the finding to `json`, or prints it if there is none, and frees it. */
static void present(const char *name, const char *flag, struct finding *finding, json_t *json)
{
    if (json) {
        json_object_set_new(json, name,
                            json_pack("{ss so so}", "mechanism", finding->mechanism, "why",
                                      json_from_text(finding->why.data), "fix",
                                      json_from_text(finding->fix)));
    } else {
        printf("%-8s %-15s %s\n", name, flag, finding->mechanism);
        if (finding->why.length > 0)
            printf("    why: %s\n", finding->why.data);
        if (finding->fix)
            printf("    fix: %s\n", finding->fix);
    }
    text_free(&finding->why);
}

static void present_gpus(json_t *json)
{
    struct gpu_finding gpus = {0};
    doctor_examine_gpus(&gpus);
    present("gpus", "--gpus", &(struct finding){gpus.mechanism, gpus.why, gpus.fix}, json);
    if (json)
        json_object_update(json_object_get(json, "gpus"), gpus.fields);
    else
        fputs(text_string(&gpus.lines), stdout);
    json_decref(gpus.fields);
    text_free(&gpus.lines);
}

static bool examine_all(json_t *json, struct error *err)
{
    struct caller_signals signals;
    if (!signals_block_all(&signals, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct finding finding = {0};
        if (!examine(&trials[i], &signals, &finding, err))
            return false;
        present(feature_name(trials[i].feature), trials[i].flag, &finding, json);
    }
    signals_restore(&signals);
    struct finding finding = {0};
    examine_huge_pages(&finding);
    present("thp", "--thp", &finding, json);
    finding = (struct finding){0};
    examine_memlock(&finding);
    present("memlock", "--ulimit", &finding, json);
    present_gpus(json);
    return true;
}

int command_doctor(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    bool as_json = false;
    if (!read_arguments("doctor", argv, (struct flag[]){{"--json", .is_given = &as_json}, {0}}, NULL, err))
        return COMMAND_FAILED;
    json_auto_t *json = as_json ? json_object() : NULL;
    if (!examine_all(json, err))
        return COMMAND_FAILED;
    if (json)
        json_print(json);
    return 0;
}
