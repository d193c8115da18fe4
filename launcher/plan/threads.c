#include "plan/threads.h"

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/text.h"

static bool is_torchrun(const char *word)
{
    return !strchr(word, '=') && (equal(basename(word), "torchrun") || equal(word, "torch.distributed.run") ||
                                  equal(word, "torch.distributed.launch"));
}

/* Whether one simple command starts torchrun, perhaps through wrappers such as `uv run` or `numactl`. The
 * search ends at the user's Python program, since the words after that are only its arguments. */
static bool starts_torchrun(char *command)
{
    bool in_python = false, is_module = false;
    for (const char *word; (word = strsep(&command, " \t'\"("));) {
        if (*word == '\0')
            continue;
        if (is_torchrun(word))
            return true;
        if (is_module || equal(strrchr(word, '.') ?: "", ".py") || (in_python && equal(word, "-c")))
            return false;
        is_module = in_python && equal(word, "-m");
        in_python = in_python || starts_with(basename(word), "python");
    }
    return false;
}

/* The job may be a shell's line, as in `sh -c 'python prepare.py && torchrun train.py'`. */
static bool runs_torchrun(const struct strings *command)
{
    CLEANUP(text_free) struct text line = {0};
    for (size_t i = 0; i < command->count; i++)
        text_printf(&line, "%s ", command->items[i]);
    for (char *rest = line.data; rest;)
        if (starts_torchrun(strsep(&rest, ";&|\n")))
            return true;
    return false;
}

/* 0 without --cpuset-cpus. */
static int cpuset_size(const struct settings *settings)
{
    struct cpus cpus;
    struct error ignored; /* the list was checked when it was read */
    const bool given = settings->cpuset_cpus && cpus_parse(settings->cpuset_cpus, &cpus, &ignored);
    return given ? CPU_COUNT_S(sizeof cpus.bits, cpus.bits) : 0;
}

uint32_t threads_decide(const struct settings *settings, const struct host *host)
{
    if (settings->threads.mode != THREADS_AUTO)
        return settings->threads.mode == THREADS_FIXED ? settings->threads.count : 0;
    const double limits[] = {host->cpu_quota / host->rank.node_ranks, settings->cpus, cpuset_size(settings)};
    double usable = host->cpus;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i] > 0 && limits[i] < usable)
            usable = limits[i];
    /* torchrun gives each rank one thread, unless OMP_NUM_THREADS is set. If we set it, every rank would take
     * all the CPUs. */
    if (usable >= host->cpus || runs_torchrun(&settings->command))
        return 0;
    return usable < 1 ? 1 : (uint32_t)usable;
}
