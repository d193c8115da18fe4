/* The job's own error: read back from a file, or told by the hook. */
#include "support/cases.h"

#define RUN "trainbox run --report report.json "
#define TORCH_BIN "$TEST_TOOLS/torch/bin/"

static const char *error_at(const char *kind_type_and_rank, const char *mark)
{
    return textf("%s %s", kind_type_and_rank, marked_place("errors.py", mark));
}

static void need_torch(void)
{
    need_root();
    need("test -x " TORCH_BIN "torchrun", "needs PyTorch from `make deps-all`");
}

/* Runs the command with stderr a file, and with the hook and a pipe. trainbox must add nothing to either. */
static void check_quiet_error(const char *command, const char *expected)
{
    const struct outcome file = sh(RUN "%s", command);
    assert_text(reported_error("report.json"), expected);
    cr_assert_eq(count_messages(file.err), 0, "%s: %s", command, file.err);
    const struct outcome pipe = sh(RUN "--python-hook on %s 2>&1 | cat", command);
    assert_text(reported_error("report.json"), expected);
    cr_assert_eq(count_messages(pipe.out), 0, "%s: %s", command, pipe.out);
}

Test(errors, the_first_exception_is_reported_and_not_echoed)
{
    static const char *const scenes[] = {"look-up", "chained", "grouped", "in-pool", "under-progress-bar"};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        check_quiet_error(textf("errors.py %s", scenes[i]), error_at("null KeyError null", "look up"));
    assert_contains(report_field("report.json", ".summary"),
                    textf("the job raised KeyError: 'label' at %s", marked_place("errors.py", "look up")));
    assert_text(report_field("report.json", "\"\\(.cause) \\(.error.message)\""), "failed 'label'");
    check_quiet_error("errors.py survives-then-fails", error_at("null RuntimeError null", "fail"));
    write_file("typo.py", "x = 1\nprint(x\n");
    check_quiet_error("python3 typo.py", "code-error SyntaxError null typo.py:2");
}

Test(errors, one_that_the_job_survived_is_not_its_error)
{
    check_quiet_error("errors.py survives 1", "null");
    check_quiet_error("errors.py survives 0", "null");
    check_quiet_error("errors.py thread-fails", "null");
    check_quiet_error("sh -c 'errors.py look-up; sleep 1; echo next >&2; exit 3'", "null");
    check_quiet_error("--timeout 2s -q sh -c 'errors.py look-up; sleep 100'", "null");
}

Test(errors, a_python_that_a_script_only_tried_does_not_hide_the_later_error)
{
    const char *command = RUN "--python-hook on sh -c 'python3 -c \"import apex\" 2>&-; sleep 3; %s'";
    sh(command, "python3 -I $STAGE/bin/errors.py look-up");
    assert_text(reported_error("report.json"), error_at("null KeyError null", "look up"));
    sh(command, "exit 1");
    assert_contains(report_field("report.json", ".summary"), "probably failed with ModuleNotFoundError");
}

Test(errors, only_what_this_attempt_wrote_is_read)
{
    assert_status(sh("errors.py look-up 2>log; " RUN "false 2>>log"), 1);
    assert_text(reported_error("report.json"), "null");
    assert_status(sh(RUN "--restart 1 sh -c '[ $TRAINBOX_ATTEMPT = 1 ] && errors.py look-up' 2>log"), 1);
    assert_text(reported_error("report.json"), "null");
    assert_contains(report_field("report.json", ".attempts[0].summary"), "KeyError");
}

Test(errors, a_log_of_10_gb_is_read_only_at_its_end)
{
    assert_status(sh("strace -f -o calls -e trace=pread64,read -P log trainbox run --report report.json "
                     "sh -c 'truncate -s 10G log; exec errors.py look-up' 2>>log"),
                  1);
    assert_text(reported_error("report.json"), error_at("null KeyError null", "look up"));
    assert_prints(sh("awk '/read/ { bytes += $NF } END { print bytes }' calls"), "524288\n");
}

