/* The plan's decision table. */
#include "plan/plan.h"
#include "base/cleanup.h"
#include "base/format.h"
#include "base/text.h"

#include <criterion/criterion.h>
#include <linux/capability.h>

#define NO(ability) (1U << (ability))
#define NO_CGROUPS (((1U << LIMIT_COUNT) - 1) << ABILITY_CGROUP)
#define USER (NO(ABILITY_MOUNT) | NO_CGROUPS)
#define UNPRIVILEGED (USER | NO(ABILITY_USERNS))
/* Not a refusal: the job holds IPC_LOCK, which a user namespace would void. */
#define PINS_MEMORY NO(ABILITY_COUNT)

static const struct row {
    const char *flags;
    unsigned refused;
    uint64_t shm_mib;   /* of the existing /dev/shm */
    const char *result; /* the plan in words, or part of the error */
    const char *warning;
    uint32_t node_ranks;
} rows[] = {
    {"", 0, 4096, "mount pid", NULL, 0},
    {"", 0, 64, "mount pid ipc tmpfs 8 GiB huge", NULL, 0},
    {"--shm host", 0, 64, "mount pid", NULL, 0},
    {"--shm host --pid host", 0, 64, "", NULL, 0},
    {"--shm 15g --thp off --ipc host", 0, 4096, "mount pid tmpfs 15 GiB", NULL, 0},
    {"--shm 32g", 0, 64, "mount pid ipc tmpfs 32 GiB huge", NULL, 0},
    {"--shm 1g", NO(ABILITY_HUGE_TMPFS) | NO(ABILITY_IPC), 64, "mount pid tmpfs 1 GiB", NULL, 0},
    {"--memory 100m", 0, 64, "mount pid cgroup cgroup", NULL, 0},
    {"--memory 1g --pid host", 0, 4096, "mount cgroup cgroup", NULL, 0},
    {"--shm 1g --memory 300m", 0, 64, "mount pid ipc tmpfs 1 GiB huge cgroup cgroup", "more than the memory",
     0},
    {"--memory 1g --swap 1g", 0, 4096, "mount pid cgroup cgroup", "no swap", 0},
    {"--memory 1g", NO(ABILITY_CGROUP + LIMIT_SWAP), 4096, "mount pid cgroup", NULL, 0},
    {"--read-only", 0, 4096, "mount pid ipc tmpfs 8 GiB huge", NULL, 0},
    {"--read-only", NO(ABILITY_TMPFS), 4096, "--read-only: refused", NULL, 0},
    {"--userns private", 0, 4096, "user mount pid", NULL, 0},
    {"--userns private", NO(ABILITY_USERNS), 4096, "--userns private is not possible", NULL, 0},
    {"--shm 1g", NO(ABILITY_TMPFS), 64, "broker 1 GiB", "a broker serves", 0},
    {"--shm 1g --pid private", NO(ABILITY_TMPFS), 64, "does not work with --pid private", NULL, 0},

    {"", USER, 4096, "", NULL, 0},
    {"", USER, 64, "user mount pid ipc tmpfs 8 GiB huge", NULL, 0},
    {"--shm 1g", USER | NO(ABILITY_PID), 64, "user mount ipc tmpfs 1 GiB huge", NULL, 0},
    {"--pid private", USER | NO(ABILITY_PID), 64, "--pid private is not possible", NULL, 0},
    {"--network none", USER, 4096, "user mount pid network", NULL, 0},
    {"--shm 1g --userns host", USER, 64, "broker 1 GiB", "a broker serves", 0},
    {"--memory 1g", NO(ABILITY_MOUNT), 4096, "cgroup cgroup", "can change its own limits", 0},
    {"--memory 1g --strict", NO(ABILITY_MOUNT), 4096, "can change its own limits", NULL, 0},
    {"--memory 1g --user 4242", NO(ABILITY_MOUNT), 4096, "cgroup cgroup", NULL, 0},

    {"", PINS_MEMORY, 64, "mount pid ipc tmpfs 8 GiB huge", NULL, 0},
    {"", USER | PINS_MEMORY, 4096, "", NULL, 0},
    {"", USER | PINS_MEMORY, 64, "broker 8 GiB", "would lose IPC_LOCK", 0},
    {"--shm 4g", USER | PINS_MEMORY, 4096, "", "shares the existing", 0},
    {"", USER | PINS_MEMORY | NO(ABILITY_BROKER), 64, "user mount pid ipc tmpfs 8 GiB huge", "loses IPC_LOCK",
     0},
    {"--pid private", USER | PINS_MEMORY, 64, "user mount pid ipc tmpfs 8 GiB huge", "loses IPC_LOCK", 0},

    {"", UNPRIVILEGED, 4096, "", NULL, 0},
    {"", UNPRIVILEGED, 64, "broker 8 GiB", "still have only 64 MiB", 0},
    {"--shm 4g", UNPRIVILEGED, 4096, "", "shares the existing", 0},
    {"--shm 15g", UNPRIVILEGED | NO(ABILITY_BROKER), 64, "docker run --shm-size 15g", NULL, 0},
    {"", UNPRIVILEGED | NO(ABILITY_BROKER), 64, "", "medium: Memory", 0},
    {"--strict", UNPRIVILEGED, 64, "--strict refuses", NULL, 0},
    {"--strict", UNPRIVILEGED, 4096, "", NULL, 0},
    {"--memory 1g --pids-limit 99", UNPRIVILEGED, 4096, "watchdog watchdog watchdog", "--memory and --pids",
     0},
    {"--cpus 1", UNPRIVILEGED, 4096, "--cpuset-cpus works", NULL, 0},
    {"--cpuset-cpus 0", UNPRIVILEGED, 4096, "affinity", "affinity", 0},
    {"--read-only", UNPRIVILEGED, 4096, "--read-only is not possible", NULL, 0},

    {"", 0, 4096, "", NULL, 2},
    {"--shm 2g", 0, 4096, "", NULL, 2},
    {"--shm 15g", 0, 4096, "the ranks on this node must share it", NULL, 2},
    {"", 0, 64, "", "the ranks on this node must share it", 2},

    {"--threads 3", UNPRIVILEGED, 4096, "3 threads", NULL, 0},
    {"--threads auto --pid host", 0, 4096, "6 threads", NULL, 0},
    {"--threads auto", 0, 4096, "3 threads", NULL, 2},
    {"--threads auto --pid host --cpus 0.5", 0, 4096, "mount cgroup 1 threads", NULL, 0},
    {"--threads auto --pid host --cpuset-cpus 0-2,8", 0, 4096, "mount cgroup 4 threads", NULL, 0},
    {"--threads auto --pid host --cpuset-cpus 0-31", 0, 4096, "mount cgroup 6 threads", NULL, 0},
    {"--threads auto --pid host torchrun", 0, 4096, "", NULL, 0},
    {"--threads auto --pid host uv run /opt/bin/torchrun a.py", 0, 4096, "", NULL, 0},
    {"--threads auto --pid host python3 -u -m torch.distributed.run a.py", 0, 4096, "", NULL, 0},
    {"--threads auto --pid host sh -c python a.py&&torchrun b.py", 0, 4096, "", NULL, 0},
    {"--threads auto --pid host python no_torchrun.py", 0, 4096, "6 threads", NULL, 0},
    {"--threads auto --pid host ./a.py --out runs/torchrun", 0, 4096, "6 threads", NULL, 0},
    {"--threads auto --pid host python -m train --like torchrun", 0, 4096, "6 threads", NULL, 0},
    {"--threads auto --pid host train --out=runs/torchrun", 0, 4096, "6 threads", NULL, 0},
};

