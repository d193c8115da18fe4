#include "box/box.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "box/inside.h"
#include "init/kill.h"
#include "proc/process.h"

/* Root in a container may map all the ids that it has, and so keeps its rights over other users' files. */
static bool map_all(pid_t child, const char *file)
{
    CLEANUP(text_free) struct text own = {0};
    CLEANUP(text_free) struct text map = {0};
    if (geteuid() != 0 || !read_file(AT_FDCWD, proc_path(getpid(), file).text, 64 * KIB, &own))
        return false;
    for (char *next = own.data;;) {
        const unsigned long first = strtoul(next, &next, 10);
        strtoul(next, &next, 10);
        const unsigned long count = strtoul(next, &next, 10);
        if (count == 0)
            break;
        text_printf(&map, "%lu %lu %lu\n", first, first, count);
    }
    return map.length > 0 && write_control(AT_FDCWD, proc_path(child, file).text, map.data);
}

static bool map_one(pid_t child, const char *file, id_t id)
{
    char map[32];
    snprintf(map, sizeof map, "%u %u 1\n", id, id);
    return write_control(AT_FDCWD, proc_path(child, file).text, map);
}

/* Writes the id maps of the new user namespace of `child`. Every id keeps its number. */
static bool map_ids(pid_t child, struct error *err)
{
    if (!map_all(child, "uid_map") && !map_one(child, "uid_map", geteuid()))
        return fail_errno(err, "cannot keep uid %u in a user namespace", geteuid());
    /* Without privilege, the kernel takes a group map only from a namespace that cannot drop groups. */
    if (map_all(child, "gid_map") || (write_control(AT_FDCWD, proc_path(child, "setgroups").text, "deny") &&
                                      map_one(child, "gid_map", getegid())))
        return true;
    return fail_errno(err, "cannot keep gid %u in a user namespace", getegid());
}

/* A failure, and the ability whose lack caused it, if another mechanism could do without that. */
struct setback {
    enum ability refused;
    struct error *err;
};

static bool blame(struct setback *setback, enum ability ability)
{
    setback->refused = ability;
    return false;
}

static bool make_cgroups(const struct settings *settings, struct box *box, struct setback *setback)
{
    struct limit_request request = {.memory = settings->memory,
                                    .swap = settings->swap,
                                    .pids = settings->pids_limit,
                                    .cpus = settings->cpus,
                                    .cpuset = settings->cpuset_cpus};
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        request.wanted[limit] = box->plan.limits[limit] == BY_CGROUP;
    enum limit refused = LIMIT_COUNT;
    return box->limits || limits_create(&request, &box->limits, &refused, setback->err) ||
           blame(setback, refused == LIMIT_COUNT ? ABILITY_NONE : cgroup_ability(refused));
}

static bool start_broker(const struct sandbox *sandbox, struct box *box, struct setback *setback)
{
    const struct user *user = sandbox_user(sandbox);
    const struct broker_request request = {.size = box->plan.shm.size, .uid = user->uid, .gid = user->gid};
    return box->plan.shm.mechanism != SHM_BROKER || broker_start(&request, &box->broker, setback->err) ||
           blame(setback, ABILITY_BROKER);
}

/* Like fork(). With no stack and no thread ids, the arguments are the same on x86-64 and aarch64. */
static pid_t fork_into(unsigned long namespaces)
{
    return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
}

static bool can_make_user_namespace(void)
{
    const pid_t probe = fork_into(CLONE_NEWUSER);
    if (probe == 0)
        _exit(0);
    return probe > 0 && waitpid(probe, NULL, 0) == probe;
}

static bool explain_failed_fork(const struct plan *plan, struct setback *setback)
{
    const int cause = errno;
    if (cause == EAGAIN || cause == ENOMEM || (!plan->namespaces.user && !plan->namespaces.pid))
        return fail_errno(setback->err, "cannot start the box's init");
    const bool user = plan->namespaces.user && (!plan->namespaces.pid || !can_make_user_namespace());
    errno = cause;
    if (user)
        return fail_errno(setback->err, "cannot make a user namespace") || blame(setback, ABILITY_USERNS);
    if (cause == EPERM && !plan->namespaces.user)
        return fail_errno(setback->err, "cannot make namespaces") || blame(setback, ABILITY_MOUNT);
    return fail_errno(setback->err, "cannot make a PID namespace") || blame(setback, ABILITY_PID);
}

/* Children come with exec too, such as the tee of `exec > >(tee log); exec trainbox run ...`. */
static void note_other_children(struct box *box)
{
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD)
        process_children(getpid(), &box->others);
}

static bool send_go(const struct box *box, struct error *err)
{
    return channel_nod(box->start) || fail_errno(err, "cannot tell the box to go on");
}