Test(errors, the_jobs_text_stays_text)
{
    const struct outcome outcome =
        sh(RUN "errors.py fail $'CUDA out of memory <b>\\e]0;title\\a \\xe2\\x80\\xaegnp.exe' 2>log; "
               "grep -a trainbox: log; trainbox report report.json; trainbox report report.json --html page; "
               "cat report.json");
    cr_assert_eq(occurrences(outcome.out, "<b>\\x1b]0;title\\x07 \\xe2\\x80\\xaegnp.exe"), 3, "%s",
                 outcome.out);
    assert_lacks(outcome.out, "\033");
    static const char override[] = {'\xe2', '\x80', '\xae', '\0'}; /* clang-tidy refuses it in a string */
    assert_lacks(outcome.out, override);
    assert_lacks(file_text("page"), override);
    assert_contains(file_text("page"), "&#60;b&#62;");
}

Test(errors, a_cure_is_printed_without_what_was_already_tried)
{
    const char *job = "errors.py fail 'CUDA error: device-side assert triggered'";
    const struct outcome first = sh(RUN "%s", job), second = sh(RUN "-e CUDA_LAUNCH_BLOCKING=1 %s", job);
    assert_text(reported_error("report.json"), error_at("gpu-assert RuntimeError null", "fail"));
    assert_contains(first.err, "-e CUDA_LAUNCH_BLOCKING=1");
    assert_contains(second.err, "out of range");
    assert_lacks(second.err, "CUDA_LAUNCH_BLOCKING");
}

Test(errors, a_crash_behind_a_shell_is_a_crash)
{
    write_file("throw.py",
               "import ctypes; ctypes.CDLL('libstdc++.so.6')._ZSt20__throw_length_errorPKc(b'oops')\n");
    CHECK_CASES(
        {"", "sh -c 'errors.py crash; exit $?'", "crashed", 139,
         textf("died of SIGSEGV at %s", marked_place("errors.py", "crash"))},
        {"", "sh -c 'errors.py crash || exit 1'", "crashed", 1, "died of SIGSEGV at"},
        {"", "sh -c 'sh -c \"kill -SEGV \\$\\$\"; exit $?'", "crashed", 139, "probably died of SIGSEGV"},
        {"", "python3 ../throw.py", "crashed", 134, "after throwing std::length_error: oops at throw.py:1"},
        {"", "python3 -c 'exit(139)'", "failed", 139, NULL},
        {"", "sh -c 'errors.py crash; sleep 1; exit 2'", "failed", 2, NULL},
        {"", "sh -c 'errors.py crash; true'", "ok", 0, NULL});
}

Test(errors, a_thread_that_outlives_the_exception_does_not_hide_it)
{
    assert_status(
        sh(RUN "--python-hook on --stall 1s --on-stall kill errors.py outlived-by-thread 2>&1 | cat"), 0);
    assert_text(report_field("report.json", ".cause"), "stalled");
    assert_text(reported_error("report.json"), error_at("null KeyError null", "look up"));
}

/* torchrun raises an exception when it gets SIGTERM. */
Test(errors, one_that_ending_a_stall_brings_about_is_not_its_cause)
{
    static const char *const hooks[] = {"off", "on"};
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
        const struct outcome job =
            sh(RUN "--python-hook %s --stall 1s --on-stall kill errors.py raises-when-stopped", hooks[i]);
        assert_contains(job.err, "KeyError: 'label'");
        assert_contains(job.err, textf(", at %s\n", marked_place("errors.py", "wait for the stop")));
        assert_text(reported_error("report.json"), "null");
    }
}

/* PyTorch ends its message with a NUL. */
#define VIA_FILE " 2>log; tr -d '\\0' <log"

Test(errors, of_a_dataloaders_worker)
{
    need("test -e /usr/lib/python3/dist-packages/torch", "Debian's PyTorch is not installed");
    check_quiet_error("errors.py in-loader look_up", error_at("null KeyError null", "look up"));
    const struct outcome without = sh(RUN "errors.py in-loader crash" VIA_FILE);
    assert_lacks(without.out, " in crash\n");
    assert_contains(without.out, "a worker died of SIGSEGV\n  --python-hook on shows");
    const char *named = textf("a worker died of SIGSEGV at %s", marked_place("errors.py", "crash"));
    assert_contains(sh(RUN "--profile pytorch errors.py in-loader crash" VIA_FILE).out, named);
    const struct outcome piped = sh(RUN "--profile pytorch errors.py in-loader crash 2>&1 | tr -d '\\0'");
    assert_contains(piped.out, " in crash\n");
    assert_contains(piped.out, named);
}

