/* Hangs of real PyTorch jobs, under torchrun and the common trainers. */
#include "support/cases.h"

#define KILL_IF_STALLED "--stall 5s --on-stall kill "
#define TORCHRUN "$TEST_TOOLS/torch/bin/torchrun "
#define STATIC "--master-addr 127.0.0.1 "
#define C10D "--standalone "
#define RANK "$TEST_TOOLS/torch/bin/python $STAGE/bin/ddp-hangs.py "
#define FRAMEWORK "$TEST_TOOLS/trainers/bin/python $STAGE/bin/frameworks.py "

static void need_torch(void)
{
    need_root();
    need("test -x " TORCHRUN "-a -x $TEST_TOOLS/trainers/bin/python", "needs PyTorch from `make deps-all`");
}

TestSuite(hangs_distributed, .init = need_torch, HEAVY);

static struct outcome box_outside(const char *rendezvous, int ranks, const char *scene)
{
    return sh("on-loopback trainbox run " KILL_IF_STALLED TORCHRUN "%s --nproc-per-node %d --no-python " RANK
              "%s",
              rendezvous, ranks, scene);
}

static struct outcome boxes_inside(const char *rendezvous, int ranks, const char *scene)
{
    return sh("on-loopback " TORCHRUN
              "%s --nproc-per-node %d --no-python trainbox run --report 'rank-%%r.json' " KILL_IF_STALLED RANK
              "%s",
              rendezvous, ranks, scene);
}

static const char *lone_barrier(const char *others)
{
    return textf("rank 0 waits in barrier at %s; %s in backward at %s",
                 marked_place("ddp-hangs.py", "lone barrier"), others,
                 marked_place("ddp-hangs.py", "backward"));
}

static const char *lone_metric(const char *others)
{
    return textf("rank 0 waits in all_reduce at %s; %s in barrier at %s",
                 marked_place("ddp-hangs.py", "lone metric"), others,
                 marked_place("ddp-hangs.py", "last barrier"));
}

static void assert_stalled(struct outcome outcome, int status, const char *headline)
{
    assert_status(outcome, status);
    assert_contains(outcome.err, " stalled after ");
    assert_contains(outcome.err, headline);
    assert_contains(outcome.err, "a collective that not all ranks call");
}

Test(hangs_distributed, the_odd_rank_is_named_from_outside_torchrun)
{
    assert_stalled(box_outside(STATIC, 2, "lone-metric"), 124, lone_metric("rank 1"));
    const struct outcome outcome = box_outside(C10D, 8, "lone-barrier");
    assert_stalled(outcome, 124, lone_barrier("ranks 1-7"));
    assert_contains(outcome.err, "[native] libtorch_cpu.so in c10d::");
    /* torchrun names each rank's pid as it ends them. */
    const char *entry = strstr(outcome.err, "[rank 0] python (pid ");
    cr_assert(entry, "%s", outcome.err);
    assert_contains(outcome.err,
                    textf("Sending process %ld ", strtol(strchr(entry, '(') + strlen("(pid "), NULL, 10)));
}

Test(hangs_distributed, the_odd_rank_is_named_from_inside_torchrun_and_in_the_reports)
{
    assert_stalled(boxes_inside(C10D, 2, "lone-metric"), 1, lone_metric("rank 1"));
    assert_stalled(boxes_inside(STATIC, 4, "lone-barrier"), 1, lone_barrier("ranks 1-3"));
    assert_contains(sh("trainbox report rank-*.json").out, lone_barrier("ranks 1-3"));
}

Test(hangs_distributed, ranks_that_wait_for_a_busy_one_are_left_alone)
{
    const struct outcome outcomes[] = {box_outside(C10D, 2, "prepare-data 9"),
                                       boxes_inside(STATIC, 2, "prepare-data 9")};
    for (size_t i = 0; i < 2; i++) {
        assert_status(outcomes[i], 0);
        cr_assert_eq(count_messages(outcomes[i].err), 0, "%s", outcomes[i].err);
    }
}

/* The first node has no box, so the second cannot see its rank. */
Test(hangs_distributed, a_node_that_waits_for_another_is_not_killed)
{

    write_file("nodes", "node=\"" TORCHRUN STATIC "--nnodes 2 --no-python --node-rank\"\n"
                        "$node 0 " RANK "prepare-data 9 &\n"
                        "trainbox run " KILL_IF_STALLED "$node 1 " RANK "prepare-data 9 && wait $!\n");
    const struct outcome outcome = sh("on-loopback sh nodes");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "a busy rank that cannot be seen from here");
}

static void check_framework(const char *name, const char *finds_checkpoint)
{
    const char *job = textf(FRAMEWORK "%s", name);
    CHECK_CASES({AS_ROOT, textf(KILL_IF_STALLED "%s 8", job), "ok", 0, NULL},
                {AS_ROOT, textf(KILL_IF_STALLED "%s hang", job), "stalled", 124,
                 marked_place("frameworks.py", "hang")});
    assert_contains(report_field("case-1/report.json", ".summary"), marked_place("frameworks.py", "hang"));
    assert_contains(report_field("case-1/report.json", ".evidence"), " more frames");
    assert_status(sh("test -n \"$(find case-0 %s)\"", finds_checkpoint), 0);
}

Test(hangs_distributed, lightning_trains_in_silence_and_its_hang_is_located)
{
    check_framework("lightning", "-name '*.ckpt'");
}

Test(hangs_distributed, transformers_trains_in_silence_and_its_hang_is_located)
{
    check_framework("transformers", "-name 'checkpoint-*'");
}
