/* ps, stop and dump. Each test has a network namespace of its own, in which its boxes are the only ones. */
#include "support/shell.h"

#include <signal.h>

#define STRANGER "setpriv --reuid 4343 --regid 4343 --clear-groups "
#define WAITER "sh -c 'echo ready; exec sleep 600'"

static struct child start_box(const char *prefix, const char *flags_and_command)
{
    struct child box = start("exec %s trainbox run -q %s", prefix, flags_and_command);
    await_output(&box, "ready\n");
    return box;
}

static const char *names(const char *prefix)
{
    const struct outcome outcome = sh("set -o pipefail; %s trainbox ps --json | jq -r '.[].name'", prefix);
    assert_status(outcome, 0);
    return outcome.out;
}

AT_EACH_LEVEL(boxes, a_box_is_listed_dumped_and_stopped_from_another_session)
{
    isolate();
    write_file("job", "trap 'echo saved; exit 3' TERM; sleep 600 & echo ready; wait");
    struct child box = start_box(textf("as-level %s", level),
                                 "--name bert --shm 100m --restart 2 --stop-signal TERM -- sh job");
    const char *other = textf("as-level %s setsid --wait env -i $STAGE/bin/trainbox", level);
    assert_prints(
        sh("%s ps --json | jq -c '.[] | [.name, .pid, .age < 180, .processes, .memory > 0, .command]'",
           other),
        textf("[\"bert\",%d,true,2,true,[\"sh\",\"job\"]]\n", box.pid));
    await_success("%s dump bert | grep -q '^    .trainer. sleep (pid [0-9, a-z]*): sleeping$'", other);
    assert_prints(sh("%s stop bert", other), "");
    assert_text(survivors(), "");
    cr_assert_eq(occurrences(finish(&box).out, "ready"), 1);
    assert_prints(sh("%s ps --json", other), "[]\n");
}

Test(boxes, stop_sends_the_stop_signal_and_then_kills, .init = isolate)
{
    write_file("job.py",
               "import signal, time\nsignal.signal(signal.SIGUSR2, lambda *_: print('asked', flush=True))\n"
               "print('ready', flush=True)\ntime.sleep(600)\n");
    struct child box = start_box("", "--name deaf --stop-signal USR2 --stop-timeout 2s -- python3 job.py");
    assert_prints(sh("trainbox stop deaf"), "");
    assert_text(survivors(), "");
    const struct outcome outcome = finish(&box);
    assert_status(outcome, 128 + SIGKILL);
    assert_text(outcome.out, "ready\nasked\n");
}

Test(boxes, stop_takes_several_names_and_a_timeout_and_tells_each_log, .init = isolate)
{
    write_file("deaf", "trap '' TERM; echo ready; exec sleep 600");
    assert_status(sh("for name in a b c; do trainbox run -d --name $name --stop-timeout 1h sh deaf; done"),
                  0);
    await_success("test $(for name in a b c; do trainbox logs $name; done | grep -c ready) = 3");
    assert_refused_with(sh("trainbox stop -t soon a"), "-t: 'soon'");
    assert_refused_with(sh("trainbox stop a -tsoon"), "-t: 'soon'");
    assert_refused_with(sh("trainbox stop --timeout=soon a"), "-t: 'soon'");
    assert_refused_with(sh("trainbox stop -t 100ms a nobody b"), "'nobody'");
    assert_text(names(""), "c\n");
    assert_prints(sh("trainbox stop -t0 $(trainbox ps --json | jq -r '.[].id')"), "");
    assert_prints(
        sh("for name in a b c; do trainbox logs $name; done | grep -c 'stopped .* `trainbox stop`'"), "3\n");
}

Test(boxes, a_name_is_held_while_its_box_lives_and_no_longer, .init = isolate)
{
    struct child box = start_box("", "--name once " WAITER);
    const struct outcome twin = sh("trainbox run --name once echo started");
    assert_refused_with(twin, textf("'once' is already running (pid %d)", box.pid));
    assert_text(twin.out, "");
    kill(box.pid, SIGKILL);
    finish(&box);
    assert_text(names(""), "");
    assert_prints(sh("trainbox run --name once printenv TRAINBOX_BOX"), "once\n");
    await_success("! grep trainbox /proc/net/unix");
}

Test(boxes, of_twins_that_start_together_one_runs, .init = isolate)
{
    struct child twins = start("for i in {1..12}; do (trainbox run --name twin " WAITER
                               " 2>/dev/null || echo over) & done; wait");
    for (int i = 0; i < 11; i++)
        await_output(&twins, "over\n");
    await_success("trainbox dump twin | grep -q sleeping");
    assert_prints(sh("trainbox stop twin"), "");
    cr_assert_eq(occurrences(finish(&twins).out, "ready"), 1);
}

