/* trainbox as the entrypoint of real Docker and Podman containers that were given no extra privilege. */
#include "support/shell.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define RUN "trainbox run --shm 15g -- "
#define DEBIAN_PYTHON "/usr/bin/python3"
#define CURRENT_PYTHON "$TEST_TOOLS/torch/bin/python"

TestSuite(containers, .init = need_docker_engine, HEAVY);

static const char *container_name(void)
{
    return textf("test-%s", strrchr(scratch(), '/') + 1);
}

static void type(const struct child *child, const char *keys)
{
    cr_assert(write(child->input, keys, strlen(keys)) == (ssize_t)strlen(keys));
}

static void check_dataloader(const char *docker_flags, const char *python, const char *options)
{
    need(textf("test -x %s", python), "needs the PyTorch environment of `make deps-all`");
    const char *job = textf("%s $STAGE/bin/dataloader.py --batches 4 %s", python, options);
    /* After its error the bare job may end, or hang for good. */
    struct child bare = start("in-docker --name %s %s -- %s", container_name(), docker_flags, job);
    await_success("grep -qiE 'bus error|unable to (allocate|write to)' %s", bare.err_path);
    sh("private-docker kill %s", container_name());
    assert_text(finish(&bare).out, "");

    assert_prints(sh("in-docker %s -- " RUN "%s", docker_flags, job), "trained on 4 batches\n");
    assert_prints(sh("in-docker %s -- " RUN "df -h --output=size /dev/shm", docker_flags), " Size\n  15G\n");
}

Test(containers, a_dataloader_trains_as_root)
{
    check_dataloader("", DEBIAN_PYTHON, "--sharing file_descriptor --start spawn");
}

Test(containers, a_dataloader_trains_as_an_ordinary_user)
{
    check_dataloader("--user 1000", CURRENT_PYTHON, "--sharing file_system --start fork");
}

Test(containers, a_dataloader_trains_with_no_capability)
{
    check_dataloader("--cap-drop ALL", DEBIAN_PYTHON, "--sharing file_system --start fork");
}

Test(containers, python_shares_and_moves_200_mb)
{
    const struct outcome bare = sh("in-docker -- shm-users.py mkstemp");
    assert_contains(bare.err, "No space left on device");
    assert_prints(
        sh("in-docker -- " RUN "shm-users.py shared_memory array mkstemp joblib locks mv shutil_move"),
        "shared_memory works\narray works\nmkstemp works\njoblib works\nlocks works\nmv works\n"
        "shutil_move works\n");
}

/* The race starts all the broker's threads, so that their stacks are not taken for a leak. */
Test(containers, a_hundred_thousand_segments_leave_the_broker_flat)
{
    write_file("job",
               "broker=/proc/$(pgrep -x trainbox-shm)\n"
               "measure() {\n"
               "    while ls -l $broker/fd 2>&1 | grep -qE 'memfd|/mem$'; do :; done\n"
               "    echo $(ls $broker/fd | wc -l) $(grep Anonymous $broker/smaps_rollup | tr -dc 0-9)\n"
               "}\n"
               "shm-load race 20 >/dev/null; measure; shm-load churn 100000 >&2; measure");
    const struct outcome outcome = sh("in-docker -- " RUN "sh job");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "100000 brokered");
    char *next = NULL;
    const long descriptors = strtol(outcome.out, &next, 10);
    const long kib = strtol(next, &next, 10);
    cr_assert(descriptors > 0 && strtol(next, &next, 10) == descriptors, "%s", outcome.out);
    cr_assert(kib > 0 && strtol(next, NULL, 10) < kib + 200, "%s", outcome.out);
}

Test(containers, signals_never_interrupt_an_ordinary_open)
{
    assert_contains(sh("in-docker -- " RUN "shm-load signal-fopen 100000").out, "EINTR: 0 ");
}

/* `cat` opens the link by itself, which the kernel allows only if the broker holds no more than the job. */
Test(containers, the_broker_follows_the_jobs_user_and_capabilities)
{
    const char *const flags[] = {"-u 1000:1000", "--cap-drop ALL", "-u 1000:1000 --cap-add NET_RAW"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
        assert_prints(
            sh("in-docker -- trainbox run --shm 15g %s -- sh -c 'shm-load hold 1; wc -c </dev/shm/load-0; "
               "test -O /dev/shm/load-0'",
               flags[i]),
            "1 intact, 1 brokered\n8\n");
}

Test(containers, a_process_that_changes_user_gets_the_real_dev_shm)
{
    write_file("job", "shm-load hold 1; df -h --output=size /dev/shm");
    const char *const flags[] = {"", "--cap-add SYS_PTRACE"};
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++)
        assert_prints(
            sh("in-docker %s -- " RUN "setpriv --reuid 1000 --regid 1000 --clear-groups sh job", flags[i]),
            "1 intact, 0 brokered\n Size\n  64M\n");
}

