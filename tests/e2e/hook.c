/* --python-hook: what it does for a job, and that it is in nobody's way. */
#include "support/cases.h"

#define HOOKED "trainbox run --report report.json --python-hook on "

AT_EACH_LEVEL(hook, tells_the_error_through_a_pipe_and_leaves_nothing)
{
    sh("as-level %s trainbox run --report report.json errors.py look-up 2>&1 | cat", level);
    assert_text(reported_error("report.json"), "null");
    sh("as-level %s " HOOKED "errors.py look-up 2>&1 | cat", level);
    assert_text(report_field("report.json", ".error.type"), "KeyError");
    assert_prints(sh("as-level %s bash -c 'folder=$(" HOOKED "printenv PYTHONPATH) && [ $folder ] && "
                     "[ ! -e ${folder%%/*} ] && echo gone'",
                     level),
                  "gone\n");
}

/* In a /run of its own, so that no other test sweeps it. */
Test(hook, the_next_run_removes_the_folder_of_one_that_was_killed)
{
    need_root();
    write_file("script", "mount -t tmpfs run /run; mkfifo started\n"
                         "mkdir -m 711 /run/trainbox-hook.theirs; chown 4242 /run/trainbox-hook.theirs\n"
                         "mkdir -p kept/inner; chmod 711 kept; touch kept/inner/errors\n"
                         "ln -s $PWD/kept /run/trainbox-hook.link\n" HOOKED
                         "sh -c 'echo $PYTHONPATH >started; exec sleep 600' &\n"
                         "folder=$(<started)\n" HOOKED "true\n"
                         "ls $folder/sitecustomize.py | wc -l\n"
                         "kill -KILL $!; wait; flock ${folder%/*} true\n" HOOKED "true\n"
                         "echo /run/trainbox-hook.* kept/*/*\n");
    assert_prints(sh("unshare -m bash script"),
                  "1\n/run/trainbox-hook.link /run/trainbox-hook.theirs kept/inner/errors\n");
}

Test(hook, works_for_another_user_and_in_a_read_only_box)
{
    need_root();
    static const char *const boxes[] = {HOOKED "--user 4242", HOOKED "--read-only",
                                        "as-level user " HOOKED "--read-only"};
    for (size_t i = 0; i < sizeof boxes / sizeof *boxes; i++) {
        sh("rm -f report.json; %s errors.py look-up 2>&1 | cat", boxes[i]);
        assert_text(report_field("report.json", ".error.type"), "KeyError");
    }
}

Test(hook, a_job_runs_without_it_where_nothing_can_be_written)
{
    need_root();
    const struct outcome outcome =
        sh("unshare -m sh -c 'for folder in /run /tmp /dev/shm /var/tmp; do "
           "mount --rbind $folder $folder; mount -o remount,bind,ro $folder; done; "
           "exec trainbox run --profile pytorch python3 -c \"print(1)\"'");
    assert_prints(outcome, "1\n");
    assert_contains(outcome.err, "the job runs without --python-hook");
}

#define SURROUNDINGS                                                                                         \
    " -c 'import sys, threading; print(sys.path, sys.excepthook is sys.__excepthook__, "                     \
    "threading.__loader__.__dict__, sorted(set(sys.modules) - {\"atexit\", \"faulthandler\"}))'"

static void check_unchanged(const char *python)
{
    assert_status(sh("mkdir -p own broken"), 0);
    write_file("own/sitecustomize.py", "print('own')\n");
    write_file("broken/sitecustomize.py", "import missing\n");
    static const char *const paths[] = {"", "$PWD/own", "$PWD/broken"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const struct outcome bare = sh("PYTHONPATH=%s %s" SURROUNDINGS, paths[i], python);
        const struct outcome hooked = sh("PYTHONPATH=%s " HOOKED "%s" SURROUNDINGS, paths[i], python);
        assert_prints(hooked, bare.out);
        assert_text(hooked.err, bare.err);
    }
    assert_prints(sh("PYTHONPATH=own " HOOKED "%s -W error -X dev -c 'import threading, sitecustomize as s; "
                     "print(s.__file__.split(\"/\")[-2])' 2>&1",
                     python),
                  "own\nown\n");
    write_file("broken/cv2.py", "raise ImportError('libGL.so.1')\n");
    write_file("broken/train.py", "import cv2\n");
    assert_text(sh(HOOKED "%s broken/train.py", python).err, sh("%s broken/train.py", python).err);
}

Test(hook, leaves_the_path_the_modules_and_the_users_sitecustomize_as_they_were)
{
    check_unchanged("python3");
}

Test(hook, leaves_every_python_as_it_was, HEAVY)
{
    for (size_t i = 0; i < PYTHON_VERSION_COUNT; i++)
        check_unchanged(need_python(python_versions[i]));
}

