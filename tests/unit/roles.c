/* Who is who, for the trees that real launchers make. */
#include "proc/roles.h"

#include "base/cleanup.h"
#include "base/format.h"
#include "monitor/shared.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>

/* A row gives only the fields that matter to it. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

enum { MOST = 8, TOP = -1 };
enum { FORK = 1, HANDLES_IT = 2, COLLECTIVE = 4, REMOTE = 8, HIDDEN = 16, SPAWNS = 32 };

#define SHELL PROGRAM_SHELL
#define PYTHON PROGRAM_PYTHON
#define NATIVE PROGRAM_OTHER
#define RANK(number) .rank_plus_one = ((number) + 1)

struct observed {
    const char *expected; /* the role's letter, and then the rank if there is one */
    int parent;           /* an index */
    enum program program;
    uint64_t mebibytes;
    unsigned flags;
    int32_t rank_plus_one;
    const char *script;
    uint64_t input, output;
};

static const struct tree {
    const char *name;
    struct observed processes[MOST];
} trees[] = {
    {"a lone trainer", {{"T", TOP, PYTHON, 300}}},
    {"a script, a DataLoader and a resource tracker",
     {{"L", TOP, SHELL, 3},
      {"T", 0, PYTHON, 300, HANDLES_IT},
      {"W", 1, PYTHON, 290, FORK | HANDLES_IT},
      {"W", 1, PROGRAM_SPAWNED, 400, HANDLES_IT},
      {"H", 1, PROGRAM_RESOURCE_TRACKER, 10}}},
    {"a fork server's workers",
     {{"T", TOP, PYTHON, 9}, {"H", 0, PROGRAM_FORK_SERVER, 12}, {"W", 1, PROGRAM_FORK_SERVER, 300, FORK}}},
    {"a logger's service, which catches every signal",
     {{"T", TOP, PYTHON, 300, HANDLES_IT}, {"H", 0, NATIVE, 60, HANDLES_IT}, {"H", 1, NATIVE, 20}}},
    {"a tool that a trainer runs through a shell",
     {{"T", TOP, PYTHON, 300}, {"H", 0, SHELL, 2}, {"H", 1, NATIVE, 20}}},
    {"torchrun, while its ranks are still small",
     {{"L", TOP, PYTHON, 200, .script = "torchrun"},
      {"T0", 0, PYTHON, 9, RANK(0), "train.py"},
      {"T1", 0, PYTHON, 9, RANK(1), "train.py"},
      {"W1", 2, PYTHON, 9, FORK, RANK(1)}}},
    {"torchrun in a batch script, which has a rank of its own",
     {{"L0", TOP, SHELL, 3, RANK(0)},
      {"L0", 0, PYTHON, 200, RANK(0), "torchrun"},
      {"T0", 1, PYTHON, 9, RANK(0), "train.py"},
      {"T1", 1, PYTHON, 9, RANK(1), "train.py"}}},
    {"uv run, which has a handler and is larger", {{"L", TOP, NATIVE, 30, HANDLES_IT}, {"T", 0, PYTHON, 9}}},
    {"subprocess.run() of a trainer", {{"L", TOP, PYTHON, 200}, {"T", 0, PYTHON, 9, HANDLES_IT}}},
    {"a wrapper with a handler of its own", {{"L", TOP, PYTHON, 10, HANDLES_IT}, {"T", 0, PYTHON, 300}}},
    {"mp.spawn, with the handler at the top of the module",
     {{"L", TOP, PYTHON, 200, HANDLES_IT},
      {"H", 0, PROGRAM_RESOURCE_TRACKER, 10},
      {"T", 0, PROGRAM_SPAWNED, 200, HANDLES_IT | COLLECTIVE},
      {"W", 2, PROGRAM_SPAWNED, 200, FORK | HANDLES_IT}}},
    {"mp.spawn, with the handler in the ranks",
     {{"L", TOP, PYTHON, 200}, {"T", 0, PROGRAM_SPAWNED, 200, HANDLES_IT}}},
    {"mp.spawn, before its ranks have joined a group",
     {{"L", TOP, PYTHON, 200, HANDLES_IT | SPAWNS}, {"T", 0, PROGRAM_SPAWNED, 200, HANDLES_IT}}},
    {"Lightning, whose first rank starts the others",
     {{"T0", TOP, PYTHON, 300, .script = "train.py"},
      {"T1", 0, PYTHON, 310, RANK(1), "train.py"},
      {"W0", 0, PYTHON, 300, FORK}}},
    {"a script that runs itself for every rank",
     {{"L", TOP, PYTHON, 300, .script = "train.py"},
      {"T0", 0, PYTHON, 300, RANK(0), "train.py"},
      {"T1", 0, PYTHON, 300, RANK(1), "train.py"}}},
    {"a kernel that hides handlers",
     {{"L", TOP, SHELL, 3, HIDDEN}, {"T", 0, PYTHON, 9, HIDDEN}, {"W", 1, PYTHON, 9, HIDDEN | FORK}}},
    {"train | grep | tee",
     {{"L", TOP, SHELL, 3},
      {"T", 0, PYTHON, 9, .output = 1},
      {"H", 0, NATIVE, 2, .input = 1, .output = 2},
      {"H", 0, NATIVE, 2, .input = 2}}},
    {"feed | train",
     {{"L", TOP, SHELL, 3}, {"T", 0, PYTHON, 10, .output = 1}, {"T", 0, PYTHON, 9, .input = 1}}},
    {"a large feeder that has a handler | train",
     {{"L", TOP, SHELL, 3},
      {"T", 0, PYTHON, 4000, HANDLES_IT, .output = 1},
      {"T", 0, PYTHON, 300, .input = 1}}},
    {"cat | train | tee",
     {{"L", TOP, SHELL, 3},
      {"T", 0, NATIVE, 2, .output = 1},
      {"T", 0, PYTHON, 9, .input = 1, .output = 2},
      {"H", 0, NATIVE, 2, .input = 2}}},
    {"a trainer that saves | a filter in Python",
     {{"L", TOP, SHELL, 3}, {"T", 0, PYTHON, 9, HANDLES_IT, .output = 1}, {"H", 0, PYTHON, 10, .input = 1}}},
};

