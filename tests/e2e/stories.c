/* The four failures that trainbox exists for, as small real jobs, on the host and in stock Docker. */
#include "support/cases.h"

#include <unistd.h>

#define DOCKER "in-docker --"
#define CURRENT_PYTHON "$TEST_TOOLS/torch/bin/python"

TestSuite(stories, .init = need_docker_engine, HEAVY);

/* The cure is tested with the containers. Here /dev/shm is kept small on purpose. */
Test(stories, a_bus_error_in_a_dataloader_is_traced_to_shm)
{
    need("test -x " CURRENT_PYTHON, "needs the PyTorch environment of `make deps-all`");
    CHECK_CASES({AS_ROOT, "--shm 64m sh -c 'dataloader.py 2>log'", "shm-full", 1, "Give it more with --shm"},
                {DOCKER, "--shm host sh -c 'dataloader.py 2>log'", "shm-full", 1, "/dev/shm was full"},
                {DOCKER,
                 "--shm host --stall 3s --on-stall kill " CURRENT_PYTHON " $STAGE/bin/mishaps.py collate",
                 "shm-full", 124, "just before, /dev/shm was full"});
    assert_status(sh("grep -aqi 'bus error' case-0/log && grep -aqi 'bus error' case-1/log"), 0);
}

Test(stories, a_hang_is_located_to_its_line)
{
    const char *line = sh("grep -n '# the deadlock' $STAGE/bin/mishaps.py | cut -d: -f1").out;
    const char *place = textf("mishaps.py:%s", line);
    const char *job = "--stall 2s --on-stall kill mishaps.py hang 40";
    CHECK_CASES({AS_ROOT, job, "stalled", 124, place}, {AS_USER, job, "stalled", 124, place},
                {UNPRIVILEGED, job, "stalled", 124, place}, {DOCKER, job, "stalled", 124, place});
    for (int i = 0; i < 4; i++) {
        const char *report = textf("case-%d/report.json", i);
        assert_contains(report_field(report, ".summary + \"\\n\""), place);
        assert_contains(report_field(report, ".evidence[]"), "kept growing, to 4");
        assert_contains(report_field(report, ".advice[]"), "never closed");
    }
}

Test(stories, a_leak_is_foreseen_and_then_explained)
{
    const char *job = "--checkpoint-signal USR1 mishaps.py leak 16";
    const char *places[] = {AS_ROOT " trainbox run --memory 150m", AS_USER " trainbox run --memory 150m",
                            "in-docker --memory 150m -- trainbox run"};
    struct child boxes[3];
    for (size_t i = 0; i < 3; i++)
        boxes[i] = start("%s --report %zu.json %s", places[i], i, job);
    for (size_t i = 0; i < 3; i++) {
        const struct outcome outcome = finish(&boxes[i]);
        const char *report = textf("%zu.json", i);
        assert_status(outcome, 137);
        assert_contains(outcome.err, "memory will probably reach the 150 MiB limit");
        assert_text(outcome.out, "checkpoint\n");
        assert_text(report_field(report, ".cause"), "out-of-memory");
        assert_contains(report_field(report, ".evidence[]"), "grew steadily by 1");
        assert_contains(report_field(report, ".advice[]"), "something is kept from every step");
        assert_text(report_field(report, ".peak.memory / 1048576 | . > 135 and . < 165"), "true");
    }
}

/* A frozen process stands in for one that is stuck in a driver: SIGKILL leaves it as it is. */
static const char *make_freezer(void)
{
    need("test -w /sys/fs/cgroup/freezer/tasks", "needs the freezer of cgroup v1");
    const char *own = sh("sed -n 's/.*:freezer://p' /proc/self/cgroup | tr -d '\\n'").out;
    const char *group = textf("/sys/fs/cgroup/freezer%s/trainbox-test-%d", own, getpid());
    write_file("thaw", textf("[ -d %1$s ] || exit 0\necho THAWED >%1$s/freezer.state\n"
                             "for _ in $(seq 100); do rmdir %1$s 2>/dev/null && break; sleep 0.1; done\n",
                             group));
    assert_status(sh("cp thaw $STAGE/at-exit/0-thaw-%d && mkdir %s", getpid(), group), 0);
    return group;
}

static void thaw(void)
{
    sh("[ ! -e thaw ] || bash thaw");
}

Test(stories, the_undead_are_named_and_trainbox_still_exits, .fini = thaw)
{
    const char *group = make_freezer();
    const char *places[] = {AS_ROOT, UNPRIVILEGED, "in-docker -i --"};
    struct child boxes[3];
    for (size_t i = 0; i < 3; i++) {
        const char *trainer = textf("sleep 1000.%d%zu", getpid(), i);
        boxes[i] = start("exec %s trainbox run --stop-timeout 100ms --restart 3 --report %zu.json "
                         "sh -c '(true & true & exec %s) & read -r _'",
                         places[i], i, trainer);
        await_success("pgrep -xf '%s' >%s/cgroup.procs && pgrep -xf '%s'", trainer, group, trainer);
    }
    await_success("echo FROZEN >%1$s/freezer.state && grep -q FROZEN %1$s/freezer.state", group);
    for (size_t i = 0; i < 3; i++)
        cr_assert(write(boxes[i].input, "\n", 1) == 1);
    for (size_t i = 0; i < 3; i++) {
        await_error(&boxes[i], "outlasted SIGKILL");
        /* A container lasts until its last process is gone. */
        if (i == 2)
            thaw();
        const struct outcome outcome = finish(&boxes[i]);
        assert_status(outcome, 125);
        assert_contains(outcome.err, "unkillable: 1 process of the job");
        assert_contains(outcome.err, "sleep (pid");
        assert_text(report_field(textf("%zu.json", i), "\"\\(.cause) \\(.attempts | length)\""),
                    "unkillable 1");
    }
}