static bool fork_init(const struct box_request *request, struct box *box, struct setback *setback)
{
    cleanup_close int start = -1;
    cleanup_close int control = -1;
    if (!channel_open(&box->start, &start, setback->err) ||
        !channel_identify_senders(box->start, setback->err) ||
        !channel_open(&box->control, &control, setback->err))
        return false;
    note_other_children(box);

    const struct inside inside = {request, box, getpid(), control, start};
    const pid_t init = fork_into((box->plan.namespaces.user ? CLONE_NEWUSER : 0UL) |
                                 (box->plan.namespaces.pid ? CLONE_NEWPID : 0UL));
    if (init == 0) {
        close(box->control);
        close(box->start);
        inside_become_init(&inside);
    }
    if (init < 0)
        return explain_failed_fork(&box->plan, setback);
    box->init = init;
    box->is_last = request->attempt > request->settings->restart;
    if (!box->plan.namespaces.user)
        return true;
    return map_ids(init, setback->err) ? send_go(box, setback->err) : blame(setback, ABILITY_USERNS);
}

/* Signals wait, blocked, to be passed to the job. Only a set-up that hangs, as on a dead NFS server, looks at
 * them. */
static bool await_message(const struct box *box, struct error *err)
{
    static const int stops[] = {SIGTERM, SIGINT, SIGHUP};
    struct pollfd events[] = {{box->start, POLLIN, 0}, {box->control, POLLRDHUP, 0}};
    while (poll(events, COUNT_OF(events), 5 * SECOND_MS) <= 0) {
        for (size_t i = 0; i < COUNT_OF(stops); i++) {
            if (!signal_is_ignored(stops[i]) && signal_discard(stops[i])) {
                fail(err,
                     "got %s while the box was slow to set up; probably a file system is not answering, or "
                     "the machine is overloaded",
                     format_signal(stops[i]).text);
                err->status = STATUS_SIGNAL_BASE + stops[i];
                return false;
            }
        }
    }
    return true;
}

static bool await_ready(struct box *box, struct setback *setback)
{
    for (bool init_ready = false; !init_ready || box->job == 0;) {
        struct handshake message;
        struct enclosures enclosed;
        if (!await_message(box, setback->err))
            return false;
        if (!channel_receive(box->start, &message, sizeof message, MSG_DONTWAIT, &enclosed))
            return fail(setback->err, "lost touch with the box while it was being set up");
        if (message.progress == FAILED) {
            *setback->err = message.error;
            return blame(setback, message.refused);
        }
        if (message.progress == INIT_READY) {
            init_ready = true;
            box->shm = enclosed.fd;
        } else if ((box->job = enclosed.sender) <= 0) {
            return fail(setback->err, "the kernel did not tell the job's pid");
        }
    }
    return true;
}

static bool reap_any(void *context)
{
    struct box *box = context;
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        if (pid == box->init)
            box->init = 0;
    return pid == 0 || errno != ECHILD;
}

void box_kill(struct box *box, struct processes *survivors)
{
    kill_descendants(&(struct kill_scope){.spared = &box->others, .reap = reap_any, .context = box},
                     survivors);
    box->init = 0;
}

/* Leaves the cgroups, which no later refusal changes and which can be slow to get. */
static void dismantle(struct box *box)
{
    CLEANUP(processes_free) struct processes survivors = {0};
    close_descriptor(&box->start);
    close_descriptor(&box->control);
    close_descriptor(&box->shm);
    if (box->init > 0)
        box_kill(box, &survivors);
    broker_stop(box->broker);
    processes_free(&box->others);
    plan_free(&box->plan);
    *box = (struct box){.limits = box->limits, .control = -1, .start = -1, .shm = -1};
}

bool box_build(const struct box_request *request, struct host *host, struct box *box, struct error *err)
{
    *box = (struct box){.control = -1, .start = -1, .shm = -1};
    /* Should init be killed, its children come to us. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno(err, "cannot become a subreaper");
    for (;;) {
        struct setback setback = {ABILITY_NONE, err};
        if (plan_decide(request->settings, host, sandbox_user(request->sandbox)->uid, &box->plan, err) &&
            make_cgroups(request->settings, box, &setback) && start_broker(request->sandbox, box, &setback) &&
            fork_init(request, box, &setback) && await_ready(box, &setback))
            return true;
        if (setback.refused == ABILITY_NONE || !host_allows(host, setback.refused)) {
            box_destroy(box);
            return false;
        }
        log_verbose("%s; trying another way", err->message);
        host->refusals[setback.refused] = xstrdup(err->message);
        dismantle(box);
    }
}

bool box_release(struct box *box, struct error *err)
{
    if (!send_go(box, err))
        return false;
    if (box->is_last)
        close_callers_descriptors();
    /* limits_create() sweeps too. Here the job does not have to wait for it. */
    if (!box->limits)
        limits_sweep();
    return true;
}

bool box_exec_failed(const struct box *box, struct error *err)
{
    struct handshake message;
    if (!channel_receive(box->start, &message, sizeof message, MSG_DONTWAIT, NULL) ||
        message.progress != FAILED)
        return false;
    *err = message.error;
    return true;
}

void box_destroy(struct box *box)
{
    dismantle(box);
    limits_destroy(box->limits);
    box->limits = NULL;
}