Test(boxes, a_generated_name_comes_from_the_script, .init = isolate)
{
    write_file("train.sh", "echo $TRAINBOX_BOX; trainbox run sh -c 'echo $TRAINBOX_BOX'");
    assert_prints(sh("trainbox run sh -e ./train.sh | sed 's/-[0-9a-f]\\{4\\}$//'"), "train\nsh\n");
}

Test(boxes, an_unknown_name_gets_the_nearest_or_the_list, .init = isolate)
{
    assert_refused_with(sh("trainbox stop resnet"), "none is running");
    struct child box = start_box("", "--name resnet " WAITER);
    assert_refused_with(sh("trainbox dump resnte"), "did you mean 'resnet'?");
    assert_refused_with(sh("trainbox stop llama-70b"), "running now: resnet");
    assert_refused_with(sh("trainbox stop"), "the name of one box");
    assert_refused_with(sh("trainbox stop -f resnet"), "unknown flag '-f'");
    assert_refused_with(sh("trainbox ps -all"), "unknown flag '-all'");
    assert_refused_with(sh("trainbox ps resnet"), "does not take 'resnet'");
    assert_refused_with(sh("trainbox stop -- -t5"), "no box of yours is named '-t5'");
    assert_prints(
        sh("for command in ps stop dump logs exec; do trainbox $command --help | grep Examples; done"),
        "Examples:\nExamples:\nExamples:\nExamples:\nExamples:\n");
    assert_prints(sh("trainbox stop %d", box.pid), "");
    assert_status(finish(&box), 128 + SIGTERM);
}

Test(boxes, odd_arguments_and_process_names_stay_text, .init = isolate)
{
    write_file("job", "printf 'a\\n\\033[2J' >/proc/$$/comm; echo ready; read line");
    struct child box = start_box("", "--name 'modèle 2' sh job $'x\\n\\e[2J' $'\\xff'");
    assert_contains(sh("trainbox ps").out, " sh job $'x\\n\\x1b[2J' $'\\xff'\n");
    assert_prints(sh("trainbox ps --json | jq -c '.[] | [.name, .command[2:]]'"),
                  "[\"modèle 2\",[\"x\\n\\u001b[2J\",\"\\\\xff\"]]\n");
    assert_contains(sh("trainbox ps").out, "NAME          PID");
    assert_contains(sh("trainbox dump 'modèle 2'").out, "] a\\n\\x1b[2J (pid ");
    finish(&box);
}

Test(boxes, a_suspended_box_is_listed_and_can_be_stopped, .init = isolate)
{
    struct child box = start_box("", "--name paused " WAITER);
    kill(box.pid, SIGSTOP);
    await_success("trainbox ps | grep '^paused  *%d .*(suspended)'", box.pid);
    assert_contains(sh("trainbox ps -a").out, "  suspended  ");
    assert_refused_with(sh("trainbox dump paused"), "suspended");
    assert_prints(sh("trainbox stop paused"), "");
    assert_status(finish(&box), 128 + SIGTERM);
}

AT_EACH_LEVEL(boxes, a_suspended_box_outlasts_any_number_of_looks)
{
    isolate();
    const char *as = textf("as-level %s", level);
    assert_status(sh("ln -s $(command -v trainbox) tb"), 0);
    struct child box = start_box(textf("%s sh -c 'exec ./tb \"$@\"'", as), "--name paused " WAITER);
    kill(box.pid, SIGSTOP);
    await_success("%s trainbox ps | grep '^paused  *%d .*(suspended)'", as, box.pid);
    assert_prints(sh("control-peer.py fill $(%s id -u) paused", as), "");
    assert_prints(sh("%s trainbox ps --json | jq -c 'map(.pid)'", as), textf("[%d]\n", box.pid));
    assert_refused_with(sh("%s trainbox run --name paused true", as), "already running");
    assert_prints(sh("%s trainbox stop paused", as), "");
    assert_status(finish(&box), 128 + SIGTERM);
}

