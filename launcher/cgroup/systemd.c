#include "cgroup/systemd.h"

#include <fnmatch.h>
#include <inttypes.h>

#include <signal.h>

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"

/* Asking systemd, by running busctl: libsystemd cannot be linked statically. */

/* How long systemd gets for each step. */
#define SYSTEMD_TIMEOUT_SECONDS 10

enum bus { SYSTEM_BUS, USER_BUS };

/* As busctl prints it, without the newline: "b true". */
struct reply {
    char text[512];
};

#define BUSCTL "/usr/bin/busctl"

/* The path and the environment are fixed, because this may run as root on a user's behalf. */
static void exec_busctl(const void *words, int output)
{
    cleanup_free char *runtime = xasprintf("XDG_RUNTIME_DIR=/run/user/%u", geteuid());
    if (!child_redirect(output))
        return;
    execve(BUSCTL, words, (char *const[]){runtime, NULL});
    dprintf(STDOUT_FILENO, "%m");
}

static bool run_busctl(char *const words[], struct reply *reply, struct error *err)
{
    /* Each refused limit leads to another try, and a stuck systemd should be waited for only once. */
    static bool stuck;
    CLEANUP(text_free) struct text output = {0};
    if (access(BUSCTL, X_OK) != 0)
        return fail_errno(err, "cannot run " BUSCTL);
    const enum child_result result =
        stuck ? CHILD_KILLED : child_run(exec_busctl, words, SYSTEMD_TIMEOUT_SECONDS * SECOND_MS, &output);
    if (result == CHILD_NOT_STARTED)
        return fail_errno(err, "cannot run busctl");
    stuck = result == CHILD_KILLED;
    if (stuck)
        return fail(err, "systemd does not answer");
    const char *line = text_string(&output);
    snprintf(reply->text, sizeof reply->text, "%.*s", (int)strcspn(line, "\n"), line);
    /* A reply starts with a letter for its type. Anything else is an error message. */
    return (reply->text[0] && reply->text[1] == ' ') || fail(err, "busctl: %s", reply->text);
}

/* Runs busctl. `format` gives its arguments, split at spaces. */
PRINTF_LIKE(4)
static bool bus_ask(enum bus bus, struct reply *reply, struct error *err, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    CLEANUP(strings_free) struct strings words = {0};
    strings_add(&words, "busctl");
    strings_add(&words, bus == USER_BUS ? "--user" : "--system");
    strings_add(&words, "--");
    for (char *rest = line; rest;)
        strings_add(&words, strsep(&rest, " "));
    *reply = (struct reply){0};
    return run_busctl(words.items, reply, err);
}

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER SYSTEMD " /org/freedesktop/systemd1 " SYSTEMD ".Manager"
#define LOGIND "org.freedesktop.login1"
#define USER_SLICES "/user.slice/user-"

static bool matches(const char *pattern, const struct place *place)
{
    return fnmatch(pattern, place_group(place), 0) == 0;
}

static bool in_session(const struct place *place)
{
    return fnmatch(USER_SLICES "*.slice/session-*.scope", place_group(place), FNM_PATHNAME) == 0;
}

static bool under_user_manager(const struct place *place)
{
    return matches(USER_SLICES "*.slice/user@*.service/*", place);
}

/* Which systemd manages the group. Root cannot reach a user's manager, so for those units it has only the
 * user.delegate attribute to go by. */
static enum bus managers_bus(const struct place *place)
{
    return under_user_manager(place) && geteuid() != 0 ? USER_BUS : SYSTEM_BUS;
}

