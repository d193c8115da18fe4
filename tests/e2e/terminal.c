/* Typing at an interactive bash on a real pseudo-terminal. What a test waits for is computed by the shell, as
 * in `echo $((6*7))`, so that the echo of the typing itself cannot be taken for it. */
#include "support/shell.h"

#include <unistd.h>

#define PROMPT "prompt> "
#define CTRL_C "\003"
#define CTRL_D "\004"
#define CTRL_Z "\032"

/* Says that it is reading, and then echoes lines in capitals. */
#define SHOUTER "perl -e '$| = 1; print uc qq(reading\\n); print uc while <STDIN>'"

static void type(const struct child *shell, const char *keys)
{
    cr_assert_eq(write(shell->input, keys, strlen(keys)), (ssize_t)strlen(keys));
}

static void type_and_await(struct child *shell, const char *keys, const char *text)
{
    type(shell, keys);
    await_output(shell, text);
}

static struct child open_shell(const char *level)
{
    write_file("rc", "PS1='" PROMPT "'; HISTFILE=; set -b; export TRAINBOX_QUIET=1 TERM=vt100 LESS=\n");
    struct child shell = start("exec script -qfec 'as-level %s bash --rcfile rc -i' /dev/null", level);
    await_output(&shell, PROMPT);
    return shell;
}

/* Returns all that the terminal showed. */
static const char *assert_usable_and_close(struct child *shell)
{
    type_and_await(shell, "echo $((6*7)) works\n", "42 works");
    type(shell, "exit 0\n");
    const struct outcome end = finish(shell);
    assert_status(end, 0);
    return end.out;
}

AT_EACH_LEVEL(terminal, the_job_is_in_the_foreground)
{
    struct child shell = open_shell(level);
    type_and_await(&shell,
                   "trainbox run python3 -c 'import os; print(os.tcgetpgrp(0) == os.getpid(), 1+1)'\n",
                   "True 2");
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, ctrl_c_arrives_once)
{
    write_file("count.pl",
               "$| = 1; $SIG{INT} = sub { $n++ }; print uc qq(armed\\n); select(undef, undef, undef, 0.05) "
               "until $n;\nselect(undef, undef, undef, 0.3); print qq(got $n signals\\n);\n");
    struct child shell = open_shell(level);
    static const char *const commands[] = {"trainbox run perl count.pl\n",
                                           "bash -c 'trainbox run perl count.pl; :'\n"};
    for (size_t i = 0; i < 2; i++) {
        type_and_await(&shell, commands[i], "ARMED");
        type_and_await(&shell, CTRL_C, "got 1 signals");
        await_output(&shell, PROMPT);
    }
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, ctrl_c_ends_a_loop)
{
    write_file("loop.sh", "for i in 1 2; do trainbox run \"$@\"; echo round $i over; done\n");
    write_file("sleeper.pl", "$| = 1; print qq(SLEEPING\\n); sleep 600;\n");
    struct child shell = open_shell(level);
    type_and_await(&shell, "for i in 1 2; do trainbox run perl sleeper.pl; echo round $i over; done\n",
                   "SLEEPING");
    type_and_await(&shell, CTRL_C, PROMPT);
    type_and_await(&shell, "bash loop.sh perl sleeper.pl\n", "SLEEPING");
    type_and_await(&shell, CTRL_C, PROMPT);
    type_and_await(&shell, "bash loop.sh " SHOUTER "\n", "READING");
    type_and_await(&shell, "this job has taken the terminal\n", "THIS JOB");
    type_and_await(&shell, CTRL_C, PROMPT);
    assert_lacks(assert_usable_and_close(&shell), "round 1 over");
}

