/* --memory and --pids-limit where no cgroup can be made. */
#include "support/cases.h"

#define KILLED "the watchdog killed the job"

TestSuite(watchdog, .init = need_root);

/* By the job's own count of what it kept, and not by the watchdog's. */
Test(watchdog, a_leak_is_stopped_within_a_tenth_of_the_limit, HEAVY)
{
    need_docker_engine();
    const char *places[] = {AS_USER, UNPRIVILEGED, "in-docker --user 1000 --"};
    struct child boxes[3];
    for (size_t i = 0; i < 3; i++)
        boxes[i] = start("%s trainbox run --memory 200m mishaps.py count-leak 60", places[i]);
    for (size_t i = 0; i < 3; i++) {
        const struct outcome outcome = finish(&boxes[i]);
        const size_t kept = occurrences(outcome.out, "\n");
        assert_status(outcome, 137);
        assert_contains(outcome.err, KILLED);
        cr_assert(kept >= 180 && kept <= 220, "%s: stopped at %zu MiB", places[i], kept);
    }
}

Test(watchdog, shared_pages_count_once, HEAVY)
{
    need_docker_engine();
    CHECK_CASES({AS_USER, "--memory 200m mishaps.py share 100", "ok", 0, NULL},
                {UNPRIVILEGED, "--memory 130m mishaps.py share 100", "ok", 0, NULL},
                {"in-docker --", "--memory 200m mishaps.py share 100", "ok", 0, NULL},
                {UNPRIVILEGED, "--memory 100m mishaps.py slow-vfork 70", "ok", 0, NULL},
                {UNPRIVILEGED, "--memory 150m mishaps.py unshare 60", "out-of-memory", 137,
                 "forked processes copied"});
}

Test(watchdog, shared_memory_counts_though_nobody_maps_it)
{
    CHECK_CASES(
        {AS_USER, "--memory 40m --shm 500m mishaps.py leak-into-files 50", "out-of-memory", 137, KILLED},
        {AS_USER, "--memory 40m --shm 500m mishaps.py leak-into-segments 50", "out-of-memory", 137, KILLED},
        {UNPRIVILEGED, "--memory 40m --shm host mishaps.py leak-into-files 20", "out-of-memory", 137, KILLED},
        {UNPRIVILEGED, "--memory 40m --shm host mishaps.py leak-into-segments 20", "out-of-memory", 137,
         KILLED},
        {UNPRIVILEGED, "--memory 100m --shm 500m mishaps.py leak-into-segments 100", "out-of-memory", 137,
         "mostly shared memory"});
}

Test(watchdog, the_shared_memory_of_others_does_not_count)
{
    CHECK_CASES({UNPRIVILEGED
                 " sh -c '(sleep 0.5; head -c 50M /dev/zero >/dev/shm/a; sleep 1.5; rm /dev/shm/a) & "
                 "exec \"$@\"' -",
                 "--memory 20m --shm host sleep 3", "ok", 0, NULL},
                {UNPRIVILEGED " sh -c 'head -c 50M /dev/zero >/dev/shm/staged; sleep 0.1; exec \"$@\"' -",
                 "--memory 30m --shm host mishaps.py map-staged", "ok", 0, NULL});
}

Test(watchdog, a_brokered_segment_stops_counting_when_it_is_freed)
{
    write_file("job.py", "import time\n"
                         "from multiprocessing.shared_memory import SharedMemory\n"
                         "for _ in range(4):\n"
                         "    segment = SharedMemory(create=True, size=80 << 20)\n"
                         "    segment.buf[::4096] = bytes(80 << 8)\n"
                         "    time.sleep(0.25)\n"
                         "    segment.close()\n"
                         "    segment.unlink()\n"
                         "    time.sleep(0.03)\n"
                         "    b'x' * (80 << 20)\n");
    assert_status(sh("as-level unprivileged trainbox run --shm 1g --memory 130m python3 job.py"), 0);
}

/* A broker that is stopped stands for one that gets no CPU: its last count still holds the freed segment. */
Test(watchdog, a_count_that_is_out_of_date_kills_nothing)
{
    write_file("job.py", "import os, signal, sys, time\n"
                         "from multiprocessing.shared_memory import SharedMemory\n"
                         "segment = SharedMemory(create=True, size=80 << 20)\n"
                         "segment.buf[::4096] = bytes(80 << 8)\n"
                         "broker = int(os.readlink('/dev/shm/' + segment.name).split('/')[2])\n"
                         "time.sleep(1)\n"
                         "segment.close()\n"
                         "if sys.argv[1] == 'frees':\n"
                         "    os.kill(broker, signal.SIGSTOP)\n"
                         "    segment.unlink()\n"
                         "kept = b'x' * (80 << 20)\n"
                         "time.sleep(1.5 if sys.argv[1] == 'frees' else 60)\n"
                         "os.kill(broker, signal.SIGCONT)\n");
    CHECK_CASES(
        {UNPRIVILEGED, "--shm 100m --memory 130m python3 ../job.py frees", "ok", 0, NULL},
        {UNPRIVILEGED, "--shm 100m --memory 130m python3 ../job.py keeps", "out-of-memory", 137, KILLED});
}

Test(watchdog, too_many_tasks_end_the_job)
{
    CHECK_CASES({UNPRIVILEGED, "--pids-limit 10 mishaps.py forks 20", "pids-limit", 137, KILLED},
                {AS_USER, "--pids-limit 5 mishaps.py threads 9 5", "pids-limit", 137, KILLED},
                {UNPRIVILEGED, "--pids-limit 10 mishaps.py forks 9", "ok", 0, NULL});
}

Test(watchdog, a_fork_bomb_is_ended_and_nothing_survives)
{
    struct child box =
        start("exec as-level unprivileged prlimit --nproc=1000 trainbox run --pids-limit 50 strain forks");
    await_error(&box, "too many processes");
    assert_status(finish(&box), 137);
    assert_text(survivors(), "");
}

/* The pipe is full and never read, and a stall has just been warned of when the job starts to grow. */
Test(watchdog, a_blocked_stderr_does_not_hold_it_up)
{
    const struct outcome outcome =
        sh("mkfifo -m 666 pipe; exec 3<>pipe; as-level unprivileged trainbox run --memory 100m --stall 300ms "
           "sh -c 'timeout 0.2 cat /dev/zero >&2; sleep 1; exec mishaps.py count-leak 100' 2>pipe");
    assert_status(outcome, 137);
    cr_assert_leq(occurrences(outcome.out, "\n"), 150);
}

Test(watchdog, a_job_does_not_start_without_it)
{
    const struct outcome outcome =
        sh("as-level unprivileged strace -o /dev/null -e inject=eventfd2:error=EMFILE "
           "trainbox run --shm host --memory 100m touch started");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "cannot start the watchdog");
    assert_status(sh("test -e started"), 1);
    assert_text(survivors(), "");
}
