#include "report/history.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "box/privileges/user.h"
#include "report/presence.h"

#include <inttypes.h>
#include <sys/stat.h>

/* A run's files are named TIME-ID and one of these suffixes. TIME is its start, in milliseconds. */
#define RECORD ".json"
#define LOG ".log"
#define DRAFT ".tmp"
enum { TIME_DIGITS = 13, STEM_LENGTH = TIME_DIGITS + 1 + RUN_ID_LENGTH };

/* Its modification time tells when the history was last pruned. */
#define PRUNED_STAMP ".pruned"
#define LARGE_LOG MIB
#define ALL_LARGE_LOGS (4 * GIB)
/* Where we cannot tell whether a run is alive, its files stay until they have not changed for this long. */
#define FORGOTTEN_MS (30 * (24 * HOUR_MS))
/* Syncing takes longer than a launch. It is worth that only for a run that somebody would miss. */
#define SYNCED_FROM_MS (10 * SECOND_MS)

struct history {
    int folder; /* opened with O_PATH */
    struct text path;
};

static void history_close(struct history *history)
{
    close_descriptor(&history->folder);
    text_free(&history->path);
}

/* In a user namespace, the real root's files show as another user's. */
static bool is_roots(uid_t owner)
{
    struct stat top;
    return owner == 0 || (stat("/", &top) == 0 && owner == top.st_uid);
}

/* Root stays out of other users' folders and links. It would leave files there that they cannot remove, and
 * they could steer its writes. errno is then EXDEV. */
static int enter(int parent, const char *name, bool create)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 &&
        (errno != ENOENT || !create || (mkdirat(parent, name, S_IRWXU) != 0 && errno != EEXIST) ||
         fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0))
        return -1;
    const uid_t link_owner = status.st_uid;
    cleanup_close int folder =
        openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (S_ISLNK(status.st_mode) ? 0 : O_NOFOLLOW));
    if (folder < 0 || fstat(folder, &status) != 0)
        return -1;
    if (geteuid() != 0 || (is_roots(link_owner) && is_roots(status.st_uid)))
        return take_descriptor(&folder);
    errno = EXDEV;
    return -1;
}

/* `base` must exist: a missing home is not made. */
static bool open_beneath(const char *base, const char *rest, bool create, struct history *history)
{
    history_close(history);
    text_printf(&history->path, "%s%s/trainbox", base, rest);
    cleanup_free char *copy = xstrdup(history->path.data);
    history->folder = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *next = copy, *name; history->folder >= 0 && (name = strtok_r(next, "/", &next));) {
        cleanup_close int parent = history->folder;
        history->folder = enter(parent, name, create && name > copy + strlen(base));
    }
    struct stat status;
    if (history->folder < 0 || fstat(history->folder, &status) != 0)
        return false;
    errno = EACCES;
    return status.st_uid == geteuid();
}

/* On failure errno says why. sudo may pass on the user's variables; root then keeps its own history. */
static bool history_open(bool create, struct history *history)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    errno = ENOENT;
    if (state && *state == '/' ? open_beneath("", state, create, history)
                               : home && *home == '/' && open_beneath(home, "/.local/state", create, history))
        return true;
    CLEANUP(user_free) struct user root = {0};
    struct error ignored;
    return errno == EXDEV && user_find("0", "/etc", &root, &ignored) &&
           open_beneath(root.home, "/.local/state", create, history);
}

static char *file_name(const struct report *report, const char *suffix)
{
    return xasprintf("%0*" PRId64 "-%s%s", TIME_DIGITS, report->started_at, report->id, suffix);
}

/* "" for a name that trainbox did not make, such as that of a --log that a user put here. */
static const char *suffix_of(const char *name)
{
    if (strspn(name, "0123456789") != TIME_DIGITS || name[TIME_DIGITS] != '-' ||
        strspn(name + TIME_DIGITS + 1, "0123456789abcdef") != RUN_ID_LENGTH)
        return "";
    const char *suffix = name + STEM_LENGTH;
    return equal(suffix, RECORD) || equal(suffix, LOG) || equal(suffix, DRAFT) ? suffix : "";
}

