/* The record that every run leaves, as `ps -a` and `report` show it. */
#include "support/shell.h"

#include <signal.h>

#define HISTORY "$XDG_STATE_HOME/trainbox"
#define WAITER "sh -c 'echo ready; exec sleep 600'"

TestSuite(history, .init = isolate);

/* Waits until `ps -a --json` passes a jq test. A slow writer of a record may outlast its trainbox. */
static void await_listed(const char *as, const char *test)
{
    await_success("%s trainbox ps -a --json | jq -e '%s'", as, test);
}

static void await_record(const char *test)
{
    await_success("cat " HISTORY "/*.json | jq -se 'any(%s)'", test);
}

AT_EACH_LEVEL(history, six_runs_outlive_their_terminal_and_each_tells_its_story)
{
    static const char *const stories[][3] = {
        {"fine", " ok ", "finished after"},
        {"raises", " failed (1) ", "the job raised KeyError: 'lr' at job.py:3"},
        {"leaks", " out-of-memory (137) ", "100 MiB limit"},
        {"hangs", " running (stalled) ", "job.py:4"},
        {"slow", " timeout (124) ", "timeout after"},
        {"victim", " lost ", "trainbox was killed"},
    };
    const char *as = textf("as-level %s", level);
    write_file("job.py", "import os, sys, threading, time\n"
                         "while not os.path.exists('closed'): time.sleep(0.02)\n"
                         "if sys.argv[1] == 'raise': {}['lr']\n"
                         "if sys.argv[1] == 'hang': threading.Event().wait()\n"
                         "if sys.argv[1] == 'leak': os.execlp('slow-leak.py', 'slow-leak.py')\n");
    write_file("typed", "run() { trainbox run -d --name \"$@\"; }\n"
                        "run fine python3 job.py end\n"
                        "run raises python3 job.py raise\n"
                        "run leaks --memory 100m python3 job.py leak\n"
                        "run hangs --stall 2s python3 job.py hang\n"
                        "run slow --timeout 1s sleep 600\n"
                        "run victim sleep 600\n"
                        "sleep 600 & echo $! >bystander\n");
    assert_status(
        sh("SHELL=/bin/sh %s tmux -S tmux -f /dev/null new -d 'HISTFILE= bash --rcfile typed -i'", as), 0);
    await_success("test -s bystander");
    assert_status(sh("%s tmux -S tmux kill-server", as), 0);
    await_success(
        "! grep -qs sleeping /proc/$(cat bystander)/status && ! grep -qs . /proc/$(cat bystander)/cmdline");
    await_success("cat {$XDG_STATE_HOME,.local/state}/trainbox/*.json | grep victim | grep '\"time\"'");
    assert_status(
        sh("touch closed; kill -9 $(%s trainbox ps --json | jq '.[] | select(.name == \"victim\").pid')", as),
        0);

    for (size_t i = 0; i < sizeof stories / sizeof *stories; i++) {
        await_success("%s trainbox ps -a | grep '^%s .*%s'", as, stories[i][0], stories[i][1]);
        await_success("%s trainbox report %s | grep -F \"%s\"", as, stories[i][0], stories[i][2]);
    }
    assert_lacks(sh("%s trainbox report victim", as).out, "Probably memory");
    assert_prints(sh("%s trainbox report victim --json | jq -c '[.cause, .exit_code, .timeline != []]'", as),
                  "[\"lost\",null,true]\n");
    assert_prints(sh("%s trainbox ps -a --json | jq -r 'map(.state) | join(\" \")'", as),
                  "ended ended ended running ended lost\n");
    assert_status(sh("%s trainbox stop hangs", as), 0);
    await_no_survivors();
}

Test(history, a_record_is_a_private_report_without_the_environment)
{
    assert_status(sh("umask 0; trainbox run --history off true; ls $XDG_STATE_HOME"), 2);
    assert_status(
        sh("umask 0; trainbox run --name bert -e KEY=hunter2 --report r.json sh -c 'exit 3' $'\\e[2J'"), 3);
    await_success("cmp r.json " HISTORY "/*.json");
    assert_lacks(file_text("r.json"), "hunter2");
    assert_prints(sh("stat -c %%a " HISTORY " " HISTORY "/*"), "700\n600\n");
    assert_prints(sh("trainbox ps -a --json | jq -c --slurpfile saved r.json '.[] | "
                     "[.id == $saved[0].id, .state, .cause, .exit_code, .folder, .log, .pid, .command[2]]'"),
                  textf("[true,\"ended\",\"failed\",3,\"%s\",null,null,\"exit 3\"]\n", scratch()));
    assert_contains(sh("trainbox ps -a").out, " sh -c 'exit 3' $'\\x1b[2J'\n");
    assert_prints(sh("trainbox ps --json"), "[]\n");
}