AT_EACH_LEVEL(terminal, exec_gives_a_shell_that_has_the_keys_and_ends_with_the_box)
{
    isolate();
    write_file("inner-rc", "PS1='$TRAINBOX_BOX$((1+1))> '; HISTFILE=\n");
    struct child shell = open_shell(level);
    type_and_await(
        &shell,
        "trainbox run -d --name box --shm 32m sleep 600; trainbox exec box -- bash --rcfile inner-rc\n",
        "box2> ");
    type_and_await(&shell, SHOUTER "\n", "READING");
    type_and_await(&shell, CTRL_C, "box2> ");
    type_and_await(&shell, "exit 5\n", PROMPT);
    type_and_await(&shell, "echo status $?\n", "status 5");
    type_and_await(&shell, "trainbox exec box -- " SHOUTER "\n", "READING");
    type_and_await(&shell, CTRL_Z, "Stopped");
    type_and_await(&shell, "trainbox stop box; echo stop gave $?\n", "stop gave 0");
    type_and_await(&shell, "fg; echo exec gave $?\n", "exec gave 137");
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, ctrl_z_and_fg)
{
    write_file("script.sh", "trainbox run " SHOUTER "; true\n");
    struct child shell = open_shell(level);
    static const char *const commands[] = {"trainbox run " SHOUTER "\n", "sh script.sh\n"};
    for (size_t i = 0; i < 2; i++) {
        type_and_await(&shell, commands[i], "READING");
        type_and_await(&shell, "before\n", "BEFORE");
        type_and_await(&shell, CTRL_Z, "Stopped");
        await_output(&shell, PROMPT);
        type_and_await(&shell, "fg\n", i == 0 ? "trainbox run" : "sh script.sh");
        type_and_await(&shell, "after\n", "AFTER");
        type_and_await(&shell, CTRL_D, PROMPT);
    }
    assert_usable_and_close(&shell);
}

Test(terminal, ctrl_z_stops_a_job_that_never_took_the_terminal)
{
    need_root();
    struct child shell = open_shell("root");
    type_and_await(&shell, "trainbox run sh -c 'echo $((5*5)) up; exec sleep 617' | cat\n", "25 up");
    type_and_await(&shell, CTRL_Z, "Stopped");
    await_success("pgrep -r T -f 'sleep 617$' | xargs -r ps -o comm= | grep -qx sleep");
    type_and_await(&shell, "bg\n", PROMPT);
    await_success("pgrep -r S -xf 'sleep 617'");
    type_and_await(&shell, "kill %1\n", "Terminated");
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, bash_in_the_box_has_job_control)
{
    write_file("inner", "PS1='inner> '; HISTFILE=\n");
    struct child shell = open_shell(level);
    type_and_await(&shell, "trainbox run -- bash --rcfile inner\n", "inner> ");
    type_and_await(&shell, SHOUTER "\n", "READING");
    type_and_await(&shell, CTRL_Z, "Stopped");
    type_and_await(&shell, "fg\n", "perl");
    type_and_await(&shell, "again\n", "AGAIN");
    type_and_await(&shell, CTRL_C, "inner> ");
    type_and_await(&shell, "exit\n", PROMPT);
    assert_lacks(assert_usable_and_close(&shell), "no job control");
}

AT_EACH_LEVEL(terminal, pdb_reads_the_keyboard)
{
    struct child shell = open_shell(level);
    static const char *const endings[] = {"", " | cat"};
    for (size_t i = 0; i < 2; i++) {
        type_and_await(&shell, textf("trainbox run python3 -uc 'breakpoint(); x = 1'%s\n", endings[i]),
                       "(Pdb)");
        type_and_await(&shell, "p 111 * 3\n", "333");
        type_and_await(&shell, "c\n", PROMPT);
    }
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, less_gets_its_keys_while_the_job_runs)
{
    struct child shell = open_shell(level);
    type_and_await(&shell, "trainbox run seq 1000 99999999 | less\n", "1005");
    type_and_await(&shell, "/^1[5]00\n", "1505");
    type_and_await(&shell, "q", PROMPT);
    assert_lacks(assert_usable_and_close(&shell), "Stopped");
}

Test(terminal, a_reader_in_the_pipeline_gets_it_back_from_the_job)
{
    need_root();
    struct child shell = open_shell("root");
    type(&shell, "trainbox run sh -c 'read a; echo $a; exec sleep 600' | "
                 "sh -c 'read a; echo $a-seen; read b </dev/tty; echo $b-seen'\n");
    type_and_await(&shell, "first\n", "first-seen");
    type_and_await(&shell, "second\n", "second-seen");
    type_and_await(&shell, CTRL_C, PROMPT);
    assert_usable_and_close(&shell);
}

AT_EACH_LEVEL(terminal, a_background_job_leaves_it_alone_and_stops_to_read)
{
    struct child shell = open_shell(level);
    type_and_await(&shell, "trainbox run " SHOUTER " &\n", "Stopped");
    type_and_await(&shell, "echo $((3*3)) mine\n", "9 mine");
    type_and_await(&shell, "fg\n", "trainbox run");
    type_and_await(&shell, "now yours\n", "NOW YOURS");
    type_and_await(&shell, CTRL_D, PROMPT);
    type_and_await(&shell, "trainbox run true &\n", "Done");
    assert_usable_and_close(&shell);
}

