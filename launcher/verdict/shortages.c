/* The words for a job that ran out of /dev/shm, processes or open files. */
#include "verdict/explanation.h"

#include "base/format.h"

#include <inttypes.h>
#include <sys/param.h>

static void advise_larger_shm(const struct settings *settings, const struct shm_evidence *shm,
                              struct text *advice)
{
    const uint64_t size = MAX(4 * MAX(shm->size, shm->refused), GIB);
    if (shm->brokered)
        text_printf(
            advice,
            "  The broker serves only shared-memory segments; ordinary files need a larger /dev/shm.\n"
            "  Put them elsewhere, or use `docker run --shm-size %s` or an emptyDir with "
            "`medium: Memory`.\n",
            format_size_flag(size).text);
    else
        text_printf(advice, "  Give it more with --shm %s%s, or use fewer DataLoader workers.\n",
                    format_size_flag(size).text,
                    settings->memory > 0 && settings->memory < size ? " (it counts against --memory)" : "");
}

void explain_shm_full(const struct facts *facts, struct explanation *explanation)
{
    const struct shm_evidence *shm = &facts->evidence->shm;
    text_printf(&explanation->summary, "the job probably needs more than its %s",
                format_size(shm->size).text);
    text_printf(&explanation->evidence, "  %s of %s were in use after %s", format_size(shm->used).text,
                format_size(shm->size).text, format_duration(shm->shortage.at_ms).text);
    if (shm->refused > 0)
        text_printf(&explanation->evidence, ", and a new segment of %s did not fit",
                    format_size(shm->refused).text);
    text_printf(&explanation->evidence, "%s\n",
                shm->is_private ? "" : "; other processes may share this /dev/shm");
    advise_larger_shm(facts->settings, shm, &explanation->advice);
    if (facts->settings->thp != THP_OFF && shm->huge > shm->size / 4)
        text_printf(
            &explanation->advice,
            "  Huge pages held %s, and waste room in segments that are used sparsely: try --thp off.\n",
            format_size(shm->huge).text);
}

void explain_pids_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct pids_evidence *pids = &facts->evidence->pids;
    const bool own = pids->owner == OWN_LIMIT;
    const bool by_watchdog = facts->ending && facts->ending->reason == END_PIDS;
    text_printf(&explanation->summary, "%s the limit of %" PRIu64 "%s",
                by_watchdog ? "the watchdog killed the job, whose processes and threads passed"
                : own       ? "the kernel refused the job a new process or thread at"
                            : "the kernel probably refused the job a new process or thread at",
                pids->limit, own ? "" : " of the container or cgroup around trainbox");
    text_printf(
        &explanation->advice,
        "  Raise %s, or use fewer workers. Threads count too: --threads N sizes the libraries' pools.\n",
        own ? "--pids-limit" : "that limit (docker run --pids-limit, TasksMax)");
}

void explain_open_files_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct open_files *files = &facts->evidence->files.fullest;
    name_process(&files->process, &explanation->summary);
    text_printf(&explanation->summary, " probably ran out, with %" PRIu64 " open of the %" PRIu64 " allowed",
                files->count, files->limit);
    text_printf(&explanation->advice,
                "  Close files that are done with, or raise the limit: --ulimit nofile=%" PRIu64 ".\n"
                "  In PyTorch each tensor from a worker holds one for as long as it is kept: .clone() it.\n",
                MAX(files->limit * 4, 4096));
}