Test(containers, a_nested_run_uses_the_outer_broker)
{
    assert_prints(sh("in-docker -- " RUN "env -i PATH=$PATH trainbox run --shm 1g -- "
                     "sh -c 'shm-load hold 1; pgrep -cx trainbox-shm'"),
                  "1 intact, 1 brokered\n1\n");
}

Test(containers, docker_stop_lets_the_job_save_a_checkpoint)
{
    write_file("job.py", "import signal, sys, time\n"
                         "def save(*_):\n"
                         "    time.sleep(0.3); open('checkpoint', 'w').write('saved'); sys.exit(0)\n"
                         "signal.signal(signal.SIGTERM, save); print('ready', flush=True)\n"
                         "while True: time.sleep(0.1)\n");
    const char *job = "sh -c 'python3 job.py; exit'";
    struct child bare = start("in-docker --name %s-bare -- %s", container_name(), job);
    await_output(&bare, "ready");
    assert_status(sh("private-docker stop -t 1 %s-bare", container_name()), 0);
    assert_status(finish(&bare), 137);
    assert_text(file_text("checkpoint"), "");

    struct child boxed = start("in-docker --name %s -- " RUN "%s", container_name(), job);
    await_output(&boxed, "ready");
    assert_status(sh("private-docker stop -t 100 %s", container_name()), 0);
    cr_assert_neq(finish(&boxed).status, 137);
    assert_text(file_text("checkpoint"), "saved");
}

Test(containers, an_interactive_shell_has_its_terminal)
{
    struct child shell = start("script -qec 'in-docker -it -e PS1=prompt: -- " RUN "bash --norc' /dev/null");
    await_output(&shell, "prompt:");
    type(&shell, "sh -c 'echo $((6 * 7)); exec sleep 1000'\n");
    await_output(&shell, "42");
    type(&shell, "\003");
    await_output(&shell, "prompt:");
    type(&shell, "exit $(($? - 100))\n");
    await_output(&shell, "exit\r");
    const struct outcome outcome = finish(&shell);
    assert_status(outcome, 30);
    assert_lacks(outcome.out, "no job control");
}

Test(containers, as_pid_1_it_reaps_what_docker_exec_orphans)
{
    struct child run =
        start("in-docker --name %s -- " RUN "sh -c 'echo ready; exec sleep 1000'", container_name());
    await_output(&run, "ready");
    const struct outcome orphaned =
        sh("private-docker exec %s sh -c 'sleep 1000 >&- 2>&- & echo $!'", container_name());
    const long orphan = strtol(orphaned.out, NULL, 10);
    assert_prints(sh("private-docker exec %s sh -c 'echo $(ps -o ppid= %ld); kill %ld'", container_name(),
                     orphan, orphan),
                  "1\n");
    await_success("private-docker exec %s test ! -e /proc/%ld", container_name(), orphan);
    assert_status(sh("private-docker kill -s USR1 %s", container_name()), 0);
    assert_status(finish(&run), 128 + SIGUSR1);
}

/* It borrows less of /usr than in-docker does, so that the trainbox which runs is the image's. */
Test(containers, the_example_dockerfile_builds_and_runs)
{
    assert_status(sh("mkdir context; cp $STAGE/bin/trainbox-static context/; private-docker build -t example "
                     "--build-arg BASE=skeleton -f $CHECKOUT/docs/examples/Dockerfile context"),
                  0);
    const char *run =
        "private-docker run --rm --network none "
        "$(for lent in /usr/bin /usr/lib /usr/lib64; do [ ! -e $lent ] || echo -v $lent:$lent:ro; done)";
    const char *job = "sh -c 'df -h --output=size /dev/shm; cat /proc/1/comm'";
    assert_prints(sh("%s example %s", run, job), " Size\n  15G\ntrainbox\n");
    assert_prints(sh("%s -e TRAINBOX_SHM=3g example %s", run, job), " Size\n 3.0G\ntrainbox\n");
}

Test(containers, a_project_with_only_a_profile_trains_from_a_subfolder)
{
    assert_status(sh("mkdir -p project/src && echo 'shm: 3g' >project/trainbox.yaml"), 0);
    assert_prints(sh("cd project/src; in-docker -- trainbox run -- "
                     "sh -c 'df -h --output=size /dev/shm; dataloader.py --batches 4'"),
                  " Size\n 3.0G\ntrained on 4 batches\n");
}

Test(containers, podman_gets_a_real_tmpfs_and_leaves_no_process)
{
    need("command -v podman", "needs Podman");
    write_file("job",
               "setsid sleep 1000 & df -h --output=size /dev/shm; shm-users.py mkstemp; shm-load hold 1");
    assert_prints(sh("in-podman -- sh -c '" RUN "sh job; pgrep -cx sleep; true'"),
                  " Size\n  15G\nmkstemp works\n1 intact, 0 brokered\n0\n");
}