Test(terminal, an_orphaned_job_gets_an_error_from_it_as_it_would_outside)
{
    need_root();
    struct child shell = open_shell("root");
    write_file("late.sh", "until test -e orphaned; do sleep 0.05; done; cat /dev/tty\n");
    type_and_await(&shell, "(trainbox run sh late.sh &); touch orphaned\n", "Input/output error");
    assert_usable_and_close(&shell);
}

Test(terminal, a_ctrl_c_that_the_job_catches_is_no_failure_to_restart_and_reaches_the_script)
{
    need_root();
    // Perl puts off a handler in %SIG, so a signal just before the read would wait for the next line.
    write_file("catch.pl", "use POSIX; $| = 1; sigaction SIGINT, POSIX::SigAction->new(sub { _exit 1 }); "
                           "print qq(ARMED\\n); print uc while <STDIN>;\n");
    struct child shell = open_shell("root");
    type_and_await(&shell, "trainbox run --restart 2 perl catch.pl\n", "ARMED");
    type_and_await(&shell, CTRL_C, PROMPT);
    type_and_await(&shell, "sh -c 'trap \"echo $((4*4)) heard\" INT; trainbox run perl catch.pl'\n", "ARMED");
    type_and_await(&shell, "taken\n", "TAKEN");
    type_and_await(&shell, CTRL_C, "16 heard");
    cr_assert_eq(occurrences(assert_usable_and_close(&shell), "ARMED"), 2);
}

Test(terminal, a_job_that_interrupts_itself_does_not_interrupt_the_script)
{
    need_root();
    struct child shell = open_shell("root");
    type(&shell, "sh -c 'trainbox run perl -e \"<STDIN>; kill 2, \\$\\$\"; echo $((4*4)) goes on'\n");
    type_and_await(&shell, "line\n", "16 goes on");
    assert_usable_and_close(&shell);
}

Test(terminal, a_trainer_behind_a_wrapper_saves_after_ctrl_c)
{
    need_root();
    write_file("slow.pl", "$| = 1; $SIG{INT} = sub { sleep 3; print qq(SAVED\\n); exit }; "
                          "print qq(ARMED\\n); sleep 1 while 1\n");
    struct child shell = open_shell("root");
    type_and_await(&shell, "trainbox run flock lock perl slow.pl; echo\n", "ARMED");
    type_and_await(&shell, CTRL_C, PROMPT);
    assert_contains(assert_usable_and_close(&shell), "SAVED");
}

Test(terminal, ctrl_c_cuts_the_teardown_short_and_ends_a_loop)
{
    need_root();
    write_file("stubborn.pl",
               "$| = 1; $SIG{TERM} = sub { print qq(ASKED\\n) }; exit if fork; sleep 1 while 1\n");
    struct child shell = open_shell("root");
    type_and_await(&shell, "for i in 1 2; do trainbox run --stop-timeout 1h perl stubborn.pl; done\n",
                   "ASKED");
    type_and_await(&shell, CTRL_C, PROMPT);
    assert_usable_and_close(&shell);
    assert_text(survivors(), "");
}

Test(terminal, the_job_reads_it_where_sigttin_is_ignored)
{
    need_root();
    struct child shell = open_shell("root");
    static const char *const commands[] = {
        "echo \"$(trainbox run sh -c 'echo $((8*8)) >&2; head -n1')-read\"\n",
        "trainbox run timeout --foreground 600 sh -c 'echo $((8*8)) >&2; "
        "head -n1' | sed s/$/-read/\n"};
    for (size_t i = 0; i < 2; i++) {
        type_and_await(&shell, commands[i], "64");
        type_and_await(&shell, "line\n", "line-read");
    }
    assert_usable_and_close(&shell);
}

Test(terminal, kill_ends_a_job_that_is_stopped_in_the_background)
{
    need_root();
    struct child shell = open_shell("root");
    for (int round = 0; round < 10; round++) {
        type_and_await(&shell, "trainbox run cat &\n", "Stopped");
        type_and_await(&shell, "kill %%\n", "Terminated");
    }
    assert_usable_and_close(&shell);
}
