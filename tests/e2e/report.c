/* Where --report may and may not write, and `trainbox report`. */
#include "support/shell.h"

#include <unistd.h>

#define FIXTURE "$CHECKOUT/tests/fixtures/report-v1.json"
#define AS_OTHER "setpriv --reuid 4242 --regid 4242 --clear-groups "

static void assert_cause(const char *path, const char *cause)
{
    assert_text(sh("jq -j .cause %s", path).out, cause);
}

static void assert_refused(const char *line, const char *reason)
{
    const struct outcome outcome = sh("%s -- touch ran", line);
    assert_status(outcome, 125);
    assert_contains(outcome.err, reason);
    cr_assert(access("ran", F_OK) != 0, "the job ran: %s", line);
}

AT_EACH_LEVEL(report, has_the_promised_fields_and_no_environment)
{
    assert_status(
        sh("mkdir elsewhere; SECRET=hunter2 as-level %s trainbox run --report r.json -w $PWD/elsewhere "
           "-e TOKEN=hunter3 -- sh -c 'sleep 1; exit 3' $'\\xff\\e[2J'",
           level),
        3);
    assert_text(
        sh("jq -c '[.version, .exit_code, .cause, .command[3], (.peak | keys), (.attempts | length)]' r.json")
            .out,
        "[1,3,\"failed\",\"\\\\xff\\u001b[2J\",[\"gpu_memory\",\"memory\",\"pids\",\"shm\"],1]\n");
    assert_text(sh("jq -c keys r.json").out,
                sh("jq -c '. + {positions, error, gpus, id, folder, log, log_start, presence, time_split, "
                   "hot_lines, bottleneck} | keys' " FIXTURE)
                    .out);
    assert_lacks(file_text("r.json"), "hunter");
    assert_contains(sh("trainbox report r.json").out, "failed, exit status 3");
    assert_text(sh("ls -A . elsewhere | grep -c trainbox-").out, "0\n");
}

Test(report, a_target_that_cannot_be_written_is_refused_before_the_job)
{
    assert_refused("mkdir out; trainbox run --report out", "it is a folder");
    assert_refused("touch file; trainbox run --report file/r.json", "Not a directory");
    assert_refused("ln -s loop loop; trainbox run --report loop", "too many symbolic links");
    assert_refused("exec >&-; trainbox run --report /dev/stdout", "not open for writing");
    need_root();
    assert_refused(AS_OTHER "trainbox run --report out/r.json", "Permission denied");
    assert_refused(AS_OTHER "trainbox run --report out/new/r.json", "cannot make the folder");
    assert_refused(AS_OTHER "trainbox run --report file", "another user's file");
    assert_refused(
        "unshare -m sh -c 'mount -t tmpfs -o ro disk out; exec \"$@\"' - trainbox run --report out/r.json",
        "Read-only file system");
}

Test(report, a_file_is_replaced_whole_and_stays_private)
{
    assert_status(sh("echo old >r.json; chmod 600 r.json; ln r.json held; trainbox run --report r.json true"),
                  0);
    assert_cause("r.json", "ok");
    assert_text(file_text("held"), "old\n");
    assert_text(sh("stat -c %%a r.json").out, "600\n");
}

Test(report, outlasts_a_job_that_makes_its_folder_anew)
{
    assert_status(sh("mkdir out; trainbox run --report out/r.json -- sh -c 'rm -r out; mkdir out'"), 0);
    assert_cause("out/r.json", "ok");
}

Test(report, follows_the_callers_own_links)
{
    assert_status(
        sh("mkdir -p a/b; ln -s a/b out; ln -s ../r.json a/b/latest; trainbox run --report out/latest true"),
        0);
    assert_cause("a/r.json", "ok");
    assert_contains(sh("ln -s /dev/stdout log; trainbox run --report log true").out, "\"cause\": \"ok\"");
}

Test(report, goes_after_the_jobs_output_on_stdout)
{
    static const char *const endings[] = {"/dev/stdout echo hi >log", "/dev/stdout echo hi | cat >log",
                                          "/dev/fd/3 echo hi >log 3>&1", "/proc/$$/fd/4 echo hi >&4"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        assert_status(sh("rm -f log; exec 4>>log; trainbox run --report %s; exit", endings[i]), 0);
        assert_text(sh("head -n 1 log; tail -n +2 log | jq -r .cause").out, "hi\nok\n");
    }
}

