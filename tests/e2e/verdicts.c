/* Each way for a job to end gets its cause, and its look-alikes do not. */
#include "support/cases.h"

#define IN_200M "in-cgroup --memory 209715200 "
#define KILL_IF_STALLED "--stall 1s --on-stall kill "

TestSuite(verdicts, .init = need_root);

static void need_cgroups(void)
{
    need("trainbox run --strict --memory 100m --pids-limit 50 --cpus 1 true", "needs cgroups");
}

Test(verdicts, ordinary_endings_get_no_lecture)
{
    CHECK_CASES({AS_ROOT, "true", "ok", 0, NULL}, {AS_USER, "false", "failed", 1, NULL},
                {UNPRIVILEGED, "python3 -c 'raise ValueError'", "failed", 1, NULL},
                {AS_ROOT, "python3 -c 'raise MemoryError'", "failed", 1, NULL},
                {AS_ROOT, "python3 -c 'raise KeyboardInterrupt'", "stopped", 130, NULL},
                {AS_ROOT, "--memory 100m sh -c 'exit 137'", "failed", 137, NULL},
                {UNPRIVILEGED, "--memory 100m sh -c 'sleep 0.2; exit 137'", "failed", 137, NULL},
                {AS_ROOT, "sh -c 'exit 124'", "failed", 124, NULL},
                {AS_ROOT, "sh -c 'exit 127'", "failed", 127, NULL},
                {AS_USER, "sh -c 'kill -PIPE $$'", "failed", 141, NULL},
                {AS_USER, "sh -c 'kill -TERM $$'", "killed", 143, NULL},
                {"timeout --preserve-status --foreground 2 " AS_ROOT, "sleep 100", "stopped", 143, NULL},
                {AS_ROOT, "--pids-limit 10 sh -c 'true & true & wait; exit 3'", "failed", 3, NULL},
                {AS_ROOT, "--ulimit nofile=64 sh -c 'sleep 0.2; exit 1'", "failed", 1, NULL});
}

Test(verdicts, a_job_that_never_started_gets_a_report_too)
{
    CHECK_CASES({AS_ROOT, "./missing", "not-started", 127, "No such file"},
                {AS_USER, "/etc/passwd", "not-started", 126, "Permission denied"},
                {UNPRIVILEGED, "--cpus 1 true", "not-started", 125, "--cpus cannot be enforced"},
                {AS_ROOT, "--user no-such-user true", "not-started", 125, "no-such-user"});
    const struct outcome nowhere = sh("trainbox run --report /dev/null/report.json touch started");
    assert_status(nowhere, 125);
    assert_status(sh("test -e started"), 1);
}

Test(verdicts, signals_and_timeouts)
{
    CHECK_CASES({AS_ROOT, "--memory 100m sh -c 'kill -9 $$'", "killed", 137, "No OOM kill was traced"},
                {UNPRIVILEGED, "--memory 100m sh -c 'sleep 0.2; kill -9 $$'", "killed", 137, "did not send"},
                {AS_USER, "python3 -c 'import ctypes; ctypes.string_at(0)'", "crashed", 139, "in string_at"},
                {AS_ROOT, "python3 -c 'import os; os.abort()'", "crashed", 134, "died of SIGABRT"},
                {AS_ROOT, "sh -c 'kill -ILL $$'", "crashed", 132, "newer CPU"},
                {AS_ROOT, "--ulimit cpu=1:5 sh -c 'kill -XCPU $$'", "killed", 152, "--ulimit cpu"},
                {AS_USER, "--timeout 300ms sleep 100", "timeout", 124, "timeout after 300ms"},
                {UNPRIVILEGED, "--timeout 4s --stall 1s sleep 100", "timeout", 124, "had been stalled"},
                {AS_ROOT, "-q --timeout 100ms sleep 100", "timeout", 124, NULL});
}

