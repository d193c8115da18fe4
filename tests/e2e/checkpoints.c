/* --checkpoint-signal reaches each trainer that handles it, once, and kills nothing. */
#include "support/cases.h"

#include <signal.h>

#define BOX "trainbox run --checkpoint-signal USR1 --report report.json "
#define SAVER "$STAGE/bin/saver.py"
#define TORCH "$TEST_TOOLS/torch/bin/"
#define TORCHRUN TORCH "torchrun --nproc-per-node 2 "
#define BOTH_RANKS "rank 0\nrank 1\n"
/* The launchers' fixed ports are free there. */
#define OWN_NETWORK "unshare -n sh -c 'busybox ip link set lo up; exec \"$@\"' - "

static void await_lines(const char *file, size_t count)
{
    await_success("test $(cat %s | wc -l) -ge %zu", file, count);
}

static struct child start_trainers(const char *command, size_t count)
{
    assert_status(sh("rm -f ready saves finish"), 0);
    struct child run = start("export HOME=$PWD USER=trainer; exec %s", command);
    await_lines("ready", count);
    return run;
}

static void assert_saves(const char *command, const char *saves)
{
    const size_t count = occurrences(saves, "\n");
    struct child run = start_trainers(command, count);
    kill(run.pid, SIGUSR1);
    await_lines("saves", count);
    write_file("finish", "");
    const struct outcome end = finish(&run);
    assert_status(end, 0);
    cr_assert_eq(count_messages(end.err), 0, "%s", end.err);
    assert_prints(sh("sort saves"), saves);
}

static void assert_dies_bare(const char *command, size_t count)
{
    struct child run = start_trainers(command, count);
    kill(run.pid, SIGUSR1);
    cr_assert_eq(finish(&run).signal, SIGUSR1);
    write_file("finish", "");
    await_no_survivors();
    assert_text(file_text("saves"), "");
}

static void need_torch(void)
{
    need_root();
    need("test -x " TORCH "accelerate", "conda-forge's PyTorch and accelerate are not installed");
}

AT_EACH_LEVEL(checkpoints, it_goes_through_any_depth_of_launchers)
{
    write_file("wrapper.py", "import subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:]))\n");
    const char *job = "python3 wrapper.py sh -c 'timeout 600 flock lock saver.py | cat'";
    assert_dies_bare(textf("as-level %s %s", level, job), 1);
    assert_saves(textf("as-level %s " BOX "%s", level, job), "rank none\n");
}

AT_EACH_LEVEL(checkpoints, it_waits_for_a_handler_and_says_so_once)
{
    struct child bare = start("exec as-level %s saver.py late", level);
    await_lines("loading", 1);
    kill(bare.pid, SIGUSR1);
    cr_assert_eq(finish(&bare).signal, SIGUSR1);

    struct child run = start("exec as-level %s " BOX "saver.py late", level);
    await_lines("loading", 2);
    kill(run.pid, SIGUSR1);
    await_error(&run, "no trainer handles SIGUSR1");
    write_file("loaded", "");
    await_lines("saves", 1);
    write_file("finish", "");
    const struct outcome end = finish(&run);
    assert_status(end, 0);
    cr_assert_eq(count_messages(end.err), 1, "%s", end.err);
    assert_text(file_text("saves"), "rank none\n");
}

Test(checkpoints, a_rank_that_is_late_gets_it_later_and_the_others_not_again)
{
    struct child run = start_trainers(BOX "sh -c 'RANK=0 saver.py & RANK=1 saver.py late; wait'", 1);
    await_lines("loading", 1);
    kill(run.pid, SIGUSR1);
    await_lines("saves", 1);
    write_file("loaded", "");
    await_lines("saves", 2);
    write_file("finish", "");
    assert_status(finish(&run), 0);
    assert_text(file_text("saves"), BOTH_RANKS);
}

Test(checkpoints, a_trap_that_passes_it_on_does_not_double_it)
{
    write_file("train.sh", "trap 'sleep 0.1; kill -USR1 $!; echo trap >>saves' USR1\nsaver.py &\n"
                           "echo script >>ready\nuntil wait $!; do :; done\n");
    assert_saves(BOX "bash train.sh", "rank none\ntrap\n");
}

Test(checkpoints, a_job_that_dies_of_it_is_told_who_sent_it)
{
    const struct outcome end = sh("trainbox run --checkpoint-signal USR1 --timeout 4s saver.py fatal");
    cr_assert_eq(end.signal, SIGUSR1, "%s", end.err);
    assert_contains(end.err, "SIGUSR1, which trainbox sent as the --checkpoint-signal");
    assert_contains(sh("trainbox run --checkpoint-signal USR1 sh -c 'kill -USR1 $$'").err,
                    "which trainbox did not send");
}