static void check_what_counts_as_uncaught(const char *python)
{
    write_file("survives.py", "import ctypes\nctypes.pythonapi.PyRun_SimpleString(b'1/0')\nexit(1)\n");
    write_file("fails.py", "1/0\n");
    write_file("typo.py", "print(\n");
    static const char *const rows[][2] = {
        {"survives.py", "null"},
        {"fails.py", "ZeroDivisionError"},
        {"-m fails", "ZeroDivisionError"},
        {"-c 1/0", "ZeroDivisionError"},
        {"- <fails.py", "ZeroDivisionError"},
        {"typo.py", "SyntaxError"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        sh(HOOKED "%s %s 2>&1 | cat", python, rows[i][0]);
        assert_text(report_field("report.json", ".error.type"), rows[i][1]);
    }
}

Test(hook, tells_only_of_an_exception_that_ended_the_program)
{
    check_what_counts_as_uncaught("python3");
}

Test(hook, tells_only_of_an_exception_that_ended_the_program_in_every_python, HEAVY)
{
    for (size_t i = 0; i < PYTHON_VERSION_COUNT; i++)
        check_what_counts_as_uncaught(need_python(python_versions[i]));
}

Test(hook, a_failure_of_its_own_never_shows)
{
    static const char *const scripts[] = {
        "import sys, os; os.close(1); sys.stdout = None; 1/0",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); 1/0",
        "import sys; sys.modules[\"json\"] = None; raise ValueError(\"\\udcff\" * 999999)",
        "raise type(\"Odd\", (Exception,), {\"__str__\": None})()",
        "import sys; sys.path.clear(); import cv2",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        const char *command =
            textf("-q -e TORCHELASTIC_ERROR_FILE=/missing/file python3 -c '%s' 2>&1 | md5sum; "
                  "echo ${PIPESTATUS[0]}",
                  scripts[i]);
        assert_prints(sh(HOOKED "%s", command), sh("trainbox run %s", command).out);
    }
}

Test(hook, a_script_with_the_name_of_a_standard_module_runs_once)
{
    write_file("tokenize.py", "print('ran')\n1/0\n");
    cr_assert_eq(occurrences(sh(HOOKED "python3 tokenize.py 2>/dev/null").out, "ran"), 1);
    assert_text(report_field("report.json", ".error.type"), "ZeroDivisionError");
}

Test(hook, torchruns_error_file_is_whole_or_absent)
{
    need_root();
    const char *command = "unshare -m sh -c 'mkdir -p logs; mount -t tmpfs -o size=64k disk logs; "
                          "head -c %s /dev/zero >logs/data; " HOOKED
                          "-e TORCHELASTIC_ERROR_FILE=logs/error.json errors.py look-up; "
                          "ls logs; jq -r .message.message logs/error.json'";
    assert_prints(sh(command, "1k"), "data\nerror.json\nKeyError: 'label'\n");
    assert_text(sh(command, "64k").out, "data\n");
}

Test(hook, printed_lines_survive_a_kill)
{
    assert_text(sh("env -u PYTHONUNBUFFERED trainbox run errors.py print-then-die").out, "");
    assert_text(sh("env -u PYTHONUNBUFFERED trainbox run --profile pytorch errors.py print-then-die").out,
                "step 1\n");
}

Test(hook, a_crash_is_shown_at_once_even_if_the_job_goes_on)
{
    struct child box = start(HOOKED "-q sh -c 'errors.py crash; cat' 2>&1 | cat");
    await_output(&box, " in crash\n");
    assert_status(finish(&box), 0);
}

Test(hook, a_stack_stays_where_the_job_has_sent_stderr)
{
    const struct outcome outcome = sh(HOOKED "-q sh -c 'errors.py crash 2>&1 | cat >own-log' 2>&1 | cat");
    assert_contains(file_text("own-log"), " in crash\n");
    assert_lacks(outcome.out, " in crash\n");
}

Test(hook, a_stack_never_lands_in_a_file_of_the_jobs)
{
    const char *job = "python3 -c 'import ctypes, os; %s; f = open(\"data\", \"w\"); print(f.fileno()); "
                      "ctypes.string_at(0)' 2>&1 3>&- | cat";
    const struct outcome plain = sh(HOOKED "%s", textf(job, "pass"));
    assert_contains(plain.out, " in string_at\n");
    cr_assert(strncmp(plain.out, "3\n", 2) == 0, "%s", plain.out);
    assert_contains(sh(HOOKED "%s", textf(job, "os.closerange(3, 65536)")).out, "died of SIGSEGV");
    assert_text(file_text("data"), "");
}

Test(hook, opencv_survives_a_fork_whatever_its_build, HEAVY)
{
    need("test -x $TEST_TOOLS/opencv/bin/python3", "needs OpenCV from `make deps-all`");
    const char *job = "--profile pytorch --stall 4s --on-stall kill $TEST_TOOLS/opencv/bin/python3 "
                      "$STAGE/bin/errors.py opencv-after-fork";
    assert_prints(sh("trainbox run %s", job), "[1, 2]\n");
    cr_assert_neq(sh("trainbox run --python-hook off -e OMP_NUM_THREADS=2 %s", job).status, 0);
    const char *threads = "python3 -c 'import cv2; print(cv2.getNumThreads())'";
    assert_prints(sh("trainbox run --profile pytorch %s", threads), "1\n");
    assert_prints(sh("trainbox run --python-hook on %s", threads), sh("%s", threads).out);
}