Test(verdicts, memory_in_a_cgroup)
{
    need_cgroups();
    CHECK_CASES(
        {AS_ROOT, "--memory 4m strain memory 50", "out-of-memory", 137, "at the 4 MiB limit\n"},
        {AS_ROOT, "--memory 60m mishaps.py spike 200", "out-of-memory", 137, "one large allocation"},
        {AS_ROOT, "--memory 150m sh -c 'mishaps.py unshare 60; exit 1'", "out-of-memory", 1,
         "forked processes copied"},
        {AS_ROOT, "--memory 60m --shm 50m sh -c 'head -c 45M /dev/zero >/dev/shm/a; mishaps.py spike 200'",
         "out-of-memory", 137, "mostly shared memory"},
        {AS_ROOT, "--memory 60m mishaps.py lose-worker 200 1", "out-of-memory", 1, "the kernel killed"},
        {AS_ROOT, "--memory 60m mishaps.py lose-worker 200 0", "ok", 0, "the kernel killed"},
        {AS_ROOT, "--memory 60m --on-oom stop mishaps.py lose-pool-worker 200", "out-of-memory", 137,
         "; ending the job"},
        {AS_ROOT, "--memory 60m " KILL_IF_STALLED "mishaps.py lose-pool-worker 200", "out-of-memory", 124,
         "the job goes on"},
        {AS_ROOT, "--memory 60m sh -c 'mishaps.py lose-worker 200 0; sleep 2; kill -9 $$'", "killed", 137,
         "did not send"});
}

Test(verdicts, memory_of_an_enclosing_limit)
{
    need_cgroups();
    CHECK_CASES(
        {IN_200M AS_ROOT, "--memory 1g mishaps.py spike 400", "out-of-memory", 137,
         "200 MiB limit of the container"},
        {IN_200M UNPRIVILEGED, "mishaps.py spike 400", "out-of-memory", 137, "probably killed"},
        {IN_200M AS_USER, "mishaps.py lose-worker 400 1", "out-of-memory", 1, "limit of the container"},
        {IN_200M UNPRIVILEGED, "--on-oom stop mishaps.py lose-pool-worker 400", "out-of-memory", 137,
         "; ending the job"});
}

/* The neighbour shares trainbox's cgroup, and is killed while the job runs. */
#define BESIDE_A_HOG                                                                                         \
    IN_200M "bash -c '(until [ -e started ]; do sleep 0.1; done; strain memory 400; echo $? >killed) & "     \
            "\"$@\"; status=$?; wait; exit $status' -"
#define AFTER_THE_HOG "sh -c 'sleep 0.3; touch started; until grep -qs 137 killed; do sleep 0.05; done; "

Test(verdicts, a_neighbours_oom_is_not_ours)
{
    need_cgroups();
    CHECK_CASES({BESIDE_A_HOG, AFTER_THE_HOG "exit 1'", "failed", 1, NULL},
                {BESIDE_A_HOG, AFTER_THE_HOG "kill -9 $$'", "killed", 137, "did not send"},
                {BESIDE_A_HOG, "--memory 100m --on-oom stop " AFTER_THE_HOG "sleep 0.5; exit 137'", "failed",
                 137, NULL},
                {BESIDE_A_HOG " " UNPRIVILEGED, "--on-oom stop " AFTER_THE_HOG "sleep 0.5'", "ok", 0, NULL});
}

Test(verdicts, shared_memory)
{
    CHECK_CASES(
        {AS_ROOT, "--shm 32m mishaps.py fill-shm 50", "shm-full", 135, "--shm 1g"},
        {AS_USER, "--shm 32m mishaps.py fill-shm-in-worker 50", "shm-full", 1, "more than its 32 MiB"},
        {UNPRIVILEGED, "--shm host mishaps.py fill-shm-in-worker 100", "shm-full", 1, "more than its 64 MiB"},
        {AS_ROOT, "--shm 32m mishaps.py reserve-shm 500 0", "shm-full", 1, "--shm 2g"},
        {AS_USER, "--shm 32m " KILL_IF_STALLED "mishaps.py reserve-shm 50 1", "shm-full", 124,
         "50 MiB did not fit"},
        {AS_ROOT, "--shm 1m sh -c 'head -c 2M /dev/zero >/dev/shm/a'", "shm-full", 1, "/dev/shm was full"},
        {UNPRIVILEGED, "--shm 1g sh -c 'head -c 99M /dev/zero >/dev/shm/a'", "shm-full", 1, "--shm-size 1g"},
        {AS_ROOT, "--shm 32m mishaps.py truncated-mapping", "crashed", 135, "cut short"},
        {AS_ROOT, "--shm 1m sh -c 'head -c 2M /dev/zero >/dev/shm/a; sleep 0.1'", "ok", 0, NULL},
        {AS_ROOT, "--shm 32m sh -c 'head -c 20M /dev/zero >/dev/shm/a; exit 1'", "failed", 1, NULL},
        {AS_ROOT " sh -c 'cat /dev/zero >/dev/shm/staged; exec \"$@\"' -",
         "--shm host sh -c 'sleep 0.2; false'", "failed", 1, NULL},
        {AS_USER, "--shm host sh -c 'head -c 2M /dev/zero >\"/dev/shm/a b\"'", "ok", 0,
         "left '/dev/shm/a b', holding 2 MiB"});
}

