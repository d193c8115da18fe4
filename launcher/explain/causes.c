#include "explain/causes.h"

#include "base/cleanup.h"
#include "base/format.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

/* Five seconds, at the usual period. */
enum { FEWEST_PERIODS = 50 };

void name_process(const struct process *process, struct text *line)
{
    text_append_printable(line, process->name);
    text_printf(line, " (pid %d)", process->pid);
}

static void advise_larger_shm(const struct settings *settings, const struct shm_evidence *shm,
                              struct text *advice)
{
    const uint64_t size = MAX(4 * MAX(shm->size, shm->refused), GIB);
    if (shm->brokered)
        text_printf(
            advice,
            "  The broker serves only shared-memory segments; ordinary files need a larger /dev/shm.\n"
            "  Put them elsewhere, or use `docker run --shm-size %s` or an emptyDir with `medium: "
            "Memory`.\n",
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

void explain_crash(int signal, struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job died of %s", format_signal(signal).text);
    const char *advice =
        signal == SIGBUS
            ? "/dev/shm was not seen full; a mapped file may have been cut short, or its disk be full."
        : signal == SIGILL  ? "A library was probably built for a newer CPU than this one."
        : signal == SIGSYS  ? "A seccomp filter probably forbids one of its system calls: see --seccomp."
        : signal == SIGABRT ? "It gave up by itself, and its last lines probably say why."
                            : "The fault is in native code. If the job is Python, the stack above shows "
                              "which call led there.";
    text_printf(&explanation->advice, "  %s\n", advice);
}

void explain_kill(int signal, struct explanation *explanation)
{
    text_printf(&explanation->summary, "the job died of %s, which trainbox did not send",
                format_signal(signal).text);
    if (signal == SIGKILL)
        text_printf(
            &explanation->advice,
            "  No OOM kill was traced to it, so it was probably a user's or a scheduler's `kill -9`.\n");
    if (signal == SIGXCPU || signal == SIGXFSZ)
        text_printf(&explanation->advice, "  It probably passed its limit on %s.\n",
                    signal == SIGXCPU ? "CPU time: see --ulimit cpu"
                                      : "the size of a file: see --ulimit fsize");
}

/* Being held to a quota is what the quota is for. It is news only with more threads than it can feed. */
void note_throttling(const struct facts *facts, bool failed, struct strings *notes)
{
    const struct throttling *cpu = &facts->evidence->throttling;
    const double allowed_ms = cpu->quota * (double)facts->ending->duration_ms;
    const bool heavy = cpu->periods >= FEWEST_PERIODS && cpu->throttled_periods > cpu->periods / 2 &&
                       (double)facts->evidence->cpu_ms > allowed_ms / 4;
    const bool curable = facts->settings->threads.mode == THREADS_OFF && cpu->most_threads > 1 &&
                         cpu->most_threads > cpu->quota;
    if (!heavy || !(curable || failed))
        return;
    CLEANUP(text_free) struct text line = {0};
    text_printf(&line, "the job was throttled in %" PRIu64 "%% of the periods of its quota of %g CPU%s",
                cpu->throttled_periods * 100 / cpu->periods, cpu->quota, cpu->quota > 1 ? "s" : "");
    if (curable)
        text_printf(&line, ", with %u threads in one process; --threads auto fits thread pools to the quota",
                    cpu->most_threads);
    strings_add(notes, text_string(&line));
}

void note_leftovers(const struct leftovers *leftovers, struct strings *notes)
{
    if (leftovers->bytes < MIB)
        return;
    CLEANUP(text_free) struct text line = {0};
    cleanup_free char *path = xasprintf("/dev/shm/%s", leftovers->largest);
    text_printf(&line, "the job probably left ");
    text_append_quoted(&line, path);
    if (leftovers->count > 1)
        text_printf(&line, " (%" PRIu64 " new files in all)", leftovers->count);
    text_printf(&line, ", holding %s of memory until deleted; with --shm SIZE such files end with the job",
                format_size(leftovers->bytes).text);
    strings_add(notes, text_string(&line));
}
