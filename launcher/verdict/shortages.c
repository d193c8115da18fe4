/* The words for a job that ran out of something. Memory has a file of its own. */
#include "verdict/explanation.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/format.h"
#include "verdict/errors/known_errors.h"
#include "verdict/gpus.h"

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
        text_printf(advice, "  Give it more with --shm %s%s, or use fewer workers.\n",
                    format_size_flag(size).text,
                    settings->memory > 0 && settings->memory < size ? " (it counts against --memory)" : "");
}

static void explain_shm_full(const struct facts *facts, struct explanation *explanation)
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
        advise_thp_off(shm->huge, &explanation->advice);
}

static void advise_fewer_tasks(const struct settings *settings, const char *limit, struct text *advice)
{
    text_printf(advice, "  Raise %s, or use fewer workers. Threads count too%s.\n", limit,
                settings->threads.mode == THREADS_OFF ? ": --threads N sizes the libraries' pools" : "");
}

static void explain_user_tasks(const struct facts *facts, struct explanation *explanation)
{
    text_printf(&explanation->summary,
                "the kernel probably refused the job a new process or thread at the limit of %" PRIu64
                " for all that its user runs",
                (uint64_t)facts->evidence->context.user_tasks);
    advise_fewer_tasks(facts->settings,
                       facts->settings->ulimits[RLIMIT_NPROC].name ? "--ulimit nproc" : "`ulimit -u`",
                       &explanation->advice);
}

static void explain_pids_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct pids_evidence *pids = &facts->evidence->pids;
    if (!pids->shortage.seen && reached_user_tasks(facts->evidence)) {
        explain_user_tasks(facts, explanation);
        return;
    }
    const bool own = pids->owner == OWN_LIMIT;
    const bool by_watchdog = facts->ending && facts->ending->reason == END_PIDS;
    text_printf(&explanation->summary, "%s the limit of %" PRIu64 "%s",
                by_watchdog ? "the watchdog killed the job, whose processes and threads passed"
                : own       ? "the kernel refused the job a new process or thread at"
                            : "the kernel probably refused the job a new process or thread at",
                pids->limit, own ? "" : " of the container or cgroup around trainbox");
    advise_fewer_tasks(facts->settings,
                       own ? "--pids-limit" : "that limit (docker run --pids-limit, TasksMax)",
                       &explanation->advice);
}

static void advise_cloning(const struct evidence *evidence, struct text *advice)
{
    if (evidence->frameworks & FRAMEWORK_PYTORCH)
        text_printf(
            advice,
            "  In PyTorch each tensor from a worker holds one for as long as it is kept: .clone() it.\n");
}

static void explain_open_files_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct open_files *files = &facts->evidence->files.fullest;
    name_process(&files->process, &explanation->summary);
    text_printf(&explanation->summary, " probably ran out, with %" PRIu64 " open of the %" PRIu64 " allowed",
                files->count, files->limit);
    text_printf(&explanation->advice,
                "  Close files that are done with, or raise the limit: --ulimit nofile=%" PRIu64 ".\n",
                MAX(files->limit * 4, 4096));
    advise_cloning(facts->evidence, &explanation->advice);
}

static void explain_map_limit(const struct facts *facts, struct explanation *explanation)
{
    const struct evidence *evidence = facts->evidence;
    const struct mappings *most = &evidence->maps.most;
    if (evidence->maps.shortage.seen) {
        name_process(&most->process, &explanation->summary);
        text_printf(&explanation->summary,
                    " probably reached vm.max_map_count, and was last seen with %" PRIu64 " of the %" PRIu64
                    " allowed",
                    most->count, most->limit);
    } else {
        text_printf(&explanation->summary, "the job probably reached vm.max_map_count");
    }
    text_printf(
        &explanation->advice,
        "  Each shared segment, mapped file or thread takes one. Release those that are done with, or\n"
        "  %s `sysctl vm.max_map_count=%" PRIu64 "`%s.\n",
        evidence->context.privilege == AS_ROOT ? "run" : "have an administrator run",
        MAX(most->limit * 4, 1048576), evidence->context.privilege == IN_CONTAINER ? " on the host" : "");
    advise_cloning(evidence, &explanation->advice);
}

static void name_disk(const struct disk_space *disk, struct text *line)
{
    text_printf(line, "the file system at ");
    text_append_quoted(line, disk->name);
}

static void explain_disk_full(const struct facts *facts, struct explanation *explanation)
{
    const struct job_error *error = &facts->evidence->error;
    const struct disk_evidence *disk = &facts->evidence->disk;
    const bool is_quota = error_is_kind(error, "disk-quota");
    struct text *summary = &explanation->summary;
    if (disk->space.size == 0) {
        text_printf(summary, is_quota ? "the job reached a quota" : "a file system had no room left");
    } else {
        text_printf(summary, is_quota ? "the job reached its quota on " : "");
        name_disk(&disk->space, summary);
    }
    if (disk->space.lacks_inodes)
        text_printf(summary, " has no inodes left, so it takes no more files");
    else if (disk->space.size > 0 && !is_quota)
        text_printf(summary, " %s %s free of %s", disk->is_full ? "has" : "was probably full, and now has",
                    format_size(disk->space.room).text, format_size(disk->space.size).text);
    if (!error->form)
        text_printf(summary, ", which is probably why the job failed");
    text_printf(&explanation->advice, "  %s\n",
                disk->space.lacks_inodes
                    ? "Delete folders of many small files, or pack a data set into shards."
                    : known_error_of_kind(is_quota ? "disk-quota" : "disk-full")->cure);
}

void explain_disk_forecast(const struct disk_space *disk, int64_t left_ms, struct text *lines)
{
    name_disk(disk, lines);
    text_printf(lines, ", which the job writes to, will probably be full in about %s; %s is left\n  %s\n",
                format_duration(left_ms).text, format_size(disk->room).text,
                known_error_of_kind("disk-full")->cure);
}

static const struct {
    const char *title;
    void (*explain)(const struct facts *, struct explanation *);
} shortages[CAUSE_COUNT] = {
    [CAUSE_OUT_OF_MEMORY] = {"out of memory", explain_out_of_memory},
    [CAUSE_SHM_FULL] = {"/dev/shm was full", explain_shm_full},
    [CAUSE_PIDS_LIMIT] = {"too many processes", explain_pids_limit},
    [CAUSE_OPEN_FILES_LIMIT] = {"too many open files", explain_open_files_limit},
    [CAUSE_DISK_FULL] = {"disk full", explain_disk_full},
    [CAUSE_MAP_LIMIT] = {"too many memory mappings", explain_map_limit},
    [CAUSE_GPU_FAULT] = {"GPU fault", explain_gpu_fault},
};

const char *shortage_title(enum cause cause)
{
    return shortages[cause].title;
}

/* After an OOM kill, the job's errors are only its results. */
void explain_shortage(const struct facts *facts, enum cause cause, struct explanation *explanation)
{
    const struct job_error *error = &facts->evidence->error;
    shortages[cause].explain(facts, explanation);
    if (cause == CAUSE_OUT_OF_MEMORY || !error->where.file[0] || error_is_result(error))
        return;
    text_printf(&explanation->summary, "; ");
    describe_who(error->rank, error->in_worker, &explanation->summary);
    text_printf(&explanation->summary, " failed");
    describe_where(&error->where, &explanation->summary);
}
