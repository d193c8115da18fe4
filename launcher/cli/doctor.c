/* `trainbox doctor` builds a real box for each feature, and takes it down before anything runs in it. */
#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "box/mechanisms.h"

#include <sched.h>
#include <stdio.h>

static const char usage[] =
    "Usage: trainbox doctor [--json]\n"
    "\n"
    "Shows, for each feature, the mechanism that a run would get here, why not a better one, and what would\n"
    "unlock it. Run it as the same user, and in the same container or batch job, as your training.\n"
    "\n"
    "Examples:\n"
    "  trainbox doctor\n"
    "  trainbox doctor --json | jq -r .shm.mechanism\n";

/* One flag to try, and the abilities that its best mechanism takes. */
static const struct trial {
    const char *name, *flag, *value;
    enum feature feature;
    enum ability ability;
    bool needs_namespaces;
} trials[] = {
    {"shm", "--shm", "15g", FEATURE_SHM, ABILITY_TMPFS, true},
    {"memory", "--memory", "1g", FEATURE_MEMORY, ABILITY_CGROUP + LIMIT_MEMORY, false},
    {"pids", "--pids-limit", "1000", FEATURE_PIDS, ABILITY_CGROUP + LIMIT_PIDS, false},
    {"cpus", "--cpus", "0.5", FEATURE_CPUS, ABILITY_CGROUP + LIMIT_CPUS, false},
    {"cpuset", "--cpuset-cpus", NULL, FEATURE_CPUSET, ABILITY_CGROUP + LIMIT_CPUSET, false},
    {"reaping", "--shm", "auto", FEATURE_REAPING, ABILITY_PID, true},
    {"network", "--network", "none", FEATURE_NETWORK, ABILITY_NETWORK, true},
};

struct finding {
    const char *mechanism;
    struct text why, fix;
};

static bool file_says(const char *path, uint64_t expected)
{
    uint64_t value = 0;
    return read_number(AT_FDCWD, path, &value) && value == expected;
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           getenv("KUBERNETES_SERVICE_HOST") || getenv("container");
}

static const char *namespace_fix(enum feature feature)
{
    if (in_container() && feature == FEATURE_SHM)
        return "start the container with `docker run --shm-size 15g`, or in Kubernetes mount an emptyDir "
               "volume "
               "with `medium: Memory` on /dev/shm";
    if (in_container())
        return "start the container with `--cap-add SYS_ADMIN --security-opt apparmor=unconfined`, or in "
               "Podman "
               "with `--security-opt unmask=ALL`";
    if (file_says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1))
        return "run as root, or have an administrator run `sysctl "
               "kernel.apparmor_restrict_unprivileged_userns=0`";
    if (file_says("/proc/sys/kernel/unprivileged_userns_clone", 0))
        return "run as root, or have an administrator run `sysctl kernel.unprivileged_userns_clone=1`";
    if (file_says("/proc/sys/user/max_user_namespaces", 0))
        return "run as root, or have an administrator run `sysctl user.max_user_namespaces=15000`";
    return "run as root, outside any sandbox: `sudo trainbox run -u \"$USER\" ...`";
}

static const char *cgroup_fix(const struct trial *trial)
{
    if (in_container())
        return "set the limit on the container, with the same flag of `docker run` or a pod's "
               "resources.limits";
    if (trial->feature == FEATURE_CPUSET)
        return "run as root, or have an administrator add `Delegate=cpuset cpu memory pids` to user@.service";
    return "run as root, or in a delegated group: `systemd-run --user --scope -p Delegate=yes trainbox run "
           "...`";
}

static void explain(const struct trial *trial, const struct host *host, struct finding *finding)
{
    const bool no_namespaces = !host_allows(host, ABILITY_MOUNT) && !host_allows(host, ABILITY_USERNS);
    const char *refusal =
        host->refusals[trial->needs_namespaces && no_namespaces ? ABILITY_USERNS : trial->ability];
    if (!refusal)
        return;
    text_append_printable(&finding->why, refusal);
    if (trial->feature == FEATURE_SHM && !host_allows(host, ABILITY_BROKER)) {
        text_printf(&finding->why, "; ");
        text_append_printable(&finding->why, host->refusals[ABILITY_BROKER]);
    }
    text_printf(&finding->fix, "%s",
                trial->needs_namespaces ? namespace_fix(trial->feature) : cgroup_fix(trial));
}

