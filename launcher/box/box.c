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
#include "box/oom_order.h"
#include "init/kill.h"
#include "proc/process.h"

/* Root in a container may map every id that it has. That keeps its rights over other users' files. */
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

/* Why a step of box_build() failed. If `refused` names an ability, the plan is made again without it. */
struct failure {
    enum ability refused;
    struct error *err;
};

static bool refused_for_lack_of(struct failure *failure, enum ability ability)
{
    failure->refused = ability;
    return false;
}

static bool make_cgroups(const struct settings *settings, struct box *box, struct failure *failure)
{
    struct limit_request request = {.memory = settings->memory,
                                    .swap = settings->swap,
                                    .pids = settings->pids_limit,
                                    .cpus = settings->cpus,
                                    .cpuset = settings->cpuset_cpus};
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        request.wanted[limit] = box->plan.limits[limit] == BY_CGROUP;
    enum limit refused = LIMIT_COUNT;
    return box->limits || limits_create(&request, &box->limits, &refused, failure->err) ||
           refused_for_lack_of(failure, refused == LIMIT_COUNT ? ABILITY_NONE : cgroup_ability(refused));
}

static bool start_broker(const struct sandbox *sandbox, struct box *box, struct failure *failure)
{
    const struct user *user = sandbox_user(sandbox);
    const struct broker_request request = {.size = box->plan.shm.size, .uid = user->uid, .gid = user->gid};
    return box->plan.shm.mechanism != SHM_BROKER || broker_start(&request, &box->broker, failure->err) ||
           refused_for_lack_of(failure, ABILITY_BROKER);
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

static bool explain_failed_fork(const struct plan *plan, struct failure *failure)
{
    const int cause = errno;
    if (cause == EAGAIN || cause == ENOMEM || (!plan->namespaces.user && !plan->namespaces.pid))
        return fail_errno(failure->err, "cannot start the box's init");
    const bool user = plan->namespaces.user && (!plan->namespaces.pid || !can_make_user_namespace());
    errno = cause;
    if (user)
        return fail_errno(failure->err, "cannot make a user namespace") ||
               refused_for_lack_of(failure, ABILITY_USERNS);
    if (cause == EPERM && !plan->namespaces.user)
        return fail_errno(failure->err, "cannot make namespaces") ||
               refused_for_lack_of(failure, ABILITY_MOUNT);
    return fail_errno(failure->err, "cannot make a PID namespace") ||
           refused_for_lack_of(failure, ABILITY_PID);
}

/* trainbox can have children that it did not start, such as the tee of `exec > >(tee log); exec trainbox run
 * ...`. They are noted so that box_kill() spares them. The keeper is not spared, because killing it ends its
 * whole PID namespace.
 */
static void note_other_children(pid_t keeper, struct box *box)
{
    CLEANUP(processes_free) struct processes children = {0};
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD)
        process_children(getpid(), &children);
    for (size_t i = 0; i < children.count; i++)
        if (children.items[i].pid != keeper)
            LIST_APPEND(&box->others, children.items[i]);
}

static bool send_go(const struct box *box, struct error *err)
{
    return channel_send_go(box->handshake) || fail_errno(err, "cannot tell the box to go on");
}

/* What the supervisor's child becomes: see inside.h. */
typedef void become_fn(const struct inside *inside);

static bool fork_init(const struct box_request *request, become_fn *become, struct box *box,
                      struct failure *failure)
{
    cleanup_close int handshake = -1;
    cleanup_close int channel = -1;
    if (!channel_open(&box->handshake, &handshake, failure->err) ||
        !channel_identify_senders(box->handshake, failure->err) ||
        !channel_open(&box->channel, &channel, failure->err))
        return false;
    note_other_children(request->keeper->pid, box);

    const bool user = box->plan.namespaces.user;
    struct inside inside = {request, box, getpid(), channel, handshake, .awaits_id_maps = false};
    pid_t init = request->keeper->pid > 0 ? keeper_fork_into(request->keeper, user) : -1;
    if (init < 0) {
        keeper_stop(request->keeper);
        inside.awaits_id_maps = user;
        init = fork_into((user ? CLONE_NEWUSER : 0UL) | (box->plan.namespaces.pid ? CLONE_NEWPID : 0UL));
    }
    if (init == 0) {
        close(box->channel);
        close(box->handshake);
        become(&inside);
    }
    if (init < 0)
        return explain_failed_fork(&box->plan, failure);
    box->init = init;
    box->is_last = request->attempt > request->settings->restart;
    if (!inside.awaits_id_maps)
        return true;
    return map_ids(init, failure->err) ? send_go(box, failure->err)
                                       : refused_for_lack_of(failure, ABILITY_USERNS);
}

/* Waits for init or the job to report. Signals normally stay blocked meanwhile and are forwarded once the job
 * runs. But if the set-up hangs, as on a dead NFS server, a stop signal must still end trainbox. */