Test(verdicts, processes_descriptors_and_cpu)
{
    need_cgroups();
    CHECK_CASES({AS_ROOT, "--pids-limit 10 mishaps.py forks 20", "pids-limit", 1, "the limit of 10;"},
                {AS_ROOT, "--pids-limit 1 sh -c '/bin/true; /bin/true'", "pids-limit", 2, "refused"},
                {AS_ROOT, "--pids-limit 5 mishaps.py threads 9 1", "pids-limit", 1, "Threads count too"},
                {AS_ROOT, "--cpus 0.1 mishaps.py threads 4 6", "ok", 0, "--threads auto"},
                {AS_USER, "--ulimit nofile=100 mishaps.py leak-descriptors 200", "open-files-limit", 1,
                 "of the 100 allowed"},
                {UNPRIVILEGED, "--ulimit nofile=2000 sh -c 'mishaps.py leak-descriptors 5000; exit 1'",
                 "open-files-limit", 1, "--ulimit nofile=8000"});
}

static void check_lost_helper(const char *level, const char *name, int status, const char *line)
{
    struct child box =
        start("exec as-level %s trainbox run -q --report %s.json sh -c 'echo ready; exec sleep 1000'", level,
              level);
    await_output(&box, "ready");
    assert_status(sh("kill -9 $(pgrep -P %d -x %s)", box.pid, name), 0);
    const struct outcome outcome = finish(&box);
    assert_status(outcome, status);
    assert_contains(outcome.err, line);
    assert_text(report_field(textf("%s.json", level), ".cause"), "killed");
    assert_text(survivors(), "");
}

Test(verdicts, the_loss_of_init_or_of_the_broker_is_told)
{
    check_lost_helper("root", "trainbox-init", 137, "init process (trainbox-init) died");
    check_lost_helper("unprivileged", "trainbox-shm", 125, "broker died");
}

Test(verdicts, a_name_from_the_job_stays_text)
{
    need_cgroups();
    const struct outcome outcome =
        sh("trainbox run --memory 20m --report report.json python3 -c \""
           "import time; open('/proc/self/comm', 'wb').write(b'a\\033[2J\\nb\\377')\n"
           "time.sleep(0.5); b'x' * (99 << 20)\"");
    assert_contains(outcome.err, "killed a\\x1b[2J\\nb\\xff (pid");
    assert_contains(report_field("report.json", ".summary"), "killed a\\x1b[2J\\nb\\xff (pid");
}

Test(verdicts, on_cgroup_v2_and_with_swap, HEAVY)
{
    need_guest();
    write_file(
        "cases",
        "trainbox run --report own.json --memory 20m strain memory 99\n"
        "trainbox run --report worker.json --memory 20m --on-oom stop sh -c 'strain memory 99; sleep 99'\n"
        "trainbox run --report pids.json --pids-limit 1 sh -c '/bin/true; /bin/true'\n"
        "watched='as-level unprivileged trainbox run --memory 20m'\n"
        "$watched --report roomy.json --swap 200m sh -c 'strain memory 99'\n"
        "$watched --report tight.json --swap 20m strain memory 400\n"
        "true\n");
    assert_status(sh("guest --swap bash cases"), 0);
    assert_contains(report_field("own.json", ".summary"), "at the 20 MiB limit");
    assert_contains(report_field("worker.json", ".summary"), "the kernel killed");
    assert_text(report_field("pids.json", ".cause"), "pids-limit");
    assert_text(report_field("roomy.json", ".cause"), "ok");
    assert_contains(report_field("tight.json", ".summary"), "the watchdog killed");
}