Test(history, report_finds_a_run_by_name_or_id_and_a_file_comes_first)
{
    const char *show = "--json | jq -j '.name, \" \", .cause'";
    sh("trainbox run --name bert true; sleep 0.01; trainbox run --name bert false; sleep 0.01; "
       "trainbox run --name gpt --report gpt.json no-such-program");
    await_listed("", "map(select(.state == \"ended\")) | length == 3");
    const char *id = sh("trainbox ps -a --json | jq -j '.[0].id'").out;
    assert_prints(sh("trainbox report %s", show), "gpt not-started");
    assert_prints(sh("mkdir bert; trainbox report bert %s; rmdir bert", show), "bert failed");
    assert_prints(sh("trainbox report %s %s", id, show), "bert ok");
    assert_prints(sh("trainbox report %.8s %s", id, show), "bert ok");
    assert_refused_with(sh("trainbox report bret"), "did you mean 'bert'?");

    struct child live = start("exec trainbox run --name bert --history off " WAITER);
    await_output(&live, "ready\n");
    assert_prints(sh("trainbox report bert %s", show), "bert running");
    assert_prints(sh("cp gpt.json bert; trainbox report bert %s", show), "gpt not-started");
    kill(live.pid, SIGTERM);
    finish(&live);
}

Test(history, a_lost_run_tells_how_full_its_container_was)
{
    need("in-cgroup --memory 200M true", "needs a memory cgroup");
    write_file("job.py", "import time\nkept = b'x' * (182 << 20)\ntime.sleep(600)\n");
    struct child container = start("in-cgroup --memory 200M sh -c 'trainbox run python3 job.py; read line'");
    await_record(".presence | .memory_is_enclosed and .memory_free < .memory_size / 11");
    assert_status(sh("kill -9 $(trainbox ps --json | jq '.[].pid')"), 0);
    await_listed("", ".[0].state == \"lost\"");
    assert_status(
        sh("trainbox report | grep \"memory was at \\(9.\\|100\\)%% of the container's limit of 200 MiB\""),
        0);
    await_success("! grep -lsz '^SCRATCH=%s$' /proc/[0-9]*/environ | sed s/environ/comm/ | xargs grep -sx "
                  "'python3\\|trainbox-.*' | grep .",
                  scratch());
    finish(&container);
}

Test(history, a_run_of_another_host_is_lost_only_once_it_is_long_silent)
{
    struct child run = start("exec trainbox run " WAITER);
    await_record(".cause == \"running\"");
    kill(run.pid, SIGKILL);
    finish(&run);
    await_no_survivors();
    const char *edit =
        "for record in " HISTORY "/*.json; do jq '%s' $record >edited; mv edited $record; done; "
        "trainbox ps -a; trainbox report";
    assert_contains(sh(edit, ".host = \"gpu-7\" | .presence.boot_id = \"other\"").out, " running on gpu-7 ");
    assert_contains(sh(edit, "(.presence.updated_at, .presence.next_update_at) -= 3600").out,
                    "nothing has come from gpu-7 for 1h");
    assert_contains(sh(edit, "(.presence.updated_at, .started_at) = 1e9 | .host = \"'$(uname -n)'\"").out,
                    "the machine went down");
}

Test(history, a_run_in_a_container_is_seen_to_run_and_to_be_lost)
{
    struct child container = start("exec unshare --net --pid --kill-child --mount-proc trainbox run " WAITER);
    await_listed("", "length == 1");
    assert_prints(sh("trainbox ps -a --json | jq -r '.[].state'"), "running\n");
    kill(container.pid, SIGKILL);
    finish(&container);
    await_listed("", ".[0].state == \"lost\"");
}