static struct members assigned(const struct observed *observed)
{
    struct members job = {.signal = SIGUSR1};
    for (const struct observed *next = observed; next < observed + MOST && next->expected; next++) {
        struct member member = {
            .process = {.pid = 100 + (pid_t)job.count,
                        .parent = 100 + next->parent,
                        .resident_pages = next->mebibytes * MIB / (uint64_t)getpagesize()},
            .program = next->program,
            .handler = next->flags & HIDDEN       ? HANDLER_UNKNOWN
                       : next->flags & HANDLES_IT ? HANDLER_PRESENT
                                                  : HANDLER_NONE,
            .input = next->input,
            .output = next->output,
            .is_fork = next->flags & FORK,
            .in_collective = next->flags & COLLECTIVE,
            .spawns_ranks = next->flags & SPAWNS,
            .has_remote_ranks = next->flags & REMOTE,
            .rank = next->rank_plus_one - 1};
        snprintf(member.script, sizeof member.script, "%s", next->script ?: "");
        LIST_APPEND(&job, member);
    }
    roles_assign(&job);
    return job;
}

Test(roles, the_table)
{
    for (const struct tree *tree = trees; tree < trees + COUNT_OF(trees); tree++) {
        CLEANUP(members_free) struct members job = assigned(tree->processes);
        for (size_t i = 0; i < job.count; i++) {
            char found[16];
            snprintf(found, sizeof found, job.items[i].rank == NO_RANK ? "%c" : "%c%d",
                     "LTWH"[job.items[i].role], job.items[i].rank);
            cr_expect_str_eq(found, tree->processes[i].expected, "%s: process %zu is %s", tree->name, i,
                             found);
        }
    }
}

Test(roles, mpirun_gets_the_checkpoint_signal_only_for_ranks_on_other_nodes)
{
    const struct {
        unsigned first, second;
        bool through_mpirun;
    } rows[] = {
        {HANDLES_IT | REMOTE, HANDLES_IT | REMOTE, true},
        {HANDLES_IT | REMOTE, REMOTE, false},
        {HANDLES_IT, HANDLES_IT, false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct observed mpich[MOST] = {{"", TOP, SHELL, 3, HANDLES_IT},
                                             {"", 0, NATIVE, 4, HANDLES_IT},
                                             {"", 1, NATIVE, 4, HANDLES_IT},
                                             {"", 2, PYTHON, 9, rows[i].first, RANK(0)},
                                             {"", 2, PYTHON, 9, rows[i].second, RANK(1)}};
        CLEANUP(members_free) struct members job = assigned(mpich);
        cr_expect_eq(checkpoint_mpi_launcher(&job, &job.items[3]),
                     rows[i].through_mpirun ? &job.items[1] : NULL, "row %zu", i);
    }
}