static void describe(const struct plan *plan, struct text *words)
{
    static const char *const limits[] = {"", " cgroup", " watchdog", " affinity"};
    text_printf(words, "%s%s%s%s%s", plan->namespaces.user ? " user" : "",
                plan->namespaces.mount ? " mount" : "", plan->namespaces.pid ? " pid" : "",
                plan->namespaces.ipc ? " ipc" : "", plan->namespaces.network ? " network" : "");
    if (plan->shm.mechanism != SHM_EXISTING)
        text_printf(words, " %s %s%s", plan->shm.mechanism == SHM_TMPFS ? "tmpfs" : "broker",
                    format_size(plan->shm.size).text, plan->shm.huge_pages ? " huge" : "");
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        text_printf(words, "%s", limits[plan->limits[limit]]);
    if (plan->threads > 0)
        text_printf(words, " %u threads", plan->threads);
}

static void load(const char *flags, struct settings *settings)
{
    CLEANUP(strings_free) struct strings words = {0};
    cleanup_free char *line = xasprintf("--profile=none %s", flags);
    for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
        strings_add(&words, word);
    bool help = false;
    struct error err;
    cr_assert(settings_load(words.items, NULL, settings, &help, &err), "%s: %s", flags, err.message);
}

static void check(const struct row *row)
{
    CLEANUP(settings_free) struct settings settings = {0};
    load(row->flags, &settings);
    CLEANUP(host_free)
    struct host host = {
        .shm_size = row->shm_mib * MIB,
        .shm_free = row->shm_mib * MIB,
        .total_memory = 16 * GIB,
        .usable_memory = 16 * GIB,
        .cpus = 64,
        .voided.granted = row->refused & PINS_MEMORY ? 1U << CAP_IPC_LOCK : 0,
        .cpu_quota = 6.5,
        .rank = {.shares_node = row->node_ranks > 1, .node_ranks = row->node_ranks ? row->node_ranks : 1}};
    for (unsigned ability = 0; ability < ABILITY_COUNT; ability++)
        host.refusals[ability] = row->refused & NO(ability) ? xstrdup("refused") : NULL;

    CLEANUP(plan_free) struct plan plan = {0};
    CLEANUP(text_free) struct text words = {0};
    struct error err;
    if (!plan_decide(&settings, &host, strstr(row->flags, "--user ") ? 4242 : 0, &plan, &err)) {
        cr_expect(strlen(row->result) > 12 && strstr(err.message, row->result), "%s: %s", row->flags,
                  err.message);
        return;
    }
    describe(&plan, &words);
    cr_expect_str_eq(words.data + (words.length > 0), row->result, "row %td (%s):%s", row - rows, row->flags,
                     words.data);
    cr_assert_eq(plan.warnings.count, row->warning ? 1 : 0, "row %td (%s)", row - rows, row->flags);
    cr_expect(!row->warning || strstr(plan.warnings.items[0], row->warning), "%s", plan.warnings.items[0]);
}

Test(plan, decision_table)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(&rows[i]);
}