Test(history, two_hundred_boxes_that_end_together_lose_no_record)
{
    assert_prints(sh("touch ready; exec 9>gate; flock 9; for i in {1..200}; do "
                     "trainbox run --name box$i sh -c 'echo >>ready; exec flock -s gate true' 9>&- & done; "
                     "until [ $(wc -l <ready) = 200 ]; do sleep 0.1; done; exec 9>&-; wait"),
                  "");
    await_no_survivors();
    assert_prints(sh("trainbox ps -a --json | jq 'map(select(.cause == \"ok\").name) | unique | length'; "
                     "ls " HISTORY " | wc -l"),
                  "200\n200\n");
}

Test(history, kill_9_at_any_moment_leaves_no_record_that_cannot_be_read)
{
    /* With job control each trainbox leads a process group, which the writers of its record are in. */
    sh("set -m; for i in {1..100}; do trainbox run sleep 0.03 & sleep 0.0$((RANDOM %% 6))$((RANDOM %% 10)); "
       "kill -9 -$!; wait; done");
    /* Chance seldom hits a writer with its draft unfinished, or not yet in place. */
    assert_status(sh("(ulimit -f 1; trainbox run --name cut true {1..999}) && "
                     "strace -f -o calls -e trace=/rename -e inject=/rename:signal=KILL trainbox run --name "
                     "cut true && "
                     "grep -q 'killed by SIGKILL' calls && trainbox run true"),
                  0);
    await_no_survivors();
    const struct outcome listed =
        sh("trainbox ps -a --json | jq 'map(select(.state != \"running\")) | length'");
    assert_text(listed.err, "");
    assert_prints(listed, sh("cat " HISTORY "/*.json | jq -s length").out);
}

Test(history, a_damaged_record_is_skipped_with_a_word)
{
    assert_status(sh("for name in a b c d whole; do trainbox run --name $name true; sleep 0.01; done"), 0);
    await_no_survivors();
    const struct outcome listed =
        sh("set -- " HISTORY "/*.json; truncate -s 0 $1; truncate -s -4 $2; head -c 99 /dev/urandom >$3; "
           "echo '[]' >$4; trainbox ps -a --json | jq -r '.[].name'");
    assert_prints(listed, "whole\n");
    cr_assert_eq(occurrences(listed.err, "skipped a record: "), 4, "%s", listed.err);
}

Test(history, a_home_that_is_missing_read_only_or_full_goes_unnoticed)
{
    write_file("homes", "unset XDG_STATE_HOME; mkdir sound locked full\n"
                        "mount -t tmpfs -o ro home locked\n"
                        "mount -t tmpfs -o size=4k home full; head -c 4096 /dev/zero >full/fill\n"
                        "for home in sound missing locked full; do\n"
                        "    HOME=$PWD/$home trainbox run sh -c 'sleep 0.1; exit 3'; echo $?\n"
                        "done\n"
                        "env -u HOME trainbox run echo homeless\n"
                        "until [ -e sound/.local/state/trainbox/.pruned ]; do sleep 0.02; done\n"
                        "test ! -e missing");
    const struct outcome runs = sh("unshare -m bash homes");
    assert_prints(runs, "3\n3\n3\n3\nhomeless\n");
    assert_text(runs.err, "");
}

Test(history, a_job_that_fills_the_home_is_not_taken_for_lost)
{
    write_file("steps",
               "mkdir -p $XDG_STATE_HOME; mount -t tmpfs -o size=64k home $XDG_STATE_HOME\n"
               "trainbox run sh -c 'until ls " HISTORY "/*.json; do sleep 0.02; done; "
               "cat /dev/zero >$XDG_STATE_HOME/checkpoint' >/dev/null\n"
               "while pgrep -x trainbox-record --ns $$ --nslist mnt >/dev/null; do sleep 0.02; done\n"
               "trainbox ps -a --json | jq -c '.[] | [.state, .exit_code]'\n");
    assert_prints(sh("unshare -m bash steps"), "[\"ended\",1]\n");
}