/* A container may see the host's units in its cgroup path, but not the host's /run. */
static bool systemd_runs_here(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

bool is_own_scope(const struct place *place)
{
    return fnmatch("trainbox-*.scope", basename(place->folder), 0) == 0;
}

static bool is_delegated(const struct place *place)
{
    char mark = 0;
    if (is_own_scope(place) || (getxattr(place->folder, "user.delegate", &mark, 1) == 1 && mark == '1'))
        return true;
    /* systemd sets that attribute only from version 251, so ask it. */
    struct reply reply;
    struct error ignored;
    return bus_ask(managers_bus(place), &reply, &ignored,
                   "get-property " SYSTEMD " /org/freedesktop/systemd1/unit/self " SYSTEMD ".%s Delegate",
                   matches("*.scope", place) ? "Scope" : "Service") &&
           equal(reply.text, "b true");
}

bool check_delegated(const struct place *place, struct error *err)
{
    if (matches("*slurmstepd*.scope/*", place))
        return fail(err, "this runs in a Slurm job, whose cgroups are Slurm's; ask Slurm for the limit");
    if ((matches("*.service", place) || matches("*.scope", place)) && systemd_runs_here() &&
        !is_delegated(place))
        return fail(err, "this runs in %s, whose cgroup is systemd's; give that unit Delegate=yes",
                    basename(place->folder));
    return true;
}

bool wants_scope(const struct place *place)
{
    if (!systemd_runs_here())
        return false;
    /* Desktops and tmux give each terminal a scope. One with Delegate= is a container's, or meant for us. */
    return in_session(place) ||
           (under_user_manager(place) && matches("*.scope", place) && !is_delegated(place));
}

/* The properties that the new scope needs so that it is limited no less than the group that we leave. */
struct scope {
    enum bus bus;
    char slice[NAME_MAX + 1];
    uint64_t tasks_max;
};

/* In a PID namespace our pid means another process to systemd, which would move that one into the scope.
 * host_read() has made sure that /proc is our own namespace's. hidepid= hides PID 1 from a user. */
static bool check_same_pids(struct error *err)
{
    char groups[4096];
    return !read_into(AT_FDCWD, "/proc/1/cgroup", groups, sizeof groups) ||
           strstr(groups, ":/init.scope\n") ||
           fail(err, "this runs in a PID namespace, which systemd does not see into");
}

/* Root's scope is the system manager's, and lies in the slice of whoever logged in. */
static bool choose_slice(const struct place *place, struct scope *scope, struct error *err)
{
    const unsigned long owner = strtoul(place_group(place) + strlen(USER_SLICES), NULL, 10);
    struct place parent = *place;
    place_ascend(&parent);
    if (geteuid() == 0)
        snprintf(scope->slice, sizeof scope->slice, "user-%lu.slice", owner);
    else if (geteuid() != owner)
        return fail(err, "this is another user's login session; log in as yourself");
    else
        snprintf(scope->slice, sizeof scope->slice, "%s",
                 in_session(place) ? "app.slice" : basename(parent.folder));
    return true;
}

/* systemd gives every unit DefaultTasksMax as its pids.max. That is not a limit that someone set for this
 * job, so it does not keep us from moving: the new scope gets the same value. */
static bool keep_default_tasks(int dir, struct scope *scope)
{
    uint64_t limit = 0;
    struct reply reply;
    struct error ignored;
    if (!read_number(dir, "pids.max", &limit))
        return true;
    scope->tasks_max = limit;
    return bus_ask(scope->bus, &reply, &ignored, "get-property " MANAGER " DefaultTasksMax") &&
           strtoull(reply.text + strlen("t "), NULL, 10) == limit;
}

/* The file that holds a limit in this group, or NULL. */
static const char *find_limit(const struct place *place, struct scope *scope)
{
    static const char *const files[] = {"memory.max", "memory.high", "memory.swap.max", "memory.swap.high",
                                        "cpu.max",    "cpuset.cpus", "cpuset.mems",     "io.max"};
    cleanup_close int dir = place_open(place);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char value[8];
        if (read_into(dir, files[i], value, sizeof value) && *value && *value != '\n' &&
            !starts_with(value, "max"))
            return files[i];
    }
    return keep_default_tasks(dir, scope) ? NULL : "pids.max";
}

static bool check_no_limit_is_left(struct place place, struct scope *scope, struct error *err)
{
    do {
        const char *file = find_limit(&place, scope);
        if (file)
            return fail(err, "it would leave the limit in %s/%s", place.folder, file);
    } while (geteuid() == 0 && place_ascend(&place) && !equal(basename(place.folder), scope->slice));
    return true;
}

/* Refuses a move after which logging out would end the job. Processes in a login session normally survive a
 * logout. Those in a scope of the user's own systemd do not, unless `loginctl enable-linger` is on. */
static bool check_logout(struct error *err)
{
    struct reply lingers;
    struct reply kills;
    if (!bus_ask(SYSTEM_BUS, &lingers, err,
                 "get-property " LOGIND " /org/freedesktop/login1/user/_%u " LOGIND ".User Linger",
                 geteuid()))
        return false;
    if (equal(lingers.text, "b true"))
        return true;
    if (!bus_ask(SYSTEM_BUS, &kills, err,
                 "get-property " LOGIND " /org/freedesktop/login1 " LOGIND ".Manager KillUserProcesses"))
        return false;
    return equal(kills.text, "b true") ||
           fail(err, "it would end the job when you log out; run `loginctl enable-linger` once");
}

/* systemd answers when it has queued the work, and moves the process later. */
static bool await_move(const char *name, struct error *err)
{
    const int64_t deadline = now_ms() + SYSTEMD_TIMEOUT_SECONDS * SECOND_MS;
    for (; now_ms() < deadline; usleep(1000)) {
        CLEANUP(text_free) struct text membership = {0};
        if (membership_read(&membership) && strstr(text_string(&membership), name))
            return true;
    }
    return fail(err, "systemd did not start %s", name);
}

static bool start_scope(const struct scope *scope, struct error *err)
{
    char name[64];
    struct reply job;
    snprintf(name, sizeof name, "trainbox-%d-%" PRIx64 ".scope", getpid(), (uint64_t)now_ms());
    forget_own_places();
    return bus_ask(scope->bus, &job, err,
                   "call " MANAGER
                   " StartTransientUnit ssa(sv)a(sa(sv)) %s fail 5 PIDs au 1 %d Delegate b true "
                   "CollectMode s inactive-or-failed Slice s %s TasksMax t %" PRIu64 " 0",
                   name, getpid(), scope->slice, scope->tasks_max) &&
           await_move(name, err);
}

bool enter_scope(const struct place *place, struct error *err)
{
    struct scope scope = {.bus = geteuid() == 0 ? SYSTEM_BUS : USER_BUS, .tasks_max = UINT64_MAX};
    const bool changes_manager = scope.bus == USER_BUS && in_session(place);
    return (check_same_pids(err) && choose_slice(place, &scope, err) &&
            check_no_limit_is_left(*place, &scope, err) && (!changes_manager || check_logout(err)) &&
            start_scope(&scope, err)) ||
           fail_within(err, "cannot use a systemd scope");
}