Test(boxes, another_user_cannot_list_dump_or_stop, .init = isolate)
{
    struct child box = start_box("as-level user", "--name private " WAITER);
    assert_text(names(STRANGER), "");
    assert_text(names(""), "");
    assert_lacks(sh("cat /proc/net/unix").out, "private");
    assert_refused_with(sh(STRANGER "trainbox stop private"), "none is running");
    assert_refused_with(sh(STRANGER "trainbox dump %d", box.pid), "none is running");
    assert_prints(sh("for request in j d s; do " STRANGER "control-peer.py ask 4242 private $request; done"),
                  "no answer\nno answer\nno answer\n");
    assert_contains(sh("as-level user control-peer.py ask 4242 private d").out,
                    "private:\n  [trainer] sleep");
    assert_prints(sh("as-level user trainbox stop private"), "");
    finish(&box);
}

Test(boxes, a_box_that_answers_as_release_0_1_0_did_is_listed_dumped_and_stopped, .init = isolate)
{
    struct child box = start("exec control-peer.py old-box 0 veteran");
    await_output(&box, "ready\n");
    assert_prints(sh("trainbox ps --json | jq -c '.[] | [.name, .pid, .processes, .memory, .command]'"),
                  textf("[\"veteran\",%d,3,1048576,[\"python\",\"a b.py\"]]\n", box.pid));
    assert_contains(sh("trainbox ps").out, "        3      1 MiB  python 'a b.py'\n");
    assert_prints(sh("trainbox dump veteran"), "veteran:\n  no process is running\n");
    assert_contains(sh("trainbox ps -a").out, "  running  ");
    assert_refused_with(sh("trainbox exec veteran true"), "older trainbox");
    assert_refused_with(sh("trainbox logs veteran"), "older trainbox");
    const struct outcome stop = sh("trainbox stop -t 5 veteran");
    assert_status(stop, 0);
    assert_contains(stop.err, "its own --stop-timeout holds");
    assert_status(finish(&box), 0);
}

Test(boxes, ps_quotes_a_word_that_is_not_utf8_so_that_a_shell_reads_it_back, .init = isolate)
{
    struct child box = start_box("", "--name odd " WAITER " $'caf\\xe9'");
    assert_contains(sh("trainbox ps").out, "sleep 600' $'caf\\xe9'\n");
    assert_prints(sh("trainbox stop odd"), "");
    finish(&box);
}

Test(boxes, a_squatter_neither_blocks_a_name_nor_passes_for_a_box, .init = isolate)
{
    struct child squatter = start("exec " STRANGER "control-peer.py squat 0 wanted");
    await_output(&squatter, "ready\n");
    assert_text(names(""), "");
    struct child box = start_box("", "--name wanted " WAITER);
    assert_text(names(""), "wanted\n");
    assert_refused_with(sh("trainbox run --name wanted true"), "already running");
    assert_prints(sh("trainbox stop wanted"), "");
    finish(&box);
    finish(&squatter);
}

Test(boxes, a_container_on_the_hosts_network_cannot_command_the_hosts_boxes, .init = isolate)
{
    const char *contained = "unshare --pid --fork --mount-proc";
    struct child box = start_box("", "--name host " WAITER);
    assert_text(names(contained), "");
    assert_prints(sh("%s control-peer.py ask 0 host s", contained), "no answer\n");
    assert_prints(sh("%s trainbox run --name host echo started", contained), "started\n");
    assert_prints(sh("trainbox stop host"), "");
    finish(&box);
}

Test(boxes, a_nested_box_is_seen_and_stopped_from_outside, .init = isolate)
{
    write_file("job", "trainbox run -q --name inner " WAITER "; echo went on");
    struct child box = start_box("", "--name outer sh job");
    assert_text(names(""), "outer\ninner\n");
    assert_prints(sh("trainbox stop inner"), "");
    assert_contains(finish(&box).out, "went on");
}

Test(boxes, a_box_that_cannot_register_still_runs, .init = isolate)
{
    const char *const calls[] = {"socket", "bind", "listen", "epoll_create1", "epoll_ctl", "getrandom"};
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++)
        assert_prints(sh("strace -o calls -e trace=%1$s -e inject=%1$s:error=EPERM trainbox run echo started "
                         "&& grep -q INJECTED calls",
                         calls[i]),
                      "started\n");
}

Test(boxes, docker_exec_finds_the_box_under_a_read_only_root, HEAVY)
{
    need_docker_engine();
    const char *container = "boxes-read-only";
    struct child box = start(
        "exec in-docker --name %s --read-only -u 1000 -- trainbox run -q --name main " WAITER, container);
    await_output(&box, "ready\n");
    assert_text(names(textf("private-docker exec %s", container)), "main\n");
    await_success("private-docker exec %s trainbox dump main | grep sleeping", container);
    sh("private-docker exec %s trainbox stop main", container);
    assert_status(finish(&box), 128 + SIGTERM);
}
