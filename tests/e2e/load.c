/* Signals at any moment, and many of everything. */
#include "support/shell.h"

#include <signal.h>
#include <stdlib.h>

AT_EACH_LEVEL(load, a_signal_at_any_moment, HEAVY)
{
    const char *rounds = getenv("SIGNAL_ROUNDS") ? getenv("SIGNAL_ROUNDS") : "300";
    const struct outcome run =
        sh("as-level %s signal-lottery %s trainbox run -q --shm 1g -m 2g --stop-timeout 0 sleepers 3", level,
           rounds);
    assert_status(run, 0);
    assert_text(run.out, textf("%s rounds\n", rounds));
    await_no_survivors();
}

AT_EACH_LEVEL(load, two_hundred_boxes_at_once, HEAVY)
{
    write_file(
        "boxes",
        "exec 3<&0\n"
        "for i in $(seq 200); do\n"
        "  trainbox run -q --shm 1g -m 2g --pids-limit 50 --stop-timeout 0 sleepers 2 <&3 || echo failed &\n"
        "done; wait\n");
    struct child run = start("as-level %s sh boxes", level);
    for (int i = 0; i < 200; i++)
        await_output(&run, "ready");
    const struct outcome end = finish(&run);
    assert_lacks(end.out, "failed");
    assert_text(end.err, "");
    assert_text(survivors(), "");
}

Test(load, a_stop_gets_through_a_storm_of_signals)
{
    struct child run = start("trap '' USR1 USR2 RTMIN; exec trainbox run checkpointer.py");
    await_output(&run, "training");
    const int storm[] = {SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD, SIGCONT};
    for (int i = 0; i < 200000; i++) {
        kill(run.pid, i % 100 ? storm[i % 5] : SIGRTMIN);
        if (i == 100000)
            kill(run.pid, SIGTERM);
    }
    const struct outcome end = finish(&run);
    assert_status(end, 0);
    assert_contains(end.out, "saved after 1 signal with 2 workers");
}

Test(load, the_watchdog_ends_a_fork_bomb)
{
    need_root();
    const struct outcome run =
        sh("trainbox run --pids-limit 400 --cpus 1 --timeout 1m -m 2g --cap-add ALL --seccomp off as-level "
           "unprivileged "
           "trainbox run --shm host --pids-limit 100 --stop-timeout 1s --report report "
           "perl -e 'if (!fork) { fork while 1 } sleep 600'; echo $?; jq -r .cause report");
    assert_contains(run.out, "pids-limit\n");
    assert_lacks(run.err, "left running");
    assert_text(survivors(), "");
}
