/* trainbox started in odd places. */
#include "support/shell.h"

#include <signal.h>

/* Makes trainbox print before, during and after the job. */
#define TALKATIVE "trainbox run --verbose --timeout 1h --stop-timeout 0 sh -c 'sleep 600 & echo ran; exit 3'"

static void assert_ran(struct outcome run)
{
    assert_status(run, 3);
    assert_text(run.out, "ran\n");
}

Test(surroundings, stderr_is_a_full_pipe)
{
    assert_ran(sh("mkfifo pipe; exec 7<>pipe; dd if=/dev/zero of=pipe oflag=nonblock 2>/dev/null; " TALKATIVE
                  " 2>pipe"));
}

Test(surroundings, stderr_has_no_reader_or_no_room)
{
    assert_ran(sh("mkfifo pipe; exec 7<>pipe 8>pipe 7<&-; " TALKATIVE " 2>&8"));
    assert_ran(sh(TALKATIVE " 2>/dev/full"));
    assert_status(sh("ulimit -f 0; " TALKATIVE " 2>log >/dev/null"), 3);
}

Test(surroundings, stderr_is_a_terminal_that_hung_up)
{
    write_file("hang-up.py", "import os, sys\n"
                             "master, terminal = os.openpty(); os.close(master); os.dup2(terminal, 2)\n"
                             "os.execvp(sys.argv[1], sys.argv[1:])\n");
    assert_ran(sh("python3 hang-up.py " TALKATIVE));
}

Test(surroundings, no_environment_and_no_working_folder)
{
    assert_ran(sh("mkdir gone; cd gone; rmdir ../gone; env -i PATH=$PATH " TALKATIVE));
}

static struct outcome with_dev(const char *level, const char *setup, const char *flags)
{
    return sh("unshare -m sh -c 'mount -t tmpfs dev /dev; mknod -m 666 /dev/null c 1 3; %s; "
              "setpriv --reuid %d --clear-groups --regid 0 trainbox run %s sh -c \"df -h /dev/shm/; touch "
              "/dev/shm/file\"'",
              setup, strcmp(level, "root") == 0 ? 0 : 4242, flags);
}

Test(surroundings, dev_shm_is_missing)
{
    need_root();
    const struct outcome sized = with_dev("root", "true", "--shm 1g");
    assert_status(sized, 125);
    assert_contains(sized.err, "/dev/shm is missing");
    const struct outcome plain = with_dev("user", "true", "");
    assert_status(plain, 1);
    assert_contains(plain.err, "/dev/shm is missing");
}

Test(surroundings, dev_shm_is_read_only_or_a_link)
{
    need_root();
    const char *read_only = "mkdir /dev/shm; mount -t tmpfs -o ro shm /dev/shm";
    assert_status(with_dev("root", read_only, ""), 0);
    assert_status(with_dev("user", read_only, ""), 0);
    assert_status(with_dev("user", read_only, "--userns host --shm 1g"), 125);
    const char *link =
        "mkdir -m 1777 /dev/real; mount -t tmpfs -o size=1m shm /dev/real; ln -s real /dev/shm";
    assert_contains(with_dev("root", link, "--shm 3g").out, " 3.0G ");
    assert_contains(with_dev("user", link, "--shm 3g --userns host").out, " 3.0G ");
}

Test(surroundings, a_process_name_stays_text)
{
    const struct outcome run = sh("cp /bin/sleep $'a\\n\\e[1m\\xff) S'; trainbox run --stop-timeout 0 "
                                  "bash -c './a* 600 & until grep -qF \") S\" /proc/$!/comm; do :; done'");
    assert_contains(run.err, "(a\\n\\x1b[1m\\xff) S)");
}

Test(surroundings, a_supervisor_that_was_stopped_catches_up)
{
    struct child run = start("exec trainbox run sh -c 'echo ready; read line; echo done; exit 3'");
    await_output(&run, "ready");
    kill(run.pid, SIGSTOP);
    sh("echo >/proc/%d/fd/0", run.pid);
    await_output(&run, "done");
    kill(run.pid, SIGCONT);
    assert_status(finish(&run), 3);
}

Test(surroundings, a_stepped_clock_is_no_timeout_and_no_stall, HEAVY)
{
    need_guest();
    const struct outcome run =
        sh("guest trainbox run --timeout 1h --stall 10m --on-stall kill --report report sh -c "
           "'date -s 2040-01-01; sleep 2; date -s 2001-01-01; sleep 1' >/dev/null; jq -r .cause report");
    assert_text(run.out, "ok\n");
    assert_lacks(run.err, "trainbox:");
}