/* No daemon ever answers for this FUSE mount. */
Test(history, a_home_that_hangs_holds_up_neither_the_job_nor_its_signals_nor_its_pipe)
{
    need("test -c /dev/fuse", "needs FUSE");
    write_file(
        "steps",
        "unset XDG_STATE_HOME; mkdir home; exec 9<>/dev/fuse\n"
        "mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 stuck home\n"
        "timeout 0.2 ls home/.local; echo bare $?\n"
        "HOME=$PWD/home trainbox run --name stuck sh -c 'trap \"exit 3\" TERM; sleep 600 & wait' 9>&- | cat\n"
        "echo boxed ${PIPESTATUS[0]}\n");
    struct child run = start("unshare -m bash steps");
    await_success("trainbox ps --json | jq -e '.[0].processes == 2' && "
                  "pgrep -x trainbox-record -P $(trainbox ps --json | jq '.[].pid')");
    assert_status(sh("kill $(trainbox ps --json | jq '.[].pid')"), 0);
    const struct outcome outcome = finish(&run);
    assert_prints(outcome, "bare 124\nboxed 3\n");
    assert_text(outcome.err, "");
    await_no_survivors();
}

Test(history, root_with_a_users_variables_keeps_to_its_own_home)
{
    write_file("steps",
               "mount -t tmpfs home ~root; install -d -o 4242 ada\n"
               "setpriv --reuid 4242 ln -s $PWD lure\n"
               "env -u XDG_STATE_HOME HOME=$PWD/ada trainbox run true\n"
               "XDG_STATE_HOME=$PWD/ada/state trainbox run -d true >/dev/null\n"
               "XDG_STATE_HOME=$PWD/lure trainbox run true\n"
               "until [ $(ls ~root/.local/state/trainbox | grep -c json) = 3 ]; do sleep 0.02; done\n"
               "ls -A ada; test ! -e trainbox");
    assert_prints(sh("unshare -m bash -e steps"), "");
}

Test(history, the_ranks_of_a_large_job_take_turns_to_write)
{
    struct child rank = start("WORLD_SIZE=10000 RANK=9999 exec trainbox run --name rank " WAITER);
    await_output(&rank, "ready\n");
    struct child lone = start("exec trainbox run --name lone " WAITER);
    await_record(".name == \"lone\" and .presence.updated_at - .started_at > 1");
    assert_prints(sh("jq -r .name " HISTORY "/*.json"), "lone\n");
    assert_status(sh("trainbox stop %d %d", rank.pid, lone.pid), 0);
    await_record(".rank == 9999 and .cause == \"stopped\"");
    finish(&rank);
    finish(&lone);
}

Test(history, pruning_keeps_the_bound_but_spares_a_live_run_and_a_named_log)
{
    assert_status(
        sh("trainbox run -d --name live sleep 600; trainbox run --name old --log " HISTORY "/mine.log true"),
        0);
    await_record(".name == \"old\" and .cause == \"ok\"");
    await_record(".name == \"live\"");
    const char *live = sh("trainbox ps --json | jq -j '.[].pid'").out;
    /* A suspended run cannot refresh its record, which is made the oldest here. */
    await_success("kill -STOP %s; ! pgrep -x -r D,R,S trainbox-record -P %s", live, live);
    await_success("! trainbox ps -a | grep -q '^old .*running'; test -e " HISTORY "/.pruned");
    write_file("fill.py", "import os, sys\n"
                          "record = open(sys.argv[1]).read().replace('\"old\"', '\"copy\"')\n"
                          "for number in range(1100):\n"
                          "    stem = f'{number:013}-{number:012x}'\n"
                          "    open(stem + '.json', 'w').write(record)\n"
                          "    open(stem + '.log', 'w').truncate(3 << 30 if number >= 1096 else 10)\n"
                          "    for suffix in ('.json', '.log'):\n"
                          "        os.utime(stem + suffix, (1e9 + number, 1e9 + number))\n");
    assert_status(sh("cd " HISTORY
                     "; touch -d 2000-01-01 * .pruned; python3 $SCRATCH/fill.py $(grep -l '\"old\"' *.json); "
                     "trainbox run --name new true"),
                  0);
    await_success("trainbox ps -a --json | jq -e 'map(.name) | group_by(.) | map([.[0], length]) == "
                  "[[\"copy\", 999], [\"live\", 1], [\"new\", 1]]'");
    assert_prints(sh("cd " HISTORY "; ls mine.log; find . -size +1G | wc -l; ls *.log | wc -l"),
                  "mine.log\n2\n999\n");
    assert_status(sh("trainbox stop live && trainbox logs live"), 0);
}
