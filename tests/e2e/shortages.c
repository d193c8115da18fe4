/* Disks, mappings, locks and other people's limits; and the words for memory that depend on the stacks. */
#include "support/cases.h"

#define ON_DISK(options) "unshare -m sh -c 'mkdir out; mount -t tmpfs -o " options " disk out; exec \"$@\"' -"
#define ON_8M ON_DISK("size=8m")
#define PIPED " bash -o pipefail -c '\"$@\" 2>&1 | cat >&2' -"

TestSuite(shortages, .init = need_root);

static void need_cgroups(void)
{
    need("trainbox run --strict --memory 100m --pids-limit 50 true", "needs cgroups");
}

Test(shortages, a_full_disk_is_named)
{
    CHECK_CASES(
        {ON_8M, "errors.py save-checkpoints out", "disk-full", 134, "case-0/out has 0 B free of 8 MiB"},
        {ON_8M PIPED, "sh -c 'sleep 0.5; cat /dev/zero >out/data' out", "disk-full", 1, "probably why"},
        {ON_8M, "sh -c 'cat /dev/zero >out/data'", "disk-full", 1, "case-2/out has 0 B free"},
        {ON_DISK("nr_inodes=9"), "errors.py write-files out 20 1", "disk-full", 1, "no inodes left"},
        {"", "errors.py fail '[Errno 122] Disk quota exceeded'", "disk-full", 1, "`quota -s`"},
        {ON_8M, "sh -c 'sleep 0.5; cat /dev/zero >out/data 2>&-; errors.py look-up' out", "failed", 1, NULL},
        {ON_8M, "sh -c 'cat /dev/zero >out/data; true' out", "ok", 0, NULL},
        {ON_8M " sh -c 'cat /dev/zero >out/data 2>&-; exec \"$@\"' -", "sh -c 'sleep 0.5; false' out",
         "failed", 1, NULL});
}

Test(shortages, a_disk_that_fills_is_warned_of)
{
    CHECK_CASES(
        {ON_8M, "errors.py write-files out 200 65536 16", "disk-full", 1, "will probably be full in about"},
        {ON_DISK("size=80m"), "errors.py write-files out 100 65536 16", "ok", 0, NULL},
        {ON_8M " sh -c 'errors.py write-files out 120 65536 16 & \"$@\"; wait' -",
         "sh -c 'until [ -e out/119 ]; do sleep 0.2; done' out", "ok", 0, NULL});
}

Test(shortages, mappings)
{
    need("[ $(</proc/sys/vm/max_map_count) = 65530 ]", "needs Linux's default vm.max_map_count");
    CHECK_CASES({AS_ROOT, "errors.py keep-mappings 99999", "map-limit", 1, "of the 65530 allowed"},
                {AS_USER PIPED, "errors.py keep-mappings 99999", "map-limit", 1, "administrator run `sysctl"},
                {AS_ROOT, "errors.py keep-mappings 64000 fail", "failed", 1, NULL},
                {AS_ROOT, "--ulimit as=100000000 errors.py keep-mappings 99999", "failed", 1, NULL});
}

Test(shortages, a_limit_on_tasks_that_is_not_trainboxs)
{
    need_cgroups();
    CHECK_CASES({"in-cgroup --pids 40", "errors.py start-threads", "pids-limit", 1, "40 of the container"},
                {"in-cgroup --pids 40" PIPED, "errors.py start-threads", "pids-limit", 1, "--threads N"},
                {"in-cgroup --pids 40" PIPED " " UNPRIVILEGED, "sh -c 'sleep 1; errors.py start-threads'",
                 "pids-limit", 1, "40 of the container"},
                {"in-cgroup --pids 40 sh -c 'errors.py start-threads 2>&-; exec \"$@\"' -", "false", "failed",
                 1, NULL},
                {"in-cgroup --pids 400", "sh -c 'errors.py start-threads; false'", "failed", 1, NULL},
                {"prlimit --nproc=40 setpriv --reuid 4343", "--threads 1 errors.py start-threads",
                 "pids-limit", 1, "Raise `ulimit -u`, or use fewer workers. Threads count too.\n"});
}

Test(shortages, locked_memory)
{
    CHECK_CASES(
        {"prlimit --memlock=65536 " AS_USER, "errors.py lock-memory", "failed", 1, "hard limit is 64 KiB"},
        {"prlimit --memlock=65536:4194304 " AS_USER, "errors.py lock-memory", "ok", 0, NULL});
    assert_text(report_field("case-0/report.json", ".error.kind"), "locked-memory");
    assert_contains(sh("prlimit --memlock=65536 as-level user trainbox doctor").out,
                    "locked memory is 64 KiB");
}

