/* Each signal reaches the job once, and a stop lets the trainer save a checkpoint. */
#include "support/shell.h"

#include <signal.h>

#define SAVED "saved after 1 signal with 2 workers\n"

static struct outcome stop_when_training(const char *launcher, const char *command, int signal)
{
    struct child run = start("exec %s %s", launcher, command);
    await_output(&run, "training");
    kill(run.pid, signal);
    return finish(&run);
}

static struct outcome stop_in_box(const char *level, const char *command)
{
    const struct outcome end =
        stop_when_training(textf("as-level %s trainbox run --", level), command, SIGTERM);
    assert_contains(end.out, SAVED);
    assert_lacks(end.err, "left running");
    assert_text(survivors(), "");
    return end;
}

AT_EACH_LEVEL(signals, a_stop_reaches_a_trainer_run_directly)
{
    assert_status(stop_in_box(level, "checkpointer.py"), 0);
}

AT_EACH_LEVEL(signals, a_stop_goes_through_sh)
{
    const struct outcome end = stop_in_box(level, "sh -c 'checkpointer.py; echo next command'");
    cr_assert_eq(end.signal, SIGTERM);
    assert_lacks(end.out, "next command");
}

Test(signals, without_trainbox_sh_keeps_the_stop_to_itself)
{
    assert_lacks(stop_when_training("", "sh -c 'checkpointer.py; true'", SIGTERM).out, "saved");
    assert_contains(survivors(), "python3");
}

AT_EACH_LEVEL(signals, a_stop_spares_tee)
{
    stop_in_box(level, "sh -c 'checkpointer.py | tee log'");
    assert_contains(file_text("log"), SAVED);
}

AT_EACH_LEVEL(signals, a_stop_passes_a_trap_that_has_to_wait)
{
    write_file("train.sh", "#!/bin/bash\ntrap 'echo trapped; exit 7' TERM\ncheckpointer.py\n");
    sh("chmod +x train.sh");
    const struct outcome end = stop_in_box(level, "./train.sh");
    assert_status(end, 7);
    assert_contains(end.out, "trapped");
}

AT_EACH_LEVEL(signals, a_trap_that_forwards_does_not_double_the_stop)
{
    write_file("train.sh", "trap 'sleep 0.1; kill $!; wait $!' TERM\ncheckpointer.py &\nwait\n");
    stop_in_box(level, "bash train.sh");
}

Test(signals, a_stop_from_outside_starts_no_deadline)
{
    const struct outcome end = stop_when_training("trainbox run --stop-timeout 50ms -e SAVE_SECONDS=1 --",
                                                  "sh -c 'checkpointer.py; true'", SIGTERM);
    assert_contains(end.out, SAVED);
}

Test(signals, others_go_to_the_main_process_alone)
{
    assert_contains(stop_when_training("trainbox run --", "checkpointer.py SIGUSR1", SIGUSR1).out, SAVED);
    assert_contains(stop_when_training("trainbox run --", "checkpointer.py SIGRTMIN", SIGRTMIN).out, SAVED);
}

Test(signals, the_checkpoint_signal_spares_a_shell_that_it_would_kill)
{
    const struct outcome end =
        stop_when_training("trainbox run --checkpoint-signal USR1 --",
                           "sh -c 'checkpointer.py SIGUSR1 | cat; echo next'", SIGUSR1);
    assert_contains(end.out, SAVED "next\n");
}

Test(signals, one_for_trainboxs_whole_group_arrives_once)
{
    struct child run = start("exec trainbox run -- checkpointer.py");
    await_output(&run, "training");
    kill(-run.pid, SIGTERM);
    assert_contains(finish(&run).out, SAVED);
}

Test(signals, a_timeout_sends_the_stop_signal_then_kills)
{
    const struct outcome asked = sh("trainbox run --timeout 2s --stop-signal USR2 -- "
                                    "perl -e '$SIG{USR2} = sub { print q(asked); exit }; sleep 1 while 1'");
    assert_status(asked, 124);
    assert_text(asked.out, "asked");
    const struct outcome killed =
        sh("trap '' TERM; trainbox run --timeout 100ms --stop-timeout 100ms -- sleep 600");
    assert_status(killed, 124);
    assert_contains(killed.err, "killed 1 process (sleep)");
}

Test(signals, the_job_starts_with_the_callers_mask_and_ignored_signals)
{
    const char *show =
        "env --ignore-signal=HUP,CHLD --block-signal=USR1 %s grep -E 'Sig(Ign|Blk)' /proc/self/status";
    const struct outcome boxed = sh(show, "trainbox run --");
    assert_status(boxed, 0);
    assert_text(boxed.out, sh(show, "").out);
    assert_status(sh("env --ignore-signal=CHLD trainbox run -- sh -c 'exit 3'"), 3);
}

Test(signals, nohup_survives_a_hangup)
{
    struct child run = start("exec nohup trainbox run -- checkpointer.py");
    await_output(&run, "training");
    kill(run.pid, SIGHUP);
    kill(run.pid, SIGTERM);
    const struct outcome end = finish(&run);
    assert_status(end, 0);
    assert_contains(end.out, SAVED);
}

Test(signals, a_job_that_is_stopped_by_its_pid_goes_on_by_its_pid)
{
    struct child run =
        start("exec trainbox run --pid host --shm host -- sh -c 'echo $$ >pid; kill -STOP $$; exit 5'");
    await_success("grep -q stopped /proc/$(cat pid)/status");
    sh("kill -CONT $(cat pid)");
    assert_status(finish(&run), 5);
}

