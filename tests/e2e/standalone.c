/* `trainbox init`, and trainbox as tini and dumb-init. Most tests run twice, on Debian's program and on ours,
 * so that what they expect is what the original does. */
#include "support/shell.h"

#include <signal.h>
#include <stdlib.h>

static const char *original(const char *name)
{
    need(textf("test -x /usr/bin/%s", name), "Debian's tini and dumb-init are not installed");
    return textf("/usr/bin/%s", name);
}

static const char *stand_in(const char *name)
{
    assert_status(sh("ln -s $STAGE/bin/trainbox %s", name), 0);
    return textf("%s/%s", scratch(), name);
}

#define SIDE_BY_SIDE(suite, program, name)                                                                   \
    static void suite##_##name(const char *init);                                                            \
    Test(suite, name##_original)                                                                             \
    {                                                                                                        \
        suite##_##name(original(program));                                                                   \
    }                                                                                                        \
    Test(suite, name)                                                                                        \
    {                                                                                                        \
        suite##_##name(stand_in(program));                                                                   \
    }                                                                                                        \
    static void suite##_##name(const char *init)
#define TINI(name) SIDE_BY_SIDE(init_tini, "tini", name)
#define DUMB_INIT(name) SIDE_BY_SIDE(init_dumb, "dumb-init", name)

/* The main process is "job"; "worker" is in its process group. */
#define JOB_AND_WORKER "sh -c 'echo-signals worker >worker & exec echo-signals job'"
/* Prints who adopts an orphan, and waits until that has been reaped. */
#define ORPHAN                                                                                               \
    "sh -c 'p=$(sh -c \"sleep 300 >&- & echo \\$!\"); ps -o comm= -p $(ps -o ppid= -p $p); kill $p; while "  \
    "[ -e /proc/$p ]; do sleep 0.01; done'"
#define SIGNAL_STATE "grep -E 'Sig(Blk|Ign)' /proc/self/status"
#define ODD_SIGNALS "env --ignore-signal=INT,TTOU,SEGV --block-signal=TERM,TTIN,ILL"

static void send_and_expect(struct child *child, int sent, int expected)
{
    kill(child->pid, sent);
    await_output(child, textf("job %d\n", expected));
}

static void await_state(pid_t pid, char state)
{
    await_success("grep -q '^State:.%c' /proc/%d/status", state, pid);
}

/* Gives what the worker has printed by the time that the job has had SIGUSR1 and been killed. */
static const char *worker_log(const char *launcher, const char *last_line)
{
    struct child child = start("rm -f worker; exec %s " JOB_AND_WORKER, launcher);
    const pid_t job = (pid_t)strtol(await_output(&child, "job ready "), NULL, 10);
    await_success("grep -q ready worker");
    const pid_t worker = (pid_t)strtol(file_text("worker") + strlen("worker ready "), NULL, 10);
    send_and_expect(&child, SIGUSR1, SIGUSR1);
    kill(job, SIGKILL);
    assert_status(finish(&child), 128 + SIGKILL);
    if (strcmp(last_line, "worker 28") == 0) /* signals are taken in order, so this one closes the log */
        kill(worker, SIGWINCH);
    await_success("grep -q '%s' worker", last_line);
    return strchr(file_text("worker"), '\n') + 1;
}

static void assert_gets_terminal(const char *launcher)
{
    write_file("front", "exec ps -o pid=,pgid=,tpgid= -p $$\n");
    assert_text(
        sh("script -qec 'exec %s sh front' /dev/null | awk '$1 == $2 && $2 == $3 + 0 { print \"in front\" }'",
           launcher)
            .out,
        "in front\n");
}

TINI(statuses)
{
    write_file("plain", "");
    assert_text(
        sh("t='%s -s'; $t true; echo $?; $t -- sh -c 'exit 42'; echo $?; $t -- sh -c 'kill -9 $$'; echo $?;"
           "$t ./absent; echo $?; $t ./plain; echo $?; $t /etc; echo $?; $t plain/x; echo $?; $t -- -- true; "
           "echo $?",
           init)
            .out,
        "0\n42\n137\n127\n126\n126\n1\n127\n");
}

TINI(remaps_statuses)
{
    assert_text(
        sh("for n in 0 1 143 255; do %s -s -e 143 -e 255 -- sh -c \"exit $n\"; echo $?; done", init).out,
        "0\n1\n0\n0\n");
    assert_status(sh("%s -s -e 143 -- sh -c 'kill $$'", init), 0);
}

TINI(refuses_bad_flags)
{
    const char *const flags[] = {"",          "-z true",         "-e 256 true", "-e -1 true",
                                 "-e x true", "-p SIGNOPE true", "-p",          "-c true"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        const struct outcome refused = sh("%s %s", init, flags[i]);
        assert_status(refused, 1);
        assert_text(refused.out, "");
        cr_assert_str_not_empty(refused.err);
    }
}

TINI(answers_on_stdout)
{
    assert_contains(sh("%s --version 2>&- && echo done", init).out, "tini version 0.19.0");
    assert_text(
        sh("for f in --version -h -l; do %s $f >out; echo $? $(test -s out && echo told); done", init).out,
        "0 told\n0 told\n0 told\n");
}

TINI(takes_flags_after_the_command)
{
    assert_text(sh("%s echo a -s -- -n b", init).out, "a -n b\n");
    assert_text(sh("POSIXLY_CORRECT=1 %s -s echo a -s", init).out, "a -s\n");
}

TINI(warns_unless_it_can_reap)
{
    assert_contains(sh("%s true", init).err, "TINI_SUBREAPER");
    assert_text(sh("%1$s -s true; TINI_SUBREAPER= %1$s true; TINI_VERBOSITY=0 %1$s true", init).err, "");
    cr_assert_str_not_empty(sh("%s -s -v true 2>&1", init).out);
    cr_assert_str_not_empty(sh("TINI_VERBOSITY=3 %s -s true 2>&1", init).out);
}

TINI(reaps_orphans)
{
    const struct outcome quiet = sh("%s -s -- " ORPHAN, init);
    assert_text(quiet.out, "tini\n");
    assert_text(quiet.err, "");
    cr_assert_eq(occurrences(sh("TINI_SUBREAPER=1 %s -w -- " ORPHAN, init).err, "\n"), 1);
}

TINI(is_pid_1)
{
    need_root();
    const struct outcome outcome = sh("unshare -pf --mount-proc %s -- " ORPHAN, init);
    assert_text(outcome.out, "tini\n");
    assert_text(outcome.err, "");
}

TINI(forwards_signals)
{
    struct child child = start("exec %s -s echo-signals job", init);
    await_output(&child, "ready");
    kill(child.pid, SIGTTIN);
    kill(child.pid, SIGTTOU);
    const int numbers[] = {SIGHUP,  SIGINT,   SIGQUIT,  SIGUSR1, SIGUSR2, SIGPIPE,
                           SIGALRM, SIGWINCH, SIGRTMIN, SIGTSTP, SIGCONT, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        send_and_expect(&child, numbers[i], numbers[i]);
    const struct outcome outcome = finish(&child);
    assert_status(outcome, 7);
    cr_assert_eq(occurrences(outcome.out, "\n"), 1 + sizeof numbers / sizeof *numbers);
}

TINI(signals_the_group_only_if_asked)
{
    assert_text(worker_log(textf("%s -s --", init), "worker 28"), "worker 28\n");
    assert_text(worker_log(textf("%s -sg --", init), "worker 28"), "worker 10\nworker 28\n");
    assert_text(worker_log(textf("env TINI_KILL_PROCESS_GROUP= %s -s --", init), "worker 28"),
                "worker 10\nworker 28\n");
}

TINI(leaves_the_signal_state_as_it_was)
{
    assert_text(sh(ODD_SIGNALS " %s -s -- " SIGNAL_STATE, init).out, sh(ODD_SIGNALS " " SIGNAL_STATE).out);
}

TINI(hears_of_its_parents_death)
{
    struct child child = start("%s -s -p SIGUSR1 echo-signals job & read -r", init);
    await_output(&child, "ready");
    finish(&child);
    await_success("grep -q 'job 10' %s", child.out_path);
}

TINI(hands_over_the_terminal)
{
    assert_gets_terminal(textf("%s -s --", init));
}

DUMB_INIT(statuses)
{
    assert_text(sh("for d in %1$s '%1$s -c'; do $d sh -c 'exit 42'; echo $?; $d -- sh -c 'kill $$'; echo $?; "
                   "$d ./absent; echo $?; $d /etc; echo $?; done",
                   init)
                    .out,
                "42\n143\n2\n2\n42\n143\n2\n2\n");
}

DUMB_INIT(refuses_bad_flags)
{
    const char *const flags[] = {"",
                                 "--yolo true",
                                 "-g true",
                                 "-r",
                                 "-r '' true",
                                 "-r 15 true",
                                 "-r 15::12 true",
                                 "-r a:b true",
                                 "-r 0:1 true",
                                 "-r 1:32 true",
                                 "-r 40:1 true"};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        const struct outcome refused = sh("%s %s", init, flags[i]);
        assert_status(refused, 1);
        cr_assert_str_not_empty(refused.err);
    }
}

DUMB_INIT(answers_on_stderr)
{
    assert_contains(sh("%s -V", init).err, "dumb-init v1.2.5");
    assert_text(sh("for f in -h --help -V --version '-v true' '--verbose true'; do %s $f 2>err && test -s "
                   "err && printf .; done",
                   init)
                    .out,
                "......");
    cr_assert_str_not_empty(sh("DUMB_INIT_DEBUG=1 %s true", init).err);
    assert_text(sh("DUMB_INIT_DEBUG=0 %s true", init).err, "");
}

DUMB_INIT(forwards_every_signal)
{
    struct child child = start("exec %s echo-signals job", init);
    await_output(&child, "ready");
    for (int number = 1; number <= SIGSYS; number++)
        if (number != SIGKILL && number != SIGTERM && number != SIGCHLD &&
            (number < SIGSTOP || number > SIGTTOU))
            send_and_expect(&child, number, number);
    send_and_expect(&child, SIGTERM, SIGTERM);
    assert_status(finish(&child), 7);
}

DUMB_INIT(rewrites_signals)
{
    struct child child = start("exec %s -r 15:3 --rewrite=2:0 -r 31:15 echo-signals job", init);
    await_output(&child, "ready");
    kill(child.pid, SIGINT);
    send_and_expect(&child, SIGTERM, SIGQUIT);
    send_and_expect(&child, SIGSYS, SIGTERM);
    assert_text(strchr(finish(&child).out, '\n'), "\njob 3\njob 15\n");
}

DUMB_INIT(signals_and_ends_the_group)
{
    assert_text(worker_log(init, "worker 15"), "worker 10\nworker 15\n");
    assert_text(worker_log(textf("%s -r 15:12", init), "worker 12"), "worker 10\nworker 12\n");
    assert_text(worker_log(textf("%s --single-child", init), "worker 28"), "worker 28\n");
    assert_text(worker_log(textf("env DUMB_INIT_SETSID=0 %s", init), "worker 28"), "worker 28\n");
}

DUMB_INIT(stops_with_its_child)
{
    struct child child = start("exec %s echo-signals job", init);
    const pid_t job = (pid_t)strtol(await_output(&child, "ready "), NULL, 10);
    for (int number = SIGTSTP; number <= SIGTTOU; number++) {
        kill(child.pid, number);
        await_state(job, 'T');
        await_state(child.pid, 'T');
        send_and_expect(&child, SIGCONT, SIGCONT);
    }
}

DUMB_INIT(passes_stop_signals_to_a_single_child)
{
    struct child child = start("exec %s -c echo-signals job", init);
    await_output(&child, "ready");
    send_and_expect(&child, SIGTSTP, SIGTSTP);
    await_state(child.pid, 'T');
    send_and_expect(&child, SIGCONT, SIGCONT);
}

DUMB_INIT(clears_the_signal_state)
{
    assert_text(sh(ODD_SIGNALS " %s " SIGNAL_STATE, init).out, sh(SIGNAL_STATE).out);
}

DUMB_INIT(leaves_the_working_folder)
{
    assert_text(
        sh("%s sh -c 'until [ $(readlink /proc/$PPID/cwd) = / ]; do sleep 0.01; done; pwd'", init).out,
        textf("%s\n", scratch()));
}

DUMB_INIT(hands_over_the_terminal)
{
    assert_gets_terminal(init);
}

Test(init, reaps_with_no_flag)
{
    const struct outcome outcome = sh("trainbox-static init " ORPHAN);
    assert_text(outcome.out, "trainbox-static\n");
    assert_text(outcome.err, "");
}

Test(init, has_trainboxs_statuses)
{
    assert_text(sh("t='trainbox init'; $t sh -c 'exit 3'; echo $?; $t -e 3 sh -c 'exit 3'; echo $?; $t; echo "
                   "$?; $t -z true; echo $?; $t /etc; echo $?; $t ./absent; echo $?")
                    .out,
                "3\n0\n125\n125\n126\n127\n");
}

Test(init, rewrites_by_name)
{
    assert_text(worker_log("trainbox init -g -r TERM:INT", "worker 28"), "worker 10\nworker 28\n");
    struct child child = start("exec trainbox init -r usr1:SIGTERM echo-signals job");
    await_output(&child, "ready");
    send_and_expect(&child, SIGUSR1, SIGTERM);
}

Test(init, gets_the_status_though_sigchld_was_ignored)
{
    assert_status(sh("env --ignore-signal=CHLD trainbox init false"), 1);
    assert_text(sh("env --ignore-signal=CHLD trainbox init " SIGNAL_STATE).out,
                sh("env --ignore-signal=CHLD " SIGNAL_STATE).out);
}

Test(init, gives_the_terminal_back)
{
    assert_gets_terminal("trainbox init");
    write_file("twice", "trainbox init true; exec \"$@\"\n");
    assert_gets_terminal("sh twice");
}

Test(init, answers_to_each_name)
{
    assert_contains(sh("%s --version", stand_in("docker-init")).out, "tini version");
    assert_contains(sh("%s --version", stand_in("tini-static")).out, "tini version");
}
