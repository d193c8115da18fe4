/* Ranks that have a box each, started with the variables of their launchers. */
#include "support/cases.h"

#define RUN_RANK "WORLD_SIZE=3 RANK=%d as-level %s trainbox run -q --shm host --report run.json "
#define ENDING "[.rank, .exit_code] | @csv"

AT_EACH_LEVEL(ranks, a_shared_report_keeps_the_first_failure)
{
    struct child ranks[3];
    for (int rank = 0; rank < 3; rank++) {
        ranks[rank] = start(RUN_RANK "sh -c 'echo ready; read line; exit %d'", rank, level, rank);
        await_output(&ranks[rank], "ready");
    }
    for (int rank = 2; rank >= 0; rank--)
        assert_status(finish(&ranks[rank]), rank);
    assert_text(report_field("run.json", ENDING), "2,2");
    assert_prints(sh("ls run*"), "run.json\nrun.json.rank1\nrun.json.rank2\n");
    assert_text(report_field("run.json.rank1", ENDING), "1,1");

    for (int rank = 0; rank < 3; rank++)
        assert_status(sh(RUN_RANK "true", rank, level), 0);
    assert_text(report_field("run.json", ".cause"), "ok");
    assert_prints(sh("ls run*"), "run.json\n");
}

Test(ranks, a_failure_before_a_peer_began_is_kept_but_not_another_jobs)
{
    need_root();
    assert_status(sh("SLURM_JOB_ID=1 " RUN_RANK "false", 1, "root"), 1);
    assert_status(sh("SLURM_JOB_ID=1 " RUN_RANK "true", 0, "root"), 0);
    assert_text(report_field("run.json", ENDING), "1,1");
    assert_status(sh("SLURM_JOB_ID=2 " RUN_RANK "true", 0, "root"), 0);
    assert_text(report_field("run.json", ENDING), "0,0");
}

Test(ranks, a_failure_survives_ranks_that_end_at_once)
{
    assert_prints(
        sh("for round in $(seq 10); do for rank in $(seq 0 7); do WORLD_SIZE=8 RANK=$rank "
           "trainbox run -q --shm host --report $round.json test $rank != $((round %% 8)) & done; wait; "
           "done; jq -r .cause *.json | uniq -c | xargs"),
        "10 failed\n");
}

Test(ranks, a_planted_copy_is_not_taken_for_a_report)
{
    need_root();
    assert_status(sh(RUN_RANK "false", 1, "root"), 1);
    assert_status(sh("cp run.json.rank1 secret; chown 4242 run.json.rank1; ln -s secret run.json.rank2; "
                     "mkfifo run.json.rank3; echo notes >run.json.rank0; rm run.json"),
                  0);
    assert_status(sh(RUN_RANK "true", 0, "root"), 0);
    assert_text(report_field("run.json", ENDING), "0,0");
    assert_text(file_text("run.json.rank0"), "notes\n");
}

Test(ranks, a_report_of_its_own_gets_no_copy)
{
    sh("WORLD_SIZE=2 RANK=1 trainbox run --report r%%r.json false; trainbox run --report run.json false");
    assert_prints(sh("ls r*.json*"), "r1.json\nrun.json\n");
}

AT_EACH_LEVEL(ranks, pals_and_flux_ranks_share_their_node)
{
    static const char *const launchers[] = {
        "PALS_RANKID=1 PALS_LOCAL_SIZE=2",
        "PMI_RANK=1 PMI_SIZE=2 PMI_LOCAL_SIZE=2",
        "PMI_RANK=1 PMI_SIZE=2 FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1",
        "PMI_RANK=1 PMI_SIZE=2",
    };
    write_file("show", "readlink /proc/self/ns/pid /proc/self/ns/ipc; stat -f -c %b /dev/shm");
    const char *bare = sh("as-level %s sh show", level).out;
    cr_assert_str_neq(sh("as-level %s trainbox run sh show", level).out, bare);
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        assert_prints(sh("%s as-level %s trainbox run --report %zu-%%r.json sh show", launchers[i], level, i),
                      bare);
        assert_text(report_field(textf("%zu-1.json", i), ".rank"), "1");
    }
}

AT_EACH_LEVEL(ranks, threads_follow_the_cpuset_unless_torchrun_starts)
{
    need("test $(nproc) -gt 1", "needs two CPUs");
    const char *run = textf("env -u OMP_NUM_THREADS as-level %s trainbox run --cpuset-cpus 0", level);
    write_file("torchrun", "echo ${OMP_NUM_THREADS-unset}");
    write_file("like-torchrun", file_text("torchrun"));
    assert_prints(sh("%s sh like-torchrun", run), "unset\n");
    assert_prints(sh("%s --threads auto sh like-torchrun", run), "1\n");
    assert_prints(sh("%s --threads auto sh torchrun", run), "unset\n");
}
