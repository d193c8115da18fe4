/* Under the real Slurm, with the manual's own batch script. */
#include "support/shell.h"

#include <stdlib.h>

static void need_slurm(void)
{
    need_root();
    need("command -v slurmctld slurmd munged", "needs Slurm");
}

TestSuite(slurm, .init = need_slurm, HEAVY);

static void need_slurm_cgroups(void)
{
    need("test -e /sys/fs/cgroup/memory/tasks", "the Slurm rig makes cgroups only on a cgroup v1 host");
}

/* The first job's id is 1, and its output file is `out`. */
static struct outcome on_cluster(const char *tracking, const char *script)
{
    write_file(
        "script",
        textf("await() { until eval \"$1\"; do sleep 0.05; done; }\n"
              "submit() { sbatch --quiet --output out \"$@\" >/dev/null; }\n"
              "await_training() { await \"[ \\$(cat out 2>/dev/null | grep -o training | wc -l) = $1 ]\"; }\n"
              "ending() {\n"
              "    await '[ -z \"$(squeue --noheader)\" ]'\n"
              "    scontrol show job 1 | grep -Eo '(JobState| ExitCode)=[^ ]*' | xargs\n"
              "}\n%s",
              script));
    const struct outcome outcome =
        sh("cp $CHECKOUT/docs/examples/train.sbatch .; TRACKING=%s in-slurm bash script", tracking);
    assert_status(outcome, 0);
    return outcome;
}

static void assert_saves(size_t ranks)
{
    cr_assert_eq(occurrences(file_text("out"), "saved after 1 signal with 2 workers"), ranks, "%s",
                 file_text("out"));
}

Test(slurm, exit_statuses_reach_it)
{
    const struct outcome outcome =
        on_cluster("", "submit --wrap 'exec trainbox run -- sh -c \"exit 7\"'; ending\n"
                       "srun trainbox run -- sh -c 'kill -SEGV $$'; echo $?\n"
                       "srun --ntasks 2 trainbox run ./no-such-program; echo $?");
    assert_text(outcome.out, "JobState=FAILED ExitCode=7:0\n139\n127\n");
    assert_contains(outcome.err, "Segmentation fault");
    assert_contains(outcome.err, "trainbox: rank 1: ");
}

Test(slurm, ranks_share_the_nodes_shm_and_keep_their_own_reports)
{
    const struct outcome outcome =
        on_cluster("", "stat -c %d /dev/shm\n"
                       "srun --ntasks 2 trainbox run --shm 512m --name 'job%j-%r' --report '%h-%j-%r.json' "
                       "stat -c %d /dev/shm\n"
                       "srun --ntasks 2 trainbox run --shm 15g true; [ $? = 125 ]");
    cr_assert_eq(occurrences(outcome.out, textf("%ld\n", strtol(outcome.out, NULL, 10))), 3, "%s",
                 outcome.out);
    assert_contains(outcome.err, "the ranks on this node must share it");
    assert_text(sh("jq -c '[.name, .host, .job, .rank, .ranks]' node-1-[01].json").out,
                "[\"job1-0\",\"node\",\"1\",0,2]\n[\"job1-1\",\"node\",\"1\",1,2]\n");
}

Test(slurm, a_preempted_job_saves_its_checkpoint)
{
    need_slurm_cgroups();
    on_cluster("", "submit train.sbatch checkpointer.py; await_training 2\n"
                   "srun --partition urgent --ntasks 2 true; ending");
    assert_saves(2);
}

Test(slurm, a_cancelled_job_saves_its_checkpoint_behind_a_shell)
{
    need_slurm_cgroups();
    write_file("train.sh", "checkpointer.py\necho finished\n");
    const struct outcome outcome =
        on_cluster("", "submit train.sbatch sh train.sh; await_training 2; scancel 1; ending");
    assert_contains(outcome.out, "JobState=CANCELLED");
    assert_saves(2);
    assert_text(sh("jq -r .cause reports/1-[01].json").out, "stopped\nstopped\n");
}

Test(slurm, without_trainbox_a_shell_costs_the_checkpoint)
{
    need_slurm_cgroups();
    write_file("train.sh", "checkpointer.py\necho finished\n");
    on_cluster("", "submit --ntasks 2 --wrap 'exec srun sh train.sh'; await_training 2; scancel 1; ending");
    assert_saves(0);
}

Test(slurm, a_warning_signal_reaches_each_rank_once)
{
    need_slurm_cgroups();
    assert_text(on_cluster("", "submit train.sbatch checkpointer.py SIGUSR1; await_training 2\n"
                               "scancel --signal USR1 1; ending")
                    .out,
                "JobState=COMPLETED ExitCode=0:0\n");
    assert_saves(2);
}

Test(slurm, a_checkpoint_signal_goes_through_a_wrapper_script)
{
    need_slurm_cgroups();
    write_file("train.sh", "checkpointer.py SIGUSR1\necho finished\n");
    on_cluster("", "submit --wrap 'exec srun trainbox run --checkpoint-signal USR1 sh train.sh'\n"
                   "await_training 1; scancel --signal USR1 1; ending");
    assert_saves(1);
    assert_contains(file_text("out"), "finished");
}

/* There Slurm signals every process of a step, the workers too, unless told to signal the batch script. */
Test(slurm, a_batch_signal_arrives_once_without_cgroups)
{
    on_cluster("linuxproc", "submit --wrap 'exec trainbox run checkpointer.py SIGUSR1'; await_training 1\n"
                            "scancel --batch --signal USR1 1; ending");
    assert_saves(1);
}

Test(slurm, the_job_stays_in_slurms_cgroup)
{
    need_slurm_cgroups();
    write_file("groups", "grep :memory: /proc/self/cgroup\n"
                         "trainbox run --memory 100m -- grep :memory: /proc/self/cgroup\n");
    const char *groups = on_cluster("", "srun sh groups").out;
    assert_contains(groups, "/job_1/step_0");
    cr_assert_eq(occurrences(groups, textf("%.*s", (int)strcspn(groups, "\n"), groups)), 2, "%s", groups);
}

/* Without cgroups Slurm loses sight of a process whose parent has gone. */
Test(slurm, nothing_survives_a_step)
{
    const struct outcome outcome =
        on_cluster("linuxproc", "daemon() { echo \"setsid sleep $1 <&- >&- 2>&- & until pgrep -fx 'sleep $1' "
                                ">/dev/null; do :; done\"; }\n"
                                "srun sh -c \"$(daemon 901)\"\n"
                                "srun trainbox run -- sh -c \"$(daemon 902)\"\n"
                                "pgrep -a -x sleep");
    assert_contains(outcome.out, "sleep 901");
    assert_lacks(outcome.out, "sleep 902");
}

Test(slurm, a_leak_is_explained_in_the_output_file)
{
    need_slurm_cgroups();
    on_cluster("", "submit --ntasks 1 --mem 300M train.sbatch slow-leak.py; ending");
    assert_contains(file_text("out"), "trainbox: rank 0: out of memory");
    assert_contains(file_text("out"), "300 MiB");
    assert_contains(file_text("out"), "grew steadily");
    assert_text(sh("jq -r .cause reports/1-0.json").out, "out-of-memory\n");
}