Test(report, waits_for_the_reader_of_a_named_pipe)
{
    struct child run = start("mkfifo pipe; trainbox run --report pipe echo done");
    await_output(&run, "done");
    assert_cause("pipe", "ok");
    assert_status(finish(&run), 0);
}

Test(report, gives_up_on_pipes_that_nobody_reads)
{
    struct child unopened = start("mkfifo a; trainbox run --report a -- sh -c 'exit 3'");
    struct child full = start("mkfifo b; trainbox run --report /dev/stdout -- "
                              "sh -c 'dd if=/dev/zero of=b bs=1 oflag=nonblock 2>/dev/null; exit 3' 1<>b");
    const struct outcome outcomes[] = {finish(&unopened), finish(&full)};
    for (size_t i = 0; i < 2; i++) {
        assert_status(outcomes[i], 3);
        assert_contains(outcomes[i].err, "the report was not saved: gave up");
    }
    assert_text(survivors(), "");
}

Test(report, a_failed_write_leaves_the_exit_status_alone)
{
    static const char *const rows[][2] = {
        {"cat /dev/zero >disk/fill 2>/dev/null; exit 3", "No space left on device"},
        {"exit 3", "No space left on device"}, /* it was full from the start */
        {"rm disk/fill; touch ready; until [ -e go ]; do sleep 0.02; done; exit 3", "Read-only file system"},
    };
    need_root();
    write_file("steps",
               textf("mkdir disk; mount -t tmpfs -o size=64k disk disk; echo old >disk/r.json\n"
                     "run() { trainbox run --report disk/r.json -- sh -c \"$2\" 2>err$1; echo $?; }\n"
                     "run 0 '%s'; run 1 '%s'; run 2 '%s' &\n"
                     "until [ -e ready ]; do sleep 0.02; done; mount -o remount,ro disk; touch go; wait\n"
                     "ls -A disk; cat disk/r.json",
                     rows[0][0], rows[1][0], rows[2][0]));
    assert_text(sh("unshare -m bash steps").out, "3\n3\n3\nr.json\nold\n");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        assert_contains(file_text(textf("err%zu", i)), rows[i][1]);
}

Test(report, a_closed_pipe_or_a_size_limit_is_only_a_warning)
{
    const struct outcome closed = sh("exec 3> >(:); wait $!; trainbox run --report /dev/fd/3 true");
    assert_status(closed, 0);
    assert_contains(closed.err, "Broken pipe");
    assert_contains(sh("(ulimit -f 0; trainbox run --report r.json true; echo \"status $?\") 2>&1 | cat").out,
                    "File too large\nstatus 0");
}

Test(report, root_follows_no_link_that_another_user_planted)
{
    need_root();
    assert_status(sh("mkdir private; echo precious >private/r.json; install -d -o 4242 theirs; " AS_OTHER
                     "sh -c 'ln -s ../private/r.json theirs/r.json; ln -s ../private theirs/out'"),
                  0);
    assert_refused("trainbox run --report theirs/r.json", "another user's symbolic link");
    assert_refused("trainbox run --report theirs/out/r.json", "another user's symbolic link");
    assert_status(sh("trainbox report " FIXTURE " --html theirs/r.json"), 125);
    assert_text(file_text("private/r.json"), "precious\n");
}

Test(report, no_link_made_while_the_job_runs_is_followed)
{
    assert_status(sh("mkdir private out; echo precious >private/r.json; mkfifo pipe"), 0);
    assert_status(sh("trainbox run --report r.json -- ln -s private/r.json r.json"), 0);
    assert_cause("r.json", "ok");
    assert_contains(sh("trainbox run --report out/r.json -- sh -c 'rmdir out; ln -s private out'").err,
                    "not saved");
    assert_contains(sh("trainbox run --report pipe -- ln -f private/r.json pipe").err, "not saved");
    assert_text(file_text("private/r.json"), "precious\n");
}

Test(report, a_file_that_is_mounted_into_a_container_is_written_in_place)
{
    need_root();
    assert_status(sh("seq 10000 >outer; touch inner; "
                     "unshare -m sh -c 'mount --bind outer inner; trainbox run --report inner true'"),
                  0);
    assert_cause("outer", "ok");
}

