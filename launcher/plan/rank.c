#include "plan/rank.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <sys/param.h>
#include <sys/utsname.h>

/* Innermost first, since torchrun may run under mpirun, and both under Slurm. A row counts only if it tells
 * how many ranks this node has: a batch script has SLURM_PROCID outside any step, and any program may set
 * RANK. */
static const struct launcher {
    const char *rank, *size;
    const char *node_size; /* the number of ranks on this node */
    const char *nodes;     /* for a launcher without `node_size`: the number of nodes */
    const char *layout;    /* likewise: Slurm's list of the ranks on each node */
} launchers[] = {
    {"RANK", "WORLD_SIZE", .node_size = "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", .node_size = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", .node_size = "MPI_LOCALNRANKS"},
    {"PMI_RANK", "PMI_SIZE", .node_size = "PMI_LOCAL_SIZE"},
    {"PALS_RANKID", "PMI_SIZE", .node_size = "PALS_LOCAL_SIZE"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", .nodes = "FLUX_JOB_NNODES"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .nodes = "SLURM_STEP_NUM_NODES",
     .layout = "SLURM_STEP_TASKS_PER_NODE"},
};

static const char *const job_variables[] = {"SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE",
                                            "PALS_APID", "FLUX_JOB_ID"};

static bool parse_number(const char *digits, uint32_t *count)
{
    uint64_t value = 0;
    if (!digits || !parse_uint64(digits, &value) || value > INT32_MAX)
        return false;
    *count = (uint32_t)value;
    return true;
}

/* 0 if it is not set to one. */
static uint32_t count_in(const char *variable)
{
    uint32_t count = 0;
    parse_number(getenv(variable), &count);
    return count;
}

/* This node's entry in Slurm's "4(x2),3", which means 4, 4, 3. 0 if it has none. */
static uint32_t slurm_tasks_on_node(char *layout)
{
    uint64_t node = count_in("SLURM_NODEID");
    for (char *at = layout; at && isdigit((uint8_t)*at); at += strspn(at, "),")) {
        const uint64_t tasks = strtoull(at, &at, 10);
        const uint64_t nodes = starts_with(at, "(x") ? strtoull(at + 2, &at, 10) : 1;
        if (node < nodes)
            return (uint32_t)MIN(tasks, INT32_MAX);
        node -= nodes;
    }
    return 0;
}

/* Where the launcher does not give the number, it is the average, rounded up. */
static uint32_t ranks_on_node(const struct launcher *launcher, uint32_t total)
{
    if (launcher->node_size)
        return count_in(launcher->node_size);
    const uint32_t listed = launcher->layout && total > 0 ? slurm_tasks_on_node(getenv(launcher->layout)) : 0;
    const uint32_t nodes = count_in(launcher->nodes);
    return listed > 0 ? listed : nodes > 0 ? (total + nodes - 1) / nodes : total;
}

static const char *job_id(void)
{
    for (size_t i = 0; i < COUNT_OF(job_variables); i++) {
        const char *id = getenv(job_variables[i]);
        if (id && *id && !equal(id, "none")) /* torchrun's word for having no id */
            return id;
    }
    return NULL;
}

/* The first source that has a rank gives its number. Any of the sources can show that the node is shared. */
static void consider(struct rank *rank, const char *number, uint32_t total, uint32_t node_ranks)
{
    uint32_t value = 0;
    if (!parse_number(number, &value))
        return;
    if (!rank->known) {
        rank->known = true;
        rank->number = value;
        rank->total = total;
    }
    rank->node_ranks = MAX(rank->node_ranks, node_ranks);
    rank->shares_node = rank->node_ranks > 1;
}

static void consider_launcher(struct rank *rank, const struct launcher *launcher)
{
    const uint32_t total = count_in(launcher->size);
    const uint32_t node_ranks = ranks_on_node(launcher, total);
    if (node_ranks > 0)
        consider(rank, getenv(launcher->rank), total, node_ranks);
}

/* PyTorch's env:// without torchrun, as scripts and Kubernetes operators set it. Only those that start
 * several ranks on a node have a use for LOCAL_RANK. */
static void consider_bare_variables(struct rank *rank)
{
    const uint32_t total = count_in("WORLD_SIZE");
    if (total > 0)
        consider(rank, getenv("RANK"), total, total > 1 && getenv("LOCAL_RANK") ? 2 : 1);
}

/* Any other launcher of MPI jobs. It does not say where the ranks are, so assume that they share the node:
 * keeping them apart would break their shared memory. */
static void consider_bare_pmi(struct rank *rank)
{
    const uint32_t total = count_in("PMI_SIZE");
    if (total > 0)
        consider(rank, getenv("PMI_RANK"), total, MIN(total, 2));
}

/* The value in "FLAG VALUE" or "FLAG=VALUE", or NULL. */
static const char *flag_value(const struct strings *command, const char *flag)
{
    for (size_t i = 1; i < command->count; i++) {
        if (!starts_with(command->items[i], flag))
            continue;
        const char *rest = command->items[i] + strlen(flag);
        if (*rest == '=' || *rest == '\0')
            return *rest == '=' ? rest + 1 : command->items[i + 1];
    }
    return NULL;
}

/* A box around torchrun itself holds a whole node's ranks, and goes by the node's number. */
static void consider_command(struct rank *rank, const struct strings *command)
{
    uint32_t nodes = 0;
    parse_number(flag_value(command, "--nnodes"), &nodes);
    consider(rank, flag_value(command, "--node-rank"), nodes, 1);
    consider(rank, flag_value(command, "--node_rank"), nodes, 1);
}

struct rank rank_find(const struct strings *command)
{
    struct rank rank = {.node_ranks = 1, .job = job_id()};
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        consider_launcher(&rank, &launchers[i]);
    if (!rank.known)
        consider_bare_variables(&rank);
    consider_command(&rank, command);
    if (!rank.known)
        consider_bare_pmi(&rank);
    consider(&rank, getenv("JOB_COMPLETION_INDEX"), 0, 1); /* a pod of an indexed Kubernetes Job */
    return rank;
}

/* Replaces unusual characters, so that a placeholder's value cannot add a folder to a path or be "..". */
static void append_word(struct text *text, const char *word)
{
    for (const char *at = word; *at; at++)
        text_append(text, isalnum((uint8_t)*at) || *at == '-' || (*at == '.' && at > word) ? at : "_", 1);
}

static void append_placeholder(struct text *text, const struct rank *rank, char letter)
{
    struct utsname host;
    if (letter == 'h')
        append_word(text, uname(&host) == 0 ? host.nodename : "host");
    else if (letter == 'r')
        text_printf(text, "%u", rank->number);
    else if (letter == 'j' && rank->job)
        append_word(text, rank->job);
    else if (letter == 'j')
        text_printf(text, "%d", getpid());
    else
        text_append(text, &letter, 1);
}

char *rank_expand(const struct rank *rank, const char *pattern)
{
    struct text text = {0};
    text_append(&text, "", 0);
    for (; *pattern; pattern++) {
        if (pattern[0] == '%' && pattern[1] != '\0' && strchr("hrj%", pattern[1]))
            append_placeholder(&text, rank, *++pattern);
        else
            text_append(&text, pattern, 1);
    }
    return text.data;
}

bool rank_shares_name(const struct rank *rank, const char *pattern)
{
    if (!rank->known || rank->total == 1)
        return false;
    for (const char *at = strchr(pattern, '%'); at && at[1] != '\0'; at = strchr(at + 2, '%'))
        if (at[1] == 'r' || (at[1] == 'h' && !rank->shares_node) || (at[1] == 'j' && !rank->job))
            return false;
    return true;
}