Test(signals, an_init_that_is_stopped_by_its_pid_holds_nothing_up)
{
    struct child run = start("exec trainbox run -- checkpointer.py");
    await_output(&run, "training");
    assert_status(sh("kill -STOP $(pgrep -P %d trainbox-init)", run.pid), 0);
    kill(run.pid, SIGTERM);
    assert_contains(finish(&run).out, SAVED);
}

static struct outcome stop_script(const char *flags, const char *script, int signal)
{
    write_file("train.sh", script);
    return stop_when_training(textf("trainbox run %s --", flags), "bash train.sh", signal);
}

Test(signals, a_trap_that_does_not_pass_it_on_is_made_up_for_with_no_deadline)
{
    const char *flags = "--stop-timeout 100ms -e SAVE_SECONDS=1";
    assert_contains(stop_script(flags, "trap 'exit 7' TERM; checkpointer.py & wait", SIGTERM).out, SAVED);
    assert_contains(stop_script(flags, "trap 'echo tidy' EXIT; checkpointer.py & wait", SIGTERM).out, SAVED);
}

Test(signals, a_background_command_is_recognised_where_the_whole_job_ignores_sigquit)
{
    write_file("train.sh", "trap 'sleep 0.1; kill $!; wait $!' TERM\ncheckpointer.py &\nwait\n");
    assert_contains(stop_when_training("env --ignore-signal=QUIT trainbox run", "bash train.sh", SIGTERM).out,
                    SAVED);
}

Test(signals, a_trap_on_exit_is_no_handler_for_the_checkpoint_signal)
{
    const char *script = "trap 'echo tidy' EXIT; checkpointer.py %s; echo next";
    assert_contains(stop_script("--checkpoint-signal USR1", textf(script, "SIGUSR1"), SIGUSR1).out,
                    SAVED "next\n");
    assert_contains(stop_script("--checkpoint-signal RTMIN", textf(script, "SIGRTMIN"), SIGRTMIN).out,
                    SAVED "next\n");
}

Test(signals, a_here_document_is_no_reader_of_the_jobs_output)
{
    const char *script =
        "trap 'exit 7' TERM\npython3 -u - <<END\nimport signal; print('training'); signal.pause()\nEND\n";
    assert_status(stop_script("", script, SIGTERM), 7);
}

Test(signals, a_nested_trainbox_is_waited_for)
{
    const struct outcome end =
        stop_script("--stop-timeout 100ms -e SAVE_SECONDS=1", "trainbox run checkpointer.py; true", SIGTERM);
    assert_contains(end.out, SAVED);
    assert_lacks(end.err, "left running");
}

#define FEEDER "python3 -uc 'import signal; print(1); signal.pause()'"
#define PIPED_TRAINER                                                                                        \
    "python3 -uc 'import sys; input(); print(\"training\"); list(sys.stdin); print(\"final model\")'"

AT_EACH_LEVEL(signals, a_stop_reaches_a_trainer_that_reads_a_pipe)
{
    write_file("train.sh", FEEDER " | " PIPED_TRAINER " | tee log\n");
    const struct outcome end =
        stop_when_training(textf("as-level %s trainbox run --", level), "sh train.sh", SIGTERM);
    cr_assert_eq(end.signal, SIGTERM);
    assert_text(file_text("log"), "training\n");
}

Test(signals, a_trainer_whose_feeder_alone_is_stopped_takes_that_for_the_end_of_its_data)
{
    struct child run = start("{ echo $BASHPID >feeder; exec %s; } | %s", FEEDER, PIPED_TRAINER);
    await_output(&run, "training");
    assert_status(sh("kill $(cat feeder)"), 0);
    assert_contains(finish(&run).out, "final model");
}

AT_EACH_LEVEL(signals, a_stop_spares_a_filter_as_large_as_a_trainer_that_saves)
{
    write_file("train.sh", "checkpointer.py | python3 -uc 'import sys; sys.stdout.writelines(sys.stdin)'\n");
    stop_in_box(level, "sh train.sh");
}

/* The first attempt gets SIGHUP, and fails when the test says so. */
static struct outcome fail_after_hangup(const char *level, const char *handler)
{
    write_file("job.py", textf("import os, signal, sys, time\n"
                               "if os.environ['TRAINBOX_ATTEMPT'] == '2': sys.exit(print('restarted'))\n"
                               "signal.signal(signal.SIGHUP, %s)\n"
                               "signal.signal(signal.SIGWINCH, lambda *_: sys.exit(1))\n"
                               "print('training', flush=True)\n"
                               "while True: time.sleep(0.05)\n",
                               handler));
    struct child run =
        start("exec as-level %s trainbox run --restart 1 --report r.json python3 job.py", level);
    await_output(&run, "training");
    kill(run.pid, SIGHUP);
    if (strstr(handler, "SIG_IGN"))
        kill(run.pid, SIGWINCH);
    return finish(&run);
}

AT_EACH_LEVEL(signals, a_hangup_that_the_job_survived_does_not_prevent_a_restart)
{
    assert_prints(fail_after_hangup(level, "signal.SIG_IGN"), "training\nrestarted\n");
    assert_prints(fail_after_hangup(level, "lambda *_: (time.sleep(1.5), sys.exit(1))"),
                  "training\nrestarted\n");
    assert_prints(sh("jq -c '[.attempts[].cause]' r.json"), "[\"failed\",\"ok\"]\n");
    assert_status(fail_after_hangup(level, "lambda *_: os._exit(129)"), 129);
    assert_prints(sh("jq -c '[.attempts[].cause]' r.json"), "[\"stopped\"]\n");
}
