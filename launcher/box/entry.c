#include "box/entry.h"

#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "box/inside.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define ENTRY_FORMAT "{si si si sb sb sb so}"

bool entry_encode(const struct box *box, struct text *answer)
{
    const struct plan *plan = &box->plan;
    const int namespaces =
        (plan->namespaces.user ? CLONE_NEWUSER : 0) | (plan->namespaces.mount ? CLONE_NEWNS : 0) |
        (plan->namespaces.pid ? CLONE_NEWPID : 0) | (plan->namespaces.ipc ? CLONE_NEWIPC : 0) |
        (plan->namespaces.network ? CLONE_NEWNET : 0);
    json_auto_t *json =
        json_pack(ENTRY_FORMAT, "init", box->init, "job", box->job, "namespaces", namespaces, "broker",
                  box->broker != NULL, "watchdog",
                  plan->limits[LIMIT_MEMORY] == BY_WATCHDOG || plan->limits[LIMIT_PIDS] == BY_WATCHDOG,
                  "denies_huge_pages", box->request->settings->thp == THP_OFF, "sandbox",
                  sandbox_to_json(box->request->sandbox));
    cleanup_free char *line = json_dumps(json, JSON_COMPACT);
    /* With the hook, an exception in the command would pass for the job's. */
    struct box_request request = *box->request;
    request.hook = NULL;
    if (!line || !environment_apply(&request, plan, &(struct error){0}))
        return false;
    text_append(answer, line, strlen(line) + 1);
    for (char **variable = environ; *variable; variable++)
        text_append(answer, *variable, strlen(*variable) + 1);
    return true;
}

bool entry_decode(const struct text *answer, pid_t supervisor, struct entry *entry, struct error *err)
{
    json_auto_t *json = json_loads(answer->data, 0, NULL);
    json_t *sandbox = NULL;
    int init = 0, job = 0, broker = 0, watchdog = 0, denies_huge_pages = 0;
    json_unpack(json, ENTRY_FORMAT, "init", &init, "job", &job, "namespaces", &entry->namespaces, "broker",
                &broker, "watchdog", &watchdog, "denies_huge_pages", &denies_huge_pages, "sandbox", &sandbox);
    entry->sandbox = sandbox_from_json(sandbox); /* the last key, so it is there only if all are */
    if (!entry->sandbox || answer->data[answer->length - 1] != '\0')
        return fail(err, "the box's answer broke off; try again");
    entry->has_broker = broker;
    entry->has_watchdog = watchdog;
    entry->denies_huge_pages = denies_huge_pages;
    for (size_t at = strlen(answer->data) + 1; at < answer->length; at += strlen(answer->data + at) + 1)
        strings_add(&entry->environment, answer->data + at);
    /* The pids are those that the supervisor sees. */
    struct inner_pid inner;
    if (!process_inner_pid(supervisor, &inner))
        return fail_errno(err, "cannot look into the box");
    if (inner.depth > 0)
        return fail(err, "the box is inside a container or another box; run `trainbox exec` in there");
    return (process_read(init, &entry->init) && entry->init.parent == supervisor &&
            process_read(job, &entry->job)) ||
           fail(err, "the job has just ended");
}

void entry_free(struct entry *entry)
{
    sandbox_free(entry->sandbox);
    strings_free(&entry->environment);
}

static void note(struct text *unjoined, const char *what)
{
    text_printf(unjoined, "%s%s", unjoined->length > 0 ? "; nor " : "", what);
}

/* Reads /proc/PID/limits, because prlimit() needs a privilege for another user's process. After its heading,
 * the file has a row for each resource in order, with the two limits from the 27th column on. */
static bool copy_ulimits(pid_t job)
{
    enum { FIRST_COLUMN = 26 };
    CLEANUP(text_free) struct text table = {0};
    if (!read_file(AT_FDCWD, proc_path(job, "limits").text, MIB, &table))
        return false;
    char *rest = table.data;
    strsep(&rest, "\n");
    for (enum __rlimit_resource resource = 0; resource < RLIM_NLIMITS && rest; resource++) {
        const char *row = strsep(&rest, "\n");
        char soft[32], hard[32];
        struct rlimit own;
        if (strlen(row) <= FIRST_COLUMN || sscanf(row + FIRST_COLUMN, "%31s %31s", soft, hard) != 2 ||
            getrlimit(resource, &own) != 0)
            continue;
        const struct rlimit wanted = {equal(soft, "unlimited") ? RLIM_INFINITY : strtoull(soft, NULL, 10),
                                      equal(hard, "unlimited") ? RLIM_INFINITY : strtoull(hard, NULL, 10)};
        if (setrlimit(resource, &wanted) != 0)
            setrlimit(resource, &(struct rlimit){MIN(wanted.rlim_cur, own.rlim_max), own.rlim_max});
    }
    return true;
}

static void join_limits(const struct entry *entry, struct text *unjoined)
{
    struct cpus cpus;
    /* If memory runs out, the kernel is to kill this guest and not the job. */
    write_control(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (!limits_join(entry->job.pid))
        note(unjoined, "the job's cgroup, so its limits do not apply");
    if (entry->has_watchdog)
        note(unjoined, "the watchdog, so its limits do not apply");
    if (sched_getaffinity(entry->job.pid, sizeof cpus.bits, cpus.bits) == 0)
        sched_setaffinity(0, sizeof cpus.bits, cpus.bits);
    if (entry->denies_huge_pages)
        prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);
    if (!copy_ulimits(entry->job.pid))
        note(unjoined, "the job's ulimits");
}

static uint64_t count_filters(pid_t pid)
{
    CLEANUP(text_free) struct text status = {0};
    uint64_t value = 0;
    return process_read_status(pid, &status) && find_field(status.data, "Seccomp_filters", &value) ? value
                                                                                                   : 0;
}