static bool await_message(const struct box *box, struct error *err)
{
    static const int stops[] = {SIGTERM, SIGINT, SIGHUP};
    struct pollfd events[] = {{box->handshake, POLLIN, 0}, {box->channel, POLLRDHUP, 0}};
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

static bool await_ready(struct box *box, bool has_job, struct failure *failure)
{
    for (bool init_ready = false; !init_ready || (has_job && box->job == 0);) {
        struct handshake message;
        struct ancillary attached;
        if (!await_message(box, failure->err))
            return false;
        if (!channel_receive(box->handshake, &message, sizeof message, MSG_DONTWAIT, &attached))
            return fail(failure->err, "lost touch with the box while it was being set up");
        if (message.kind == FAILED) {
            *failure->err = message.error;
            return refused_for_lack_of(failure, message.refused);
        }
        if (message.kind == INIT_READY) {
            init_ready = true;
            box->shm = attached.fd;
        } else if ((box->job = attached.sender) <= 0) {
            return fail(failure->err, "the kernel did not tell the job's pid");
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

/* Takes the box down for another try. The cgroups are kept, since no later refusal changes them and a systemd
 * scope is slow to get. */
static void clear_all_but_cgroups(struct box *box)
{
    CLEANUP(processes_free) struct processes survivors = {0};
    close_descriptor(&box->handshake);
    close_descriptor(&box->channel);
    close_descriptor(&box->shm);
    if (box->init > 0)
        box_kill(box, &survivors);
    broker_stop(box->broker);
    if (box->exiting_init > 0)
        waitpid(box->exiting_init, NULL, __WALL);
    processes_free(&box->others);
    plan_free(&box->plan);
    *box = (struct box){.limits = box->limits, .channel = -1, .handshake = -1, .shm = -1};
}

/* The keeper starts as the init of a box that has no job. */
static bool start_keeper(const struct box_request *request, struct box *box, struct failure *failure)
{
    if (!box->plan.namespaces.pid || keeper_is_alive(request->keeper))
        return true;
    if (request->attempt > 1)
        log_warning("the last attempt's PID namespace could not be kept; if this one waits for a lock that "
                    "the last one left, delete the lock file, and next time add --pid host");
    if (request->attempt > request->settings->restart)
        return true;
    struct box empty = {.plan = box->plan, .channel = -1, .handshake = -1, .shm = -1};
    const bool ready =
        fork_init(request, inside_become_keeper, &empty, failure) && await_ready(&empty, false, failure);
    if (ready) {
        *request->keeper = (struct keeper){empty.init, take_descriptor(&empty.channel)};
        empty.init = 0;
    }
    empty.plan = (struct plan){0}; /* it was only borrowed */
    clear_all_but_cgroups(&empty);
    return ready;
}

static bool start_job(const struct box_request *request, const struct host *host, struct box *box,
                      struct failure *failure)
{
    if (!fork_init(request, inside_become_init, box, failure))
        return false;
    const uint64_t limit = enclosing_memory(); /* read while init is busy, it adds nothing to the launch */
    if (!await_ready(box, true, failure))
        return false;
    if (limit < host->total_memory)
        oom_order_raise(box->job, limit);
    return true;
}

bool box_build(const struct box_request *request, struct host *host, struct box *box, struct error *err)
{
    *box = (struct box){.channel = -1, .handshake = -1, .shm = -1};
    /* If init is killed, its children must be reparented to us so that we can end them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno(err, "cannot become a subreaper");
    for (;;) {
        struct failure failure = {ABILITY_NONE, err};
        if (plan_decide(request->settings, host, sandbox_user(request->sandbox)->uid, &box->plan, err) &&
            make_cgroups(request->settings, box, &failure) && start_broker(request->sandbox, box, &failure) &&
            start_keeper(request, box, &failure) && start_job(request, host, box, &failure)) {
            box->request = request;
            return true;
        }
        if (failure.refused == ABILITY_NONE || !host_allows(host, failure.refused)) {
            box_destroy(box);
            return false;
        }
        log_verbose("%s; trying another way", err->message);
        host->refusals[failure.refused] = xstrdup(err->message);
        clear_all_but_cgroups(box);
        keeper_stop(request->keeper); /* the next plan may want other namespaces */
    }
}

bool box_release(struct box *box, struct error *err)
{
    if (!send_go(box, err))
        return false;
    if (box->is_last)
        close_callers_descriptors();
    /* Removes the cgroups of dead runs, as limits_create() would have. Doing it here does not delay the
     * job. */
    if (!box->limits)
        limits_sweep();
    return true;
}

bool box_exec_failed(const struct box *box, struct error *err)
{
    struct handshake message;
    if (!channel_receive(box->handshake, &message, sizeof message, MSG_DONTWAIT, NULL) ||
        message.kind != FAILED)
        return false;
    *err = message.error;
    return true;
}

void box_destroy(struct box *box)
{
    clear_all_but_cgroups(box);
    limits_destroy(box->limits);
    box->limits = NULL;
}