Test(report, version_1_stays_readable)
{
    assert_text(sh("trainbox report " FIXTURE).out, sh("cat $CHECKOUT/tests/fixtures/report-v1.txt").out);
    assert_text(sh("jq '.added_later = [{}] | .peak.gpu = 1' " FIXTURE " | trainbox report -").out,
                sh("trainbox report " FIXTURE).out);
    assert_prints(sh("trainbox report --json " FIXTURE " | jq --slurpfile old " FIXTURE
                     " '. as $new | $old[0] | [paths(scalars) as $at | getpath($at) == ($new | "
                     "getpath($at))] | length > 50 and all'"),
                  "true\n");
}

Test(report, a_sweep_is_a_table_of_what_differs_and_no_cascade)
{
    write_file("train", "exit $4");
    sh("for run in '0.1 0' '0.01 3' '<b> 4'; do set -- $run; "
       "trainbox run --name lr-$2-$$ --report sweep/$2.json sh train --lr $1 --seed $2 --epochs 9; done; "
       "echo '{\"lr\": 1}' >sweep/config.json; echo notes >sweep/README");
    const struct outcome table = sh("trainbox report sweep | tr -s ' '");
    assert_contains(table.out, "3 runs: 1 ok, 2 failed\nEach ran: sh train --epochs 9\n");
    assert_contains(table.out, "\nsweep/0.json --lr 0.1 --seed 0 ");
    assert_contains(table.out, "\nsweep/3.json --lr 0.01 --seed 3 ");
    assert_contains(table.out, " failed (4) ");
    assert_lacks(table.out, "because of it");
    assert_contains(table.err, "skipped sweep/config.json");
    cr_assert_eq(occurrences(table.err, "\n"), 1);
    assert_prints(sh("trainbox report sweep --json | jq -c 'map(.exit_code)'"), "[0,3,4]\n");
    const char *page = sh("trainbox report sweep/?.json --html -").out;
    assert_contains(page, "<td>--lr 0.01 --seed 3");
    assert_contains(page, "&#60;b&#62;");
    assert_lacks(page, "because of it");
}

Test(report, a_folder_of_ranks_is_a_cascade)
{
    sh("for rank in 0 1; do SLURM_JOB_ID=7 WORLD_SIZE=2 RANK=$rank trainbox run --report 'job/%%r.json' "
       "false; done");
    assert_contains(sh("trainbox report job").out, "1 other probably ended because of it");
}

Test(report, the_page_plots_four_things_and_needs_nothing_else)
{
    assert_status(sh("trainbox report " FIXTURE " --html page.html"), 0);
    const char *page = file_text("page.html");
    cr_assert_eq(occurrences(page, "<polyline"), 4);
    cr_assert_eq(occurrences(page, "<line class=\"limit\""), 3);
    cr_assert_eq(occurrences(page, "<line class=\"restart\""), 4);
    assert_contains(page, "peak 30 GiB, limit 30 GiB");
    assert_status(sh("grep -Ei '<script|src=|href=|url\\(|@import|://' page.html"), 1);
}

Test(report, mistakes_get_a_clear_error, .init = isolate)
{
    static const char *const rows[][2] = {
        {"", "no run in your history"},
        {"a.json --json --html x.html", "not both"},
        {"bert", "no run of yours is named 'bert'"},
        {"empty/", "holds no report"},
        {"a.json --htm x", "unknown flag '--htm'"},
        {"a.json --html", "--html takes the name of the page"},
        {"--html a.json b.json", "--html takes the name of the page"},
        {"a.json missing.json", "cannot read missing.json: No such file"},
        {"a.json cut.json", "cut.json: it is not JSON"},
        {"/dev/zero", "over 8 MiB"},
        {"deep.json", "depth"},
        {"a.json --html nowhere/x.html", "does not exist"},
    };
    assert_status(sh("mkdir empty; cp " FIXTURE " a.json; cp a.json b.json; head -c 300 a.json >cut.json; "
                     "head -c 100000 /dev/zero | tr '\\0' '[' >deep.json"),
                  0);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        const struct outcome outcome = sh("trainbox report %s", rows[i][0]);
        assert_status(outcome, 125);
        assert_contains(outcome.err, rows[i][1]);
    }
    assert_status(sh("cmp a.json b.json"), 0);
    assert_contains(sh("trainbox report --help").out, "--html OUT");
}
