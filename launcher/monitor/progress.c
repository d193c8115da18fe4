#include "monitor/progress.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "proc/traffic.h"

/* A stalled job still wakes now and then, so less CPU than one part in IDLE_SHARE does not count. */
enum { IDLE_SHARE = 100, IDLE_CPU_MS = 30, STARVED_STREAK = 3, MOST_HEARTBEAT_FILES = 10000 };

/* A number that changes when the file does. The file's age is not used, since the clock may be stepped, or be
 * that of a file server. */
static uint64_t file_digest(int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, 0) < 0)
        return 0;
    return (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec +
           (uint64_t)status.st_size + status.st_ino;
}

static uint64_t heartbeat_digest(const char *path)
{
    uint64_t digest = file_digest(AT_FDCWD, path);
    cleanup_dir DIR *folder = opendir(path);
    const struct dirent *entry = NULL;
    for (int i = 0; folder && i < MOST_HEARTBEAT_FILES && (entry = readdir(folder)); i++)
        if (!equal(entry->d_name, ".."))
            digest += file_digest(dirfd(folder), entry->d_name);
    return digest;
}

/* The job may have mounts of its own, such as its /dev/shm. */
static uint64_t heartbeat_in_both_views(const char *path, pid_t main)
{
    cleanup_free char *inside = xasprintf("%s%s", proc_path(main, "root").text, path);
    return heartbeat_digest(path) + heartbeat_digest(inside);
}

static bool changes(uint64_t *known, uint64_t now)
{
    const bool changed = *known != now;
    *known = now;
    return changed;
}

static bool computes(struct progress *progress, const struct sample *sample)
{
    const int64_t span_ms = sample->at_ms - progress->cpu_since_ms;
    const uint64_t used_ms = excess(sample->activity.cpu_ms, progress->cpu_ms);
    const bool busy = used_ms > (uint64_t)MAX(IDLE_CPU_MS, span_ms / IDLE_SHARE);
    if (busy || span_ms > MINUTE_MS) {
        progress->cpu_since_ms = sample->at_ms;
        progress->cpu_ms = sample->activity.cpu_ms;
    }
    /* A job that wants the CPU and hardly gets it is slow, not stalled. */
    progress->runnable_streak = sample->activity.runnable ? progress->runnable_streak + 1 : 0;
    return busy || progress->runnable_streak >= STARVED_STREAK;
}

static bool shows_progress(struct progress *progress, const struct settings *settings,
                           const struct sample *sample)
{
    if (settings->heartbeat)
        return changes(&progress->heartbeat, heartbeat_in_both_views(settings->heartbeat, sample->main));
    const bool moves_data = changes(&progress->io, sample->activity.io);
    return computes(progress, sample) || moves_data;
}

static bool hides_io(const struct processes *job)
{
    uint64_t ignored = 0;
    for (size_t i = 0; i < job->count; i++)
        if (!io_add_bytes(job->items[i].pid, &ignored) && process_is_alive(&job->items[i]))
            return true;
    return false;
}

/* A sign of progress that cannot be read is not a sign that is absent. */
static const char *find_doubt(const struct processes *job, bool shows_traffic, enum prompt prompt)
{
    if (job->count == 0 || !shows_traffic || hides_io(job))
        return "this host does not show whether it moves data; --heartbeat needs no such figure";
    if (prompt == PROMPT_UNKNOWN)
        return "this host does not show whether it waits for input; if it needs none, add </dev/null";
    return NULL;
}

static bool traffic_digest(const struct processes *job, uint64_t *digest)
{
    struct traffic traffic = {0};
    const bool is_shown = traffic_read(job, &traffic);
    *digest = traffic.bytes + traffic.connections;
    return is_shown;
}

/* Checks for network traffic and for an open prompt. These cost more than the other signs of progress, so
 * they are checked only for a job that has been idle for a while. */
static bool is_active_otherwise(struct progress *progress, const struct settings *settings,
                                const struct sample *sample)
{
    const int64_t still_ms = sample->at_ms - progress->progress_ms;
    if (!progress->traffic_known) {
        progress->traffic_known = still_ms >= settings->stall_ms / 5;
        if (progress->traffic_known)
            traffic_digest(&sample->job, &progress->traffic);
        return false;
    }
    if (still_ms < settings->stall_ms)
        return false;
    uint64_t traffic = 0;
    const bool shows_traffic = traffic_digest(&sample->job, &traffic);
    if (changes(&progress->traffic, traffic))
        return true;
    if (progress->stalled)
        return false;
    const enum prompt prompt = job_find_prompt(&sample->job);
    progress->stalled = prompt != PROMPT_OPEN;
    progress->doubt = find_doubt(&sample->job, shows_traffic, prompt);
    return !progress->stalled;
}

void progress_update(struct progress *progress, const struct settings *settings, const struct sample *sample,
                     int64_t late_ms)
{
    /* A very late sample means that trainbox was paused along with the job, by Ctrl-Z or `docker pause`. That
     * time is no stall. */
    const bool was_paused = !progress->stalled && late_ms > MIN(settings->stall_ms / 2, 5 * SECOND_MS);
    if (settings->stall_ms == 0 || shows_progress(progress, settings, sample) || sample->activity.suspended ||
        was_paused || (!settings->heartbeat && is_active_otherwise(progress, settings, sample))) {
        progress->progress_ms = sample->at_ms;
        progress->stalled = progress->traffic_known = false;
    } else if (settings->heartbeat) {
        progress->stalled = sample->at_ms - progress->progress_ms >= settings->stall_ms;
    }
}
