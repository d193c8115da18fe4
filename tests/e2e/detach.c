/* --detach, --log and `trainbox logs`. */
#include "support/shell.h"

#include <signal.h>

#define SUPERVISOR "$(trainbox ps --json | jq '.[].pid')"

TestSuite(detach, .init = isolate);

AT_EACH_LEVEL(detach, prints_the_name_and_lets_go_of_the_callers_pipes)
{
    write_file("steps",
               "name=$(trainbox run -dq --shm 100m --restart 1 sh -c 'cat; echo out; echo err >&2; exec "
               "sleep 600' 2>&1)\n"
               "until trainbox logs $name | grep -q err; do sleep 0.02; done\n"
               "trainbox ps --json | jq -r --arg name $name '.[] | select(.name == $name).log' | xargs cat\n"
               "trainbox stop $name; echo over\n");
    struct child caller = start("as-level %s bash -e steps", level);
    await_output(&caller, "over\n");
    assert_prints(finish(&caller), "out\nerr\nover\n");
    await_no_survivors();
}

Test(detach, a_refusal_comes_in_the_foreground)
{
    assert_prints(sh("trainbox run -d --name taken sleep 600"), "taken\n");
    assert_refused_with(sh("trainbox run -d --name taken true"), "already running");
    assert_refused_with(sh("trainbox run -d --user no-such-user true"), "no-such-user");
    assert_refused_with(sh("trainbox run -d --history off true"), "add --log FILE");
    assert_refused_with(sh("env -u XDG_STATE_HOME HOME=/missing trainbox run -d true"),
                        "give --detach a --log FILE");
    assert_refused_with(sh("trainbox run -d --log . true"), "--log");
    assert_refused_with(sh("unshare --pid --fork --mount-proc trainbox run -d true"), "docker run -d");
    const struct outcome missing = sh("trainbox run -d --log out no-such-program");
    assert_status(missing, 127);
    assert_text(missing.out, "");
    assert_contains(missing.err, "cannot run no-such-program");
    assert_text(file_text("out"), missing.err);
    assert_status(sh("trainbox stop taken"), 0);
    await_no_survivors();
}

Test(detach, kill_9_of_the_caller_at_any_moment_leaves_a_run_that_can_be_stopped_or_none)
{
    sh("for i in {1..40}; do trainbox run -d --stop-timeout 0 sleep 600 & "
       "sleep 0.00$((RANDOM %% 4))$((RANDOM %% 10)); kill -9 $!; wait $!; done");
    assert_status(sh("trainbox run -d sleep 600"), 0);
    await_success("trainbox ps --json | jq -e '.[].pid' | xargs -r trainbox stop; trainbox ps --json | jq -e "
                  "'. == []'");
    await_no_survivors();
    assert_text(sh("trainbox ps -a").err, "");
}

Test(detach, a_weaker_mechanism_is_told_to_the_caller_and_the_log)
{
    const struct outcome started = sh("as-level unprivileged trainbox run -d --memory 1g --log out true");
    assert_contains(started.err, "trainbox: ");
    assert_contains(file_text("out"), started.err);
}

/* Pending signals arrive in the order of their numbers, so USR1 shows that HUP has had its chance. */
Test(detach, a_hangup_reaches_only_a_job_that_is_not_detached)
{
    write_file(
        "job",
        "trap 'echo HUP' HUP; trap 'echo USR1; exit' USR1; echo ready; while :; do read line <>pipe; done");
    const char *steps = "mkfifo -m 666 pipe; trainbox run %1$s --log out%1$s bash job >/dev/null & "
                        "until grep -qs ready out%1$s; do sleep 0.02; done; pid=" SUPERVISOR "; "
                        "kill -HUP $pid; kill -USR1 $pid; trainbox logs -f; wait";
    assert_prints(sh(steps, "-d"), "ready\nUSR1\n");
    assert_contains(sh(steps, "").out, "HUP\n");
}

Test(detach, torchrun_survives_a_hangup_that_kills_it_under_nohup, HEAVY)
{
    need("test -x $TEST_TOOLS/torch/bin/torchrun", "needs torchrun from `make deps-all`");
    /* torchrun knows of its ranks only once it sleeps between polls. */
    const char *torchrun = "$TEST_TOOLS/torch/bin/torchrun --nproc-per-node 2 --no-python "
                           "sh -c 'until grep -q nanosleep /proc/$PPID/wchan; do sleep 0.05; done; "
                           "echo >>ready; until [ -e go ]; do sleep 0.05; done; echo trained'";
    struct child bare = start("ip link set lo up; exec nohup %s", torchrun);
    await_success("test $(wc -l <ready) = 2");
    kill(bare.pid, SIGHUP);
    assert_contains(finish(&bare).err, "got signal: 1");

    assert_status(sh("rm ready; trainbox run -d --name ddp %s", torchrun), 0);
    await_success("test $(wc -l <ready) = 2");
    const struct outcome log =
        sh("pkill -HUP -s " SUPERVISOR " -x trainbox; trainbox ps; touch go; trainbox logs -f ddp");
    cr_assert_eq(occurrences(log.out, "trained\n"), 2, "%s", log.out);
    await_success("trainbox report ddp --json | jq -e '.cause == \"ok\"'");
}