/* A seccomp filter cannot be copied from a process. sandbox_enter() loads the box's own anew. */
static bool join_restrictions(const struct entry *entry, struct text *unjoined, struct error *err)
{
    if (entry->has_broker)
        note(unjoined, "the broker's filter, so /dev/shm has its real size");
    if (count_filters(entry->init.parent) > count_filters(getpid()))
        note(unjoined, "the seccomp filter that trainbox was started under");
    CLEANUP(text_free) struct text status = {0};
    uint64_t no_new_privs = 0;
    if (!process_read_status(entry->job.pid, &status))
        return fail_errno(err, "cannot look into the box");
    find_field(status.data, "NoNewPrivs", &no_new_privs);
    return !no_new_privs || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 ||
           fail_errno(err, "cannot set no_new_privs");
}

/* The user namespace is first: see join_namespaces(). */
static const struct {
    const char *file, *title;
    int flag;
} namespaces[] = {
    {"ns/user", "user", CLONE_NEWUSER},  {"ns/cgroup", "cgroup", CLONE_NEWCGROUP},
    {"ns/ipc", "IPC", CLONE_NEWIPC},     {"ns/uts", "UTS", CLONE_NEWUTS},
    {"ns/net", "network", CLONE_NEWNET}, {"ns/pid", "PID", CLONE_NEWPID},
    {"ns/mnt", "mount", CLONE_NEWNS},
};

/* These are all opened before any is joined, because the box's /proc does not show this process. */
struct handles {
    int namespaces[COUNT_OF(namespaces)]; /* -1 for one that we are in */
    int root, folder;
};

static void handles_close(struct handles *handles)
{
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        close_descriptor(&handles->namespaces[i]);
    close_descriptor(&handles->root);
    close_descriptor(&handles->folder);
}

static bool is_same_file(int fd, const char *path)
{
    struct stat a, b;
    return fstat(fd, &a) == 0 && stat(path, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Opens init's namespaces and folders, because the job may have changed its own since it started. The cgroup
 * namespace is the exception: init is not in the job's. */
static bool open_handles(const struct entry *entry, struct handles *handles, struct error *err)
{
    int refusal = 0;
    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        const pid_t owner = namespaces[i].flag == CLONE_NEWCGROUP ? entry->job.pid : entry->init.pid;
        int *fd = &handles->namespaces[i];
        *fd = open(proc_path(owner, namespaces[i].file).text, O_RDONLY | O_CLOEXEC);
        /* A kernel may lack a kind of namespace, and a container may hide those of another user's job. */
        if (*fd < 0 && ((entry->namespaces & namespaces[i].flag) || (errno != ENOENT && errno != EACCES)))
            refusal = errno;
        if (is_same_file(*fd, proc_path(getpid(), namespaces[i].file).text))
            close_descriptor(fd);
    }
    handles->root = open(proc_path(entry->init.pid, "root").text, O_PATH | O_CLOEXEC);
    handles->folder = open(proc_path(entry->init.pid, "cwd").text, O_PATH | O_CLOEXEC);
    if (handles->root < 0 || handles->folder < 0)
        refusal = errno;
    /* This also shows that the pids had not been given to other processes. */
    if (!process_is_alive(&entry->init) || !process_is_alive(&entry->job))
        return fail(err, "the job has just ended");
    errno = refusal;
    return refusal == 0 || fail_errno(err, "cannot look into the box");
}

/* Each namespace is tried twice: before we join the box's user namespace, and after. One that the box
 * inherited can be joined only before. One that the box made may take privilege that we have only after. */
static bool join_namespaces(const struct entry *entry, struct handles *handles, struct text *unjoined,
                            struct error *err)
{
    for (size_t i = 1; i < COUNT_OF(namespaces); i++)
        if (handles->namespaces[i] >= 0 && setns(handles->namespaces[i], namespaces[i].flag) == 0)
            close_descriptor(&handles->namespaces[i]);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        if (handles->namespaces[i] < 0 || setns(handles->namespaces[i], namespaces[i].flag) == 0)
            continue;
        if (entry->namespaces & namespaces[i].flag)
            return fail_errno(err, "cannot join the box's %s namespace", namespaces[i].title);
        cleanup_free char *what =
            xasprintf("the %s namespace that trainbox was started in", namespaces[i].title);
        note(unjoined, what);
    }
    if (!is_same_file(handles->root, "/") && (fchdir(handles->root) != 0 || chroot(".") != 0))
        return fail_errno(err, "cannot change to the job's root folder");
    return fchdir(handles->folder) == 0 || fail_errno(err, "cannot enter the job's working folder");
}

static bool join_places(const struct entry *entry, struct text *unjoined, struct error *err)
{
    CLEANUP(handles_close) struct handles handles;
    if (!open_handles(entry, &handles, err))
        return false;
    join_limits(entry, unjoined);
    return join_namespaces(entry, &handles, unjoined, err);
}

bool entry_join(const struct entry *entry, int kept, struct error *err)
{
    CLEANUP(text_free) struct text unjoined = {0};
    /* Through a descriptor of the caller's, the job could reach files that its box hides. */
    const int descriptors[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, kept};
    if (!close_other_descriptors(descriptors, COUNT_OF(descriptors)))
        return fail_errno(err, "cannot list this process's descriptors");
    if (!join_restrictions(entry, &unjoined, err) || !join_places(entry, &unjoined, err))
        return false;
    if (unjoined.length > 0)
        log_warning("exec cannot join %s", unjoined.data);
    return sandbox_enter(entry->sandbox, entry->namespaces & CLONE_NEWUSER, err) &&
           sandbox_settle(entry->sandbox, err);
}
