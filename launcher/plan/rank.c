#include "plan/rank.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <sys/utsname.h>

/* Innermost first, since torchrun may run under mpirun, and both under Slurm. A launcher counts only with
 * both of its variables: a batch script has SLURM_PROCID but no step, and RANK alone is anybody's. */
static const struct launcher {
    const char *rank, *ranks;
    const char *nodes; /* NULL where `ranks` already counts this node only */
} launchers[] = {
    {"RANK", "LOCAL_WORLD_SIZE", NULL},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL},
    {"PMI_RANK", "MPI_LOCALNRANKS", NULL},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES"},
};

static const char *const job_variables[] = {"SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"};

static bool read_count(const char *variable, uint32_t *count)
{
    const char *digits = variable ? getenv(variable) : NULL;
    uint64_t value = 0;
    if (!digits || !parse_uint64(digits, &value) || value > INT32_MAX)
        return false;
    *count = (uint32_t)value;
    return true;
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

struct rank rank_from_environment(void)
{
    struct rank rank = {.node_ranks = 1, .job = job_id()};
    for (size_t i = 0; i < COUNT_OF(launchers) && !rank.known; i++) {
        uint32_t number = 0, ranks = 0, nodes = 0;
        if (!read_count(launchers[i].rank, &number) || !read_count(launchers[i].ranks, &ranks) || ranks == 0)
            continue;
        if (!read_count(launchers[i].nodes, &nodes) || nodes == 0)
            nodes = 1;
        rank.known = true;
        rank.number = number;
        rank.node_ranks = (ranks + nodes - 1) / nodes;
        rank.shares_node = rank.node_ranks > 1;
    }
    return rank;
}

/* What is put into a name or a path must not add a folder to it. */
static void append_word(struct text *text, const char *word)
{
    for (; *word; word++)
        text_append(text, isalnum((uint8_t)*word) || strchr("-_.", *word) ? word : "_", 1);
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
        if (pattern[0] == '%' && pattern[1] != '\0')
            append_placeholder(&text, rank, *++pattern);
        else
            text_append(&text, pattern, 1);
    }
    return text.data;
}
