/* The job can hardly tell that it is in a box: its status, descriptors, environment, folder and limits. */
#include "support/shell.h"

#include <signal.h>

Test(run, a_clean_run_prints_nothing_and_keeps_the_status)
{
    const struct outcome clean = sh("trainbox run --shm host -- echo hello");
    assert_status(clean, 0);
    assert_text(clean.out, "hello\n");
    assert_text(clean.err, "");
    assert_status(sh("trainbox run sh -c 'exit 42'"), 42);
    assert_status(sh("trainbox-static run sh -c 'exit 42'"), 42);
}

Test(run, it_dies_of_the_jobs_signal_without_a_core)
{
    const struct outcome run =
        sh("python3 -c 'import os, resource, subprocess as s\n"
           "resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)\n"
           "p = s.Popen([\"trainbox\", \"run\", \"sh\", \"-c\", \"ulimit -c 0; kill -ABRT $$\"])\n"
           "status = os.wait()[1]; print(os.WTERMSIG(status), os.WCOREDUMP(status))'");
    assert_text(run.out, "6 False\n");
}

Test(run, as_pid_1_a_signal_becomes_128_plus_n)
{
    need_root();
    const struct outcome run = sh("exec unshare -pf --mount-proc trainbox run sh -c 'kill -TERM $$'");
    assert_status(run, 143);
    cr_assert_eq(run.signal, 0);
}

Test(run, a_command_that_cannot_run_is_explained)
{
    sh("echo 'print(1)' >plain.py; printf '#!/bin/sh\\r\\n' >dos.sh; chmod +x dos.sh");
    static const struct {
        const char *command;
        int status;
        const char *advice;
    } cases[] = {{"no-such-program", 127, "not on PATH"},
                 {"./plain.py", 126, "chmod +x"},
                 {"/tmp", 126, "a folder"},
                 {"plain.py", 127, "./plain.py"},
                 {"./dos.sh", 127, "CRLF"},
                 {"'echo hello'", 127, "separate words"},
                 {"$'\\e[2J'", 127, "\\x1b[2J"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct outcome run = sh("trainbox run -- %s", cases[i].command);
        assert_status(run, cases[i].status);
        assert_contains(run.err, cases[i].advice);
    }
}

AT_EACH_LEVEL(run, the_job_has_the_callers_descriptors_and_no_others)
{
    const char *list = "as-level %s %s ls /proc/self/fd 7</dev/null 9>/dev/null";
    assert_text(sh(list, level, "trainbox run --memory 1g --pids-limit 99").out, sh(list, level, "").out);
}

Test(run, closed_streams_stay_closed)
{
    assert_status(
        sh("trainbox run --verbose sh -c 'cd /proc/$$/fd; ! test -e 0 -o -e 1 -o -e 2' <&- >&- 2>&-"), 0);
}

Test(run, the_environment)
{
    write_file("vars", "FROM_FILE=1\nBOTH=file\n");
    const struct outcome run =
        sh("env -i PATH=$PATH KEPT=yes TRAINBOX_TIMEOUT=1h trainbox run --name env-$$ --env-file vars "
           "-e BOTH=flag -e 'SPACED=a b=c' -- env");
    static const char *const expected[] = {
        "KEPT=yes\n",        "FROM_FILE=1\n",        "BOTH=flag\n",           "SPACED=a b=c\n",
        "TRAINBOX_BOX=env-", "TRAINBOX_ATTEMPT=1\n", "PYTHONFAULTHANDLER=1\n"};
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++)
        assert_contains(run.out, expected[i]);
    assert_lacks(run.out, "TRAINBOX_TIMEOUT");
}

Test(run, a_librarys_variable_that_the_user_set_is_kept)
{
    const char *show = "env -u OMP_NUM_THREADS %s trainbox run --threads 3 printenv OMP_NUM_THREADS";
    assert_text(sh(show, "").out, "3\n");
    assert_text(sh(show, "OMP_NUM_THREADS=7").out, "7\n");
}

Test(run, the_working_folder)
{
    assert_text(sh("mkdir sub; trainbox run -w sub pwd").out, textf("%s/sub\n", scratch()));
    assert_status(sh("mkdir gone; cd gone; rmdir ../gone; trainbox run true"), 0);
    const struct outcome missing = sh("trainbox run -w nowhere touch ran");
    assert_status(missing, 125);
    assert_contains(missing.err, "nowhere");
}

Test(run, ulimits)
{
    const char *show = "ulimit -Sn 256; ulimit -Hn 2000; ulimit -Sl 8; ulimit -Hl 32; "
                       "trainbox run %s bash -c 'ulimit -Sn; ulimit -Hn; ulimit -Sl' | xargs";
    assert_text(sh(show, "").out, "2000 2000 32\n");
    assert_text(sh(show, "--ulimit nofile=100:200").out, "100 200 32\n");
    need_root();
    const struct outcome above = sh("ulimit -n 2000; as-level user trainbox run --ulimit nofile=3000 true");
    assert_status(above, 125);
    assert_contains(above.err, "hard limit here, which is 2000");
}

Test(run, two_boxes_give_their_jobs_different_pids)
{
    need_root();
    cr_assert_str_neq(sh("trainbox run sh -c 'echo $$'").out, sh("trainbox run sh -c 'echo $$'").out);
}

Test(run, verbose_shows_the_plan_and_quiet_only_errors)
{
    need_root();
    assert_contains(sh("trainbox run --verbose --shm 2g true").err, "trainbox: shm: tmpfs, 2 GiB");
    assert_text(sh("as-level unprivileged trainbox run -q --shm 2g true").err, "");
    assert_contains(sh("trainbox run -q no-such-program").err, "cannot run");
}

Test(run, help_version_and_typos)
{
    static const char *const commands[] = {"",   "run",  "init", "doctor", "config",
                                           "ps", "stop", "dump", "report"};
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        const struct outcome help = sh("trainbox %s --help", commands[i]);
        assert_status(help, 0);
        assert_contains(help.out, "Example");
    }
    assert_text(sh("trainbox --version").out, "trainbox " TRAINBOX_VERSION "\n");
    static const char *const typos[][2] = {{"rnu true", "'run'"},
                                           {"run --memroy 1g true", "--memory"},
                                           {"run --shm 15 true", "15g"},
                                           {"run", "no command"}};
    for (size_t i = 0; i < sizeof typos / sizeof typos[0]; i++) {
        const struct outcome typo = sh("trainbox %s", typos[i][0]);
        assert_status(typo, 125);
        assert_contains(typo.err, typos[i][1]);
    }
}

Test(run, a_pipe_ends_when_the_job_closes_it)
{
    struct child run =
        start("mkfifo pipe; (cat pipe; echo ended) & exec trainbox run sh -c 'exec 7>&-; exec cat' 7>pipe");
    await_output(&run, "ended");
    assert_status(finish(&run), 0);
}
