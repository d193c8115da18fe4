#include "report/shared_file.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "report/ranks.h"

#include <sys/stat.h>

#define COPY_SUFFIX ".rank"

struct failure {
    struct text json;
    struct report report;
};

static void failure_free(struct failure *failure)
{
    text_free(&failure->json);
    report_free(&failure->report);
}

/* Whether `name` holds the report of a rank that failed. Only a regular file of our own user counts: the job
 * may be another user who can write this folder, and must not make us copy some other file. */
static bool read_failure(int folder, const char *name, struct failure *failure)
{
    cleanup_close int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    struct error ignored;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           read_all(fd, REPORT_MAX_BYTES, &failure->json) &&
           report_decode(text_string(&failure->json), failure->json.length, &failure->report, &ignored) &&
           failure->report.has_rank && failure->report.cause != CAUSE_OK;
}

static bool is_peer(const struct report *other, const struct report *own)
{
    return other->rank != own->rank && other->ranks == own->ranks && reports_of_one_job(other, own);
}

/* Whether the file holds a failure that came during this rank's run, and explains more than its own end. */
static bool holds_better_report(int folder, const char *name, const struct report *own)
{
    CLEANUP(failure_free) struct failure held = {0};
    if (!read_failure(folder, name, &held) || !is_peer(&held.report, own) ||
        held.report.ended_at < own->started_at)
        return false;
    struct saved_report both[] = {{.report = *own}, {.report = held.report}};
    report_set_sort(&(struct report_set){both, COUNT_OF(both)});
    return both[0].report.rank != own->rank;
}

/* A peer may have failed before this rank began, or between our look at the file and our write. Either way
 * its copy exists by now, because it writes that first. */
static bool restore_failure(const struct report_target *target, int folder, const struct report *own,
                            struct error *err)
{
    cleanup_free char *prefix = xasprintf("%s" COPY_SUFFIX, basename(report_target_path(target)));
    cleanup_dir DIR *listing = open_listing(folder, ".");
    for (const char *name; listing && (name = next_name(listing));) {
        CLEANUP(failure_free) struct failure copy = {0};
        if (starts_with(name, prefix) && read_failure(folder, name, &copy) && is_peer(&copy.report, own))
            return report_target_put(target, &copy.json, err);
    }
    return true;
}

/* Once the rank has succeeded, the copy from its earlier run must not pass for a failure of this one. */
static void remove_old_copy(int folder, const char *name)
{
    CLEANUP(failure_free) struct failure old = {0};
    if (read_failure(folder, name, &old))
        unlinkat(folder, name, 0);
}

bool shared_file_put(const struct report_target *target, const struct report *report, const struct text *json,
                     struct error *err)
{
    const char *name = basename(report_target_path(target));
    cleanup_free char *copy = xasprintf("%s" COPY_SUFFIX "%u", name, report->rank);
    cleanup_close int folder = report_target_folder(target);
    const bool failed = report->cause != CAUSE_OK;
    if (!failed)
        remove_old_copy(folder, copy);
    const bool copied = !failed || report_target_put_beside(target, copy, json, err);
    if (holds_better_report(folder, name, report))
        return copied;
    return report_target_put(target, json, err) &&
           (failed ? copied : restore_failure(target, folder, report, err));
}