/* The run may have ended between our reading its record and our looking for its process. So read it again. */
bool history_read(report_reader *reader, const char *path, struct report *report, struct error *err)
{
    if (!reader(path, report, err))
        return false;
    const enum fate fate = report->cause == CAUSE_RUNNING ? presence_fate(report) : FATE_RUNNING;
    struct stat status;
    if (fate != FATE_RUNNING && lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        report_free(report);
        if (!reader(path, report, err))
            return false;
    }
    if (fate != FATE_RUNNING && report->cause == CAUSE_RUNNING)
        presence_declare_lost(report, fate);
    return true;
}

bool history_list(struct strings *paths, struct error *err)
{
    CLEANUP(history_close) struct history history = {.folder = -1};
    cleanup_dir DIR *listing = history_open(false, &history) ? open_listing(history.folder, ".") : NULL;
    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ||
               fail_errno(err, "cannot read the history in %.400s", text_string(&history.path));
    for (const char *name; (name = next_name(listing));) {
        cleanup_free char *path = xasprintf("%s/%s", history.path.data, name);
        if (equal(suffix_of(name), RECORD))
            strings_add(paths, path);
    }
    return true;
}

struct file {
    char name[STEM_LENGTH + sizeof RECORD];
    int64_t changed_at; /* on the wall clock */
    uint64_t size;
};

struct files {
    struct file *items;
    size_t count;
};

static int64_t time_of_change(const struct stat *status)
{
    return status->st_mtim.tv_sec * SECOND_MS + status->st_mtim.tv_nsec / 1000000;
}

static int newest_first(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    return a->changed_at != b->changed_at ? (a->changed_at < b->changed_at ? 1 : -1)
                                          : strcmp(b->name, a->name);
}