Test(errors, in_each_pythons_own_format, HEAVY)
{
    for (size_t i = 0; i < PYTHON_VERSION_COUNT; i++) {
        const char *job = textf("-e FORCE_COLOR=1 %s $STAGE/bin/errors.py", need_python(python_versions[i]));
        check_quiet_error(textf("%s chained", job), error_at("null KeyError null", "look up"));
        check_quiet_error(textf("%s in-pool", job), error_at("null KeyError null", "look up"));
        sh(RUN "--python-hook on %s crash 2>&1 | cat", job);
        assert_text(reported_error("report.json"), error_at("null SIGSEGV null", "crash"));
    }
}

#define FOUR_RANKS                                                                                           \
    "--memory 1500m " TORCH_BIN "torchrun --standalone --nproc-per-node 4 $STAGE/bin/errors.py in-rank "

/* Returns what the terminal showed. */
static const char *check_rank_is_named(const char *scene, const char *words, const char *error,
                                       const char *mark)
{
    static const char *const commands[] = {
        "on-loopback " RUN FOUR_RANKS "%s >log 2>&1; cat log",
        "on-loopback " RUN "--profile pytorch " FOUR_RANKS "%s 2>&1 | cat",
        "on-loopback script -qec '" RUN "--profile distributed " FOUR_RANKS "%s' /dev/null",
    };
    const char *out = "";
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        /* The verdict adds "probably" if torchrun takes over two seconds to exit, as on a busy machine. */
        out = sh("{ %s; } | sed 's/ probably failed with / raised /; s/ probably died of / died of /'",
                 textf(commands[i], scene))
                  .out;
        assert_contains(out, textf("rank 1 %s at %s", words, marked_place("errors.py", mark)));
        assert_text(reported_error("report.json"), error_at(error, mark));
    }
    return out;
}

Test(errors, the_rank_that_raises_is_named, HEAVY)
{
    need_torch();
    const char *out =
        check_rank_is_named("look_up", "raised KeyError: 'label'", "null KeyError 1", "look up");
    assert_contains(strstr(out, "Root Cause") ?: "", "traceback : Traceback");
    assert_contains(strstr(file_text("log"), "Root Cause") ?: "", "error_file: <N/A>");
}

Test(errors, the_rank_that_crashes_is_named, HEAVY)
{
    need_torch();
    check_rank_is_named("crash", "died of SIGSEGV", "null SIGSEGV 1", "crash");
    assert_text(report_field("report.json", ".cause"), "crashed");
}

Test(errors, the_rank_that_is_killed_for_memory_is_named, HEAVY)
{
    need_torch();
    check_rank_is_named("fill_memory", "grew", "out-of-memory SIGKILL 1", "fill memory");
    assert_text(report_field("report.json", ".cause"), "out-of-memory");
}

Test(errors, ranks_in_boxes_of_their_own_share_a_log_but_not_an_error, HEAVY)
{
    need_torch();
    sh("on-loopback bash -c 'for rank in 0 1 2; do RANK=$rank WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 "
       "MASTER_PORT=29500 "
       "trainbox run --report %%r.json " TORCH_BIN
       "python $STAGE/bin/errors.py in-rank look_up & done; wait' 2>>log");
    assert_text(reported_error("1.json"), error_at("null KeyError 1", "look up"));
    assert_text(report_field("0.json", ".error.kind"), "peer-lost");
    assert_lacks(file_text("log"), "trainbox:");
    /* Even a clock that is a second ahead does not put the blame on a rank that lost its peer. */
    const struct outcome merged =
        sh("jq --slurpfile a 0.json '.failed_at = $a[0].failed_at + 1' 1.json >late.json; "
           "trainbox report 0.json late.json 2.json");
    cr_assert(strncmp(merged.out, "rank 1 ", 7) == 0, "%s", merged.out);
    assert_contains(merged.out, "rank 1 raised KeyError: 'label'");
}