/* Flags alone decide: the caller's variables and profile are about a job, not about this machine. */
static bool load_trial(const struct trial *trial, struct settings *settings, struct error *err)
{
    CLEANUP(strings_free) struct strings words = {0};
    cleanup_free char *own_cpu = xasprintf("%d", sched_getcpu());
    const char *const flags[] = {"--profile=none", "--shm=host", trial->flag,
                                 trial->value ? trial->value : own_cpu};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (i != 1 || !equal(trial->flag, "--shm"))
            strings_add(&words, flags[i]);
    bool help = false;
    return settings_load(words.items, enclosing_memory, settings, &help, err);
}

static bool examine(const struct trial *trial, const struct caller_signals *signals, struct finding *finding,
                    struct error *err)
{
    CLEANUP(settings_free) struct settings settings = {0};
    CLEANUP(host_free) struct host host = {0};
    struct sandbox *sandbox = NULL;
    if (!load_trial(trial, &settings, err) || !host_read(&settings, &host, err) ||
        !sandbox_prepare(&settings, &sandbox, err))
        return false;
    struct box box;
    struct error refusal;
    const bool built =
        box_build(&(struct box_request){&settings, sandbox, signals, "doctor", 1}, &host, &box, &refusal);
    finding->mechanism = built ? feature_mechanism(&box, trial->feature) : "unavailable";
    if (built && trial->feature == FEATURE_NETWORK)
        finding->mechanism = "network namespace";
    explain(trial, &host, finding);
    if (built && trial->feature == FEATURE_REAPING && !box.plan.namespaces.pid && finding->why.length == 0) {
        text_printf(&finding->why, "a plain run has no need of the namespace here");
        text_printf(&finding->fix, "pass --pid private");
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
        text_printf(&finding->fix, "as root: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled");
    }
}

/* Adds the finding to `json`, or prints it if there is none, and frees it. */
static void present(const char *name, const char *flag, struct finding *finding, json_t *json)
{
    if (json) {
        json_object_set_new(json, name,
                            json_pack("{ss so so}", "mechanism", finding->mechanism, "why",
                                      json_from_text(finding->why.data), "fix",
                                      json_from_text(finding->fix.data)));
    } else {
        printf("%-8s %-15s %s\n", name, flag, finding->mechanism);
        if (finding->why.length > 0)
            printf("    why: %s\n", finding->why.data);
        if (finding->fix.length > 0)
            printf("    fix: %s\n", finding->fix.data);
    }
    text_free(&finding->why);
    text_free(&finding->fix);
}

static bool examine_all(json_t *json, struct error *err)
{
    struct caller_signals signals;
    settings_unset_variables();
    if (!signals_block_all(&signals, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct finding finding = {0};
        if (!examine(&trials[i], &signals, &finding, err))
            return false;
        present(trials[i].name, trials[i].feature == FEATURE_REAPING ? "--pid" : trials[i].flag, &finding,
                json);
    }
    signals_restore(&signals);
    struct finding finding = {0};
    examine_huge_pages(&finding);
    present("thp", "--thp", &finding, json);
    return true;
}

int command_doctor(char *const *argv, struct error *err)
{
    if (argv[0] && (equal(argv[0], "--help") || equal(argv[0], "-h"))) {
        fputs(usage, stdout);
        return 0;
    }
    const bool as_json = argv[0] && equal(argv[0], "--json");
    if (argv[as_json]) {
        fail(err, "doctor does not take %s; its only flag is --json", argv[as_json]);
        return COMMAND_FAILED;
    }
    json_auto_t *json = as_json ? json_object() : NULL;
    if (!examine_all(json, err))
        return COMMAND_FAILED;
    if (json)
        json_print(json);
    return 0;
}