Test(detach, logs_follows_across_restarts_and_returns_at_the_end)
{
    write_file(
        "job",
        "echo attempt $TRAINBOX_ATTEMPT; until [ -e go ]; do sleep 0.02; done; [ $TRAINBOX_ATTEMPT = 2 ]");
    struct child follower =
        start("trainbox run -d --name twice --restart 3 sh job && trainbox logs -f twice");
    await_output(&follower, "attempt 1\n");
    write_file("go", "");
    const struct outcome followed = finish(&follower);
    assert_status(followed, 0);
    assert_contains(followed.out, "restarting in");
    assert_contains(followed.out, "attempt 2\n");
    await_no_survivors();
    assert_prints(sh("echo twice; trainbox logs -f"), followed.out);
}

Test(detach, logs_stops_following_a_run_that_is_lost)
{
    struct child follower = start("trainbox run -d sh -c 'echo ready; exec sleep 600' && trainbox logs -f");
    await_output(&follower, "ready\n");
    assert_status(sh("kill -9 " SUPERVISOR), 0);
    assert_status(finish(&follower), 0);
}

Test(detach, the_job_holds_the_log_itself_and_python_writes_to_it_at_once)
{
    write_file("job.py",
               "import os, sys\nprint(os.readlink('/proc/self/fd/1'), os.readlink('/proc/self/fd/2'))\n"
               "os.write(2, b'printed\\n')\nsys.stdin.read()\n{}['lr']\n");
    struct child bare = start("env -u PYTHONUNBUFFERED python3 job.py >bare 2>&1");
    struct child boxed =
        start("env -u PYTHONUNBUFFERED trainbox run --log out --report r.json python3 job.py");
    await_success("grep printed bare && grep printed out");
    assert_text(file_text("bare"), "printed\n");
    assert_text(file_text("out"), textf("%s/out %s/out\nprinted\n", scratch(), scratch()));
    finish(&bare);
    const struct outcome outcome = finish(&boxed);
    assert_status(outcome, 1);
    assert_text(textf("%s%s", outcome.out, outcome.err), "");
    assert_prints(sh("jq -c '[.error.type, .error.line]' r.json"), "[\"KeyError\",5]\n");
}

Test(detach, a_log_is_appended_to_and_each_run_shows_its_own_part)
{
    assert_prints(sh("echo old >out; for name in a b c; do trainbox run --name $name --log out echo $name; "
                     "sleep 0.01; done; "
                     "trainbox run --name plain true; cat out"),
                  "old\na\nb\nc\n");
    await_no_survivors();
    assert_prints(sh("trainbox logs b"), "b\n");
    struct child unrecorded =
        start("trainbox run --name first --log new echo first; sleep 0.03; "
              "exec trainbox run --history off --log new sh -c 'touch began; read line'");
    await_success("test -e began");
    assert_prints(sh("trainbox logs first"), "first\n");
    finish(&unrecorded);
    assert_refused_with(sh("trainbox logs plain"), "went to no log");
    assert_refused_with(sh("trainbox logs a b"), "one run");
    assert_refused_with(sh("trainbox logs --tail 5"), "unknown flag '--tail'");
    assert_refused_with(sh("rm out; trainbox logs a"), "cannot read");
}

Test(detach, log_and_report_take_placeholders_and_make_their_folders)
{
    assert_status(
        sh("trainbox run --name 50%%%% --log 'logs/%%n/%%t.log' --report 'saved/%%n/%%t.json' true"), 0);
    assert_prints(sh("time=$(date -d @$(jq .started_at saved/*/*) +%%Y%%m%%d-%%H%%M%%S); "
                     "ls logs/50%%/$time.log saved/50%%/$time.json | wc -l"),
                  "2\n");
}

Test(detach, root_writes_to_no_file_that_another_user_linked)
{
    assert_status(sh("echo precious >secret; ln secret hard; setpriv --reuid 4242 ln -s secret soft"), 0);
    assert_refused_with(sh("trainbox run --log soft echo x"), "another user's symbolic link");
    assert_refused_with(sh("trainbox run --log hard echo x"), "hard link");
    assert_status(sh("trainbox run -d --name box sleep 600"), 0);
    assert_refused_with(sh("trainbox top box --for 1ms --folded soft"), "another user's symbolic link");
    assert_status(sh("trainbox stop box"), 0);
    assert_text(file_text("secret"), "precious\n");
}

Test(detach, a_terminal_gets_colours_and_progress_bars_but_no_commands)
{
    const char *output = "\033[31mré\033[0m\r\033]0;title\a\033[2J\xff";
    write_file("output", output);
    assert_status(sh("trainbox run --log out cat output"), 0);
    await_no_survivors();
    assert_prints(sh("trainbox logs"), output);
    assert_prints(sh("script -qec 'trainbox logs' /dev/null"),
                  "\033[31mré\033[0m\r\\x1b]0;title\\x07\\x1b[2J\\xff");
}