static void assert_torchruns_ranks_save(const char *level)
{
    need_torch();
    assert_saves(textf(OWN_NETWORK "as-level %s " BOX TORCHRUN SAVER " loader", level), BOTH_RANKS);
}

Test(checkpoints, torchruns_ranks_save_and_their_workers_do_not_as_root, HEAVY)
{
    assert_torchruns_ranks_save("root");
    assert_dies_bare(OWN_NETWORK TORCHRUN SAVER, 2);
}

Test(checkpoints, torchruns_ranks_save_and_their_workers_do_not_as_user, HEAVY)
{
    assert_torchruns_ranks_save("user");
}

Test(checkpoints, torchruns_ranks_save_and_their_workers_do_not_as_unprivileged, HEAVY)
{
    assert_torchruns_ranks_save("unprivileged");
}

Test(checkpoints, it_goes_through_accelerate_launch, HEAVY)
{
    need_torch();
    assert_dies_bare(TORCH "accelerate launch --cpu " SAVER, 1);
    assert_saves(BOX TORCH "accelerate launch --cpu " SAVER, "rank none\n");
    assert_saves(OWN_NETWORK BOX TORCH "accelerate launch --multi_gpu --num_processes 2 " SAVER, BOTH_RANKS);
}

Test(checkpoints, it_reaches_the_ranks_of_mp_spawn_and_not_their_parent, HEAVY)
{
    need_torch();
    assert_saves(OWN_NETWORK BOX "-e GLOO_SOCKET_IFNAME=lo " TORCH "python " SAVER " spawn loader",
                 BOTH_RANKS);
}

Test(checkpoints, mpiruns_ranks_get_it_once, HEAVY)
{
    need("command -v mpirun.openmpi", "needs Open MPI");
    assert_saves(BOX "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 saver.py", BOTH_RANKS);
}

Test(checkpoints, the_stop_timeout_is_passed_to_torchrun)
{
    const char *show = "trainbox run %s sh -c 'echo ${TORCH_ELASTIC_SHUTDOWN_TIMEOUT-unset}'";
    assert_prints(sh(show, "--stop-timeout 5m"), "300\n");
    assert_prints(sh(show, "--stop-timeout 5s"), "unset\n");
    assert_prints(sh(show, "-e TORCH_ELASTIC_SHUTDOWN_TIMEOUT=7"), "7\n");
}

/* The variable set to 30 makes any torchrun act like one that is too old to read it. */
Test(checkpoints, torchrun_waits_for_a_long_save_or_its_cutting_it_short_is_explained, HEAVY)
{
    need_root();
    need("test -x $TEST_TOOLS/trainers/bin/torchrun", "conda-forge's PyTorch 2.12 is not installed");
    /* torchrun knows of its rank only once it sleeps between polls. Stopped earlier, it exits without it. */
    write_file("save.sh", "trap 'sleep $1; echo checkpoint written; exit' TERM\n"
                          "until grep -q nanosleep /proc/$PPID/wchan; do sleep 0.05; done\n"
                          "echo training\n"
                          "while :; do sleep 1; done\n");
    const char *job = "exec " OWN_NETWORK "%s $TEST_TOOLS/trainers/bin/torchrun --no-python bash save.sh %d";
    const char *old = "trainbox run -e TORCH_ELASTIC_SHUTDOWN_TIMEOUT=30";
    struct child runs[] = {start(job, "", 37), start(job, "trainbox run", 37), start(job, old, 37),
                           start(job, old, 0)};
    for (size_t i = 0; i < 4; i++) {
        await_output(&runs[i], "training");
        kill(runs[i].pid, SIGTERM);
    }
    const struct outcome bare = finish(&runs[0]), boxed = finish(&runs[1]), cut_short = finish(&runs[2]),
                         quick = finish(&runs[3]);
    assert_lacks(bare.out, "checkpoint written");
    assert_contains(boxed.out, "checkpoint written");
    assert_lacks(boxed.err, "trainbox: ");
    assert_lacks(cut_short.out, "checkpoint written");
    assert_contains(cut_short.err, "torchrun probably killed its ranks 30s after the stop");
    assert_contains(quick.out, "checkpoint written");
    assert_lacks(quick.err, "trainbox: ");
}