static struct files list_files(const struct history *history)
{
    struct files files = {0};
    cleanup_dir DIR *listing = open_listing(history->folder, ".");
    for (const char *name; listing && (name = next_name(listing));) {
        struct stat status;
        if (!*suffix_of(name) || fstatat(history->folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct file file = {.changed_at = time_of_change(&status), .size = (uint64_t)status.st_size};
        snprintf(file.name, sizeof file.name, "%s", name);
        LIST_APPEND(&files, file);
    }
    if (files.count > 0)
        qsort(files.items, files.count, sizeof *files.items, newest_first);
    return files;
}

static char *path_beside(const struct history *history, const struct file *file, const char *suffix)
{
    return xasprintf("%s/%.*s%s", history->path.data, STEM_LENGTH, file->name, suffix);
}

static bool is_forgotten(const struct file *file)
{
    return wall_clock_ms() - file->changed_at > FORGOTTEN_MS;
}

/* Whether the run that the file belongs to is certainly over. */
static bool is_over(const struct history *history, const struct file *file)
{
    cleanup_free char *path = path_beside(history, file, RECORD);
    CLEANUP(report_free) struct report report = {0};
    struct error ignored;
    if (!report_read_head(path, &report, &ignored))
        return is_forgotten(file);
    if (report.cause != CAUSE_RUNNING)
        return true;
    const enum fate fate = presence_fate(&report);
    return fate == FATE_SILENT ? is_forgotten(file) : fate != FATE_RUNNING;
}

static void remove_beside(const struct history *history, const struct file *file, const char *suffix)
{
    cleanup_free char *path = path_beside(history, file, suffix);
    unlinkat(history->folder, basename(path), 0);
}

static bool lacks_record(const struct history *history, const struct file *file)
{
    cleanup_free char *path = path_beside(history, file, RECORD);
    return faccessat(history->folder, basename(path), F_OK, 0) != 0 && errno == ENOENT;
}

/* Runs count by when they ended, so that a long one does not go as soon as it is over. */
static void prune(const struct history *history)
{
    const struct files files = list_files(history);
    size_t records = 0;
    uint64_t newer_logs = 0;
    for (size_t i = 0; i < files.count; i++) {
        const struct file *file = &files.items[i];
        const char *suffix = suffix_of(file->name);
        if (equal(suffix, RECORD)) {
            if (++records > HISTORY_MAX_RUNS && is_over(history, file)) {
                remove_beside(history, file, LOG);
                remove_beside(history, file, DRAFT);
                remove_beside(history, file, RECORD);
            }
        } else if (is_forgotten(file) && lacks_record(history, file)) {
            remove_beside(history, file, suffix);
        } else if (equal(suffix, LOG) && file->size > LARGE_LOG && is_over(history, file)) {
            if (newer_logs > ALL_LARGE_LOGS)
                remove_beside(history, file, LOG);
            newer_logs += file->size;
        }
    }
    free(files.items);
}

/* Pruning looks at every file, so all runs together do it about once a minute. In case thousands of runs end
 * within that minute, one in 64 prunes anyway. The ranks of a job end together, so only the first does. */
static bool takes_turn_to_prune(const struct history *history, const struct report *report)
{
    struct stat stamp;
    if (report->rank > 0 && report->ranks > 1)
        return false;
    if (strtoull(report->id, NULL, 16) % 64 != 0 &&
        fstatat(history->folder, PRUNED_STAMP, &stamp, AT_SYMLINK_NOFOLLOW) == 0 &&
        imaxabs(wall_clock_ms() - time_of_change(&stamp)) < MINUTE_MS)
        return false;
    mknodat(history->folder, PRUNED_STAMP, S_IFREG | S_IRUSR | S_IWUSR, 0);
    utimensat(history->folder, PRUNED_STAMP, NULL, AT_SYMLINK_NOFOLLOW);
    return true;
}

static int create_file(const struct history *history, const char *name)
{
    return openat(history->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC,
                  S_IRUSR | S_IWUSR);
}

/* On failure errno says why. */
static bool put_record(const struct history *history, const struct report *report)
{
    CLEANUP(text_free) struct text json = {0};
    cleanup_free char *draft = file_name(report, DRAFT);
    cleanup_free char *record = file_name(report, RECORD);
    report_encode(report, &json);
    cleanup_close int fd = create_file(history, draft);
    if (fd < 0 && errno == EEXIST && unlinkat(history->folder, draft, 0) == 0) /* its writer was killed */
        fd = create_file(history, draft);
    if (fd >= 0 && write_all(fd, json.data, json.length) &&
        (report_duration_ms(report) < SYNCED_FROM_MS || fsync(fd) == 0 || errno == EINVAL) &&
        close(take_descriptor(&fd)) == 0 && renameat(history->folder, draft, history->folder, record) == 0)
        return true;
    const int reason = errno;
    unlinkat(history->folder, draft, 0);
    errno = reason;
    return false;
}

/* Jobs often die of filling the home folder. If the earlier record stayed, it would say that trainbox was
 * killed. So it gives up its room to the last one, which goes without its timelines if it must. */
static void put_last_record_on_full_disk(const struct history *history, const struct report *report)
{
    cleanup_free char *record = file_name(report, RECORD);
    struct report brief = *report;
    brief.timeline.count = brief.gpus.count = 0;
    if (unlinkat(history->folder, record, 0) == 0 && !put_record(history, report))
        put_record(history, &brief);
}

void history_save(const struct report *report)
{
    CLEANUP(history_close) struct history history = {.folder = -1};
    if (!history_open(true, &history))
        return;
    const bool is_last = !report_is_unfinished(report);
    if (!put_record(&history, report) && is_last && (errno == ENOSPC || errno == EDQUOT))
        put_last_record_on_full_disk(&history, report);
    if (is_last && takes_turn_to_prune(&history, report))
        prune(&history);
}

int history_open_log(struct report *report, struct error *err)
{
    CLEANUP(history_close) struct history history = {.folder = -1};
    cleanup_free char *name = file_name(report, LOG);
    const int fd = history_open(true, &history) ? create_file(&history, name) : -1;
    if (fd >= 0)
        report->log = xasprintf("%s/%s", history.path.data, name);
    else if (history.path.length > 0)
        fail_errno(err, "cannot make a log in %.400s", history.path.data);
    else
        fail(err, "there is no place for a log, since HOME is not set");
    return fd;
}