Test(shortages, a_name_left_in_dev_shm)
{
    CHECK_CASES(
        {AS_ROOT, "--shm host --restart 1 errors.py make-segment index", "failed", 1, "left that name"},
        {AS_ROOT, "--shm host errors.py make-segment index", "killed", 137, "left /dev/shm/index"},
        {AS_ROOT, "--shm 1g --restart 1 errors.py make-segment index", "killed", 137, "did not send"},
        {AS_ROOT, "--shm host sh -c 'echo >/dev/shm/index'", "ok", 0, NULL},
        {AS_ROOT, "--shm host python3 -c 'import os; os.mkdir(\"/etc\")'", "failed", 1, NULL});
    assert_text(report_field("case-0/report.json", ".error.kind"), "shm-name-taken");
}

Test(shortages, the_lock_of_an_hdf5_file, HEAVY)
{
    need("test -x $TEST_TOOLS/opencv/bin/python3", "needs h5py from `make deps-all`");
    CHECK_CASES(
        {"", "$TEST_TOOLS/opencv/bin/python3 $STAGE/bin/errors.py reopen-hdf5 open", "failed", 1,
         textf("at %s\n  Another process has the HDF5 file open", marked_place("errors.py", "reopen"))},
        {"", "$TEST_TOOLS/opencv/bin/python3 $STAGE/bin/errors.py reopen-hdf5 closed", "ok", 0, NULL});
}

Test(shortages, neighbours_are_blamed_only_if_there_are_some)
{
    need_cgroups();
    for (int round = 0; round < 3; round++) {
        const struct outcome alone =
            sh("in-cgroup --memory 300000000 trainbox run errors.py copy-by-reading");
        assert_contains(alone.err, "out of memory");
        assert_lacks(alone.err, "not this job's");
    }
    CHECK_CASES({"in-cgroup --memory 300000000 " ON_DISK(
                     "size=1g") " sh -c 'head -c 200M /dev/zero >out/held; exec \"$@\"' -",
                 "errors.py fill-memory", "out-of-memory", 137, "not this job's"});
}

Test(shortages, loading_is_not_called_a_leak)
{
    need_cgroups();
    CHECK_CASES({"", "--memory 200m errors.py in-loop 178", "ok", 0, NULL},
                {"", "--memory 200m errors.py load-table 178", "ok", 0, NULL},
                {"", "--memory 200m errors.py load-table 230", "out-of-memory", 137, "show it loading"},
                {"", "--memory 200m errors.py train-step 230", "out-of-memory", 137, "kept from every step"},
                {"", "--memory 200m errors.py in-loop 230", "out-of-memory", 137, "will probably reach"});
    assert_contains(report_field("case-3/report.json", ".summary"),
                    textf("the job grew at %s", marked_place("errors.py", "take")));
    assert_lacks(file_text("case-3/report.json"), ".item()");
}

Test(shortages, a_loop_that_ends_in_time_is_seen_in_every_python, HEAVY)
{
    need_cgroups();
    struct job_case cases[PYTHON_VERSION_COUNT];
    for (size_t i = 0; i < PYTHON_VERSION_COUNT; i++)
        cases[i] = (struct job_case){
            "", textf("--memory 400m %s $STAGE/bin/errors.py in-loop 355", need_python(python_versions[i])),
            "ok", 0, NULL};
    check_cases(cases, sizeof cases / sizeof *cases);
}

Test(shortages, huge_pages_are_blamed_only_if_they_are_mostly_empty)
{
    need_cgroups();
    need("grep -qv '\\[never' /sys/kernel/mm/transparent_hugepage/enabled", "needs huge pages");
    assert_contains(sh("trainbox run --memory 300m errors.py touch-memory 1048576").err, "--thp off");
    assert_contains(sh("trainbox run --shm 32m errors.py touch-segment 1048576").err, "--thp off");
    const struct outcome memory = sh("trainbox run --memory 300m errors.py touch-memory 4096");
    const struct outcome segment = sh("trainbox run --shm 32m errors.py touch-segment 4096");
    assert_contains(memory.err, "out of memory");
    assert_contains(segment.err, "/dev/shm was full");
    assert_lacks(textf("%s%s", memory.err, segment.err), "--thp off");
}
