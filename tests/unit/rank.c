#include "plan/rank.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <criterion/criterion.h>
#include <sys/utsname.h>

static struct strings split(const char *line)
{
    struct strings words = {0};
    cleanup_free char *copy = xstrdup(line);
    for (char *rest = copy; rest && *rest;)
        strings_add(&words, strsep(&rest, " "));
    return words;
}

static struct rank find(const char *variables, const char *line)
{
    CLEANUP(strings_free) struct strings assignments = split(variables);
    CLEANUP(strings_free) struct strings command = split(line);
    clearenv();
    for (size_t i = 0; i < assignments.count; i++) {
        char *value = assignments.items[i];
        const char *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    return rank_find(&command);
}

#define STEP "SLURM_PROCID=8 SLURM_STEP_NUM_TASKS=9 SLURM_STEP_NUM_NODES=3 "
#define LONE_TASK "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 "

Test(rank, each_launcher_is_recognised)
{
    static const struct {
        const char *variables, *command;
        int number; /* -1 for none */
        uint32_t total, node_ranks;
    } rows[] = {
        {"", "python train.py", -1, 0, 1},
        {"RANK=3", "", -1, 0, 1},
        {"SLURM_PROCID=0 SLURM_NTASKS=8", "", -1, 0, 1},
        {"RANK=-1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2", "", -1, 0, 1},
        {"RANK=99999999999 WORLD_SIZE=2", "", -1, 0, 1},
        {"RANK=5 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4", "", 5, 8, 4},
        {"RANK=5 WORLD_SIZE=8", "", 5, 8, 1},
        {"RANK=5 WORLD_SIZE=8 LOCAL_RANK=1", "", 5, 8, 2},
        {"OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=3", "", 2, 6, 3},
        {"PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2", "", 1, 4, 2},
        {"PMI_RANK=5 PMI_SIZE=8 PMI_LOCAL_SIZE=4", "", 5, 8, 4},
        {"PMI_RANK=5 PMI_SIZE=8 PALS_RANKID=5 PALS_LOCAL_SIZE=1", "", 5, 8, 1},
        {"PALS_RANKID=5 PALS_LOCAL_SIZE=4", "", 5, 0, 4},
        {"PMI_RANK=5 PMI_SIZE=7 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=7 FLUX_JOB_NNODES=2", "", 5, 7, 4},
        {"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=2", "", 1, 2, 1},
        {LONE_TASK "FLUX_TASK_RANK=6 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2", "", 6, 8, 4},
        {"FLUX_TASK_RANK=1", "", -1, 0, 1},
        {"PMI_RANK=5 PMI_SIZE=8", "", 5, 8, 2},
        {"PMI_RANK=0 PMI_SIZE=1", "", 0, 1, 1},
        {"PMI_RANK=5", "", -1, 0, 1},
        {LONE_TASK "PMI_RANK=1 PMI_SIZE=2", "", 1, 2, 1},
        {STEP "PMI_RANK=8 PMI_SIZE=9", "", 8, 9, 3},
        {STEP "RANK=8 WORLD_SIZE=9", "", 8, 9, 3},
        {STEP "SLURM_STEP_TASKS_PER_NODE=4(x2),1 SLURM_NODEID=1", "", 8, 9, 4},
        {STEP "SLURM_STEP_TASKS_PER_NODE=4(x2),1 SLURM_NODEID=2", "", 8, 9, 1},
        {STEP "SLURM_STEP_TASKS_PER_NODE=4(x SLURM_NODEID=2", "", 8, 9, 3},
        {STEP "RANK=4 WORLD_SIZE=5 LOCAL_WORLD_SIZE=1", "", 4, 5, 3},
        {LONE_TASK "RANK=13 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8", "", 13, 16, 8},
        {LONE_TASK, "torchrun --node-rank 0", 1, 2, 1},
        {"", "torchrun --nnodes 4 --node-rank=3 train.py", 3, 4, 1},
        {"", "torchrun --nnodes=1:4 --node_rank 2 train.py", 2, 0, 1},
        {"", "torchrun --node-rank", -1, 0, 1},
        {"JOB_COMPLETION_INDEX=6", "", 6, 0, 1},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct rank rank = find(rows[i].variables, rows[i].command);
        cr_expect((rank.known ? (int)rank.number : -1) == rows[i].number && rank.total == rows[i].total &&
                      rank.node_ranks == rows[i].node_ranks && rank.shares_node == (rows[i].node_ranks > 1),
                  "%s %s: rank %u of %u, %u here", rows[i].variables, rows[i].command, rank.number,
                  rank.total, rank.node_ranks);
    }
}

Test(rank, a_name_is_shared_unless_a_placeholder_tells_the_ranks_apart)
{
    static const struct {
        const char *variables, *pattern;
        bool shared;
    } rows[] = {
        {"", "run", false},
        {"RANK=0 WORLD_SIZE=1", "run", false},
        {"RANK=0 WORLD_SIZE=2", "run", true},
        {"RANK=0 WORLD_SIZE=2", "%%r", true},
        {"RANK=0 WORLD_SIZE=2", "%%%r", false},
        {"RANK=0 WORLD_SIZE=2", "%h", false},
        {"RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2", "%h", true},
        {"RANK=0 WORLD_SIZE=2", "%j", false},
        {"RANK=0 WORLD_SIZE=2 FLUX_JOB_ID=f2", "%j", true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct rank rank = find(rows[i].variables, "");
        cr_expect_eq(rank_shares_name(&rank, rows[i].pattern), rows[i].shared, "row %zu", i);
    }
}

Test(rank, placeholders_add_no_folder)
{
    struct utsname host;
    cr_assert(uname(&host) == 0);
    const struct rank rank = find("RANK=7 WORLD_SIZE=8 SLURM_JOB_ID=../a/b.c", "");
    cleanup_free char *path = rank_expand(&rank, "%j/%h-%r %%r 5%d%");
    cleanup_free char *expected = xasprintf("_._a_b.c/%s-7 %%r 5%%d%%", host.nodename);
    cr_assert_str_eq(path, expected);
}
