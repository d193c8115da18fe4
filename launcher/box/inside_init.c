#include "box/inside.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "box/files/fresh_proc.h"
#include "box/files/view.h"
#include "box/pid_numbers.h"
#include "init/init.h"
#include "init/parent.h"
#include "proc/job.h"

#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

void inside_fail(const struct inside *inside, enum ability refused, const struct error *err)
{
    handshake_send(inside->handshake, &(struct handshake){.kind = FAILED, .refused = refused, .error = *err},
                   -1);
    _exit(err->status);
}

/* The mounts become slaves of the host's, not private, so that a data set that is automounted later still
 * appears in the box. */
static bool enter_mount_namespace(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0)
        return fail_errno(err, "cannot make a mount namespace");
    return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 ||
           fail_errno(err, "cannot mount in a new namespace");
}

static bool mount_shm(uint64_t size, bool huge_pages, struct error *err)
{
    /* within_size gives a huge page only to a file that fills it, so semaphores stay at one small page.
     * There is no noexec: compilers that libraries run are often pointed at /dev/shm. */
    char options[96];
    snprintf(options, sizeof options, "mode=1777,size=%" PRIu64 "%s", size,
             huge_pages ? ",huge=within_size" : "");
    return mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, options) == 0 ||
           fail_errno(err, "cannot mount a tmpfs on /dev/shm");
}

static bool enter_ipc_namespace(struct error *err)
{
    return unshare(CLONE_NEWIPC) == 0 || fail_errno(err, "cannot make an IPC namespace");
}

static bool enter_network_namespace(struct error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return fail_errno(err, "cannot make a network namespace");
    cleanup_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return (fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0) ||
           fail_errno(err, "--network none: cannot bring the loopback interface up");
}

/* Returns the ability that was refused, if any. */
static enum ability enter_other_namespaces(const struct inside *inside, int *last_pid, struct error *err)
{
    const struct plan *plan = &inside->box->plan;
    if (plan->namespaces.pid && !fresh_proc_mount(inside->request->settings->read_only, last_pid, err))
        return ABILITY_PID;
    if (plan->shm.mechanism == SHM_TMPFS && !mount_shm(plan->shm.size, plan->shm.huge_pages, err))
        return plan->shm.huge_pages ? ABILITY_HUGE_TMPFS : ABILITY_TMPFS;
    if (plan->namespaces.ipc && !enter_ipc_namespace(err))
        return ABILITY_IPC;
    if (plan->namespaces.network && !enter_network_namespace(err))
        return ABILITY_NETWORK;
    return ABILITY_NONE;
}

/* A process stays in its old working folder even when a new mount covers it. So after mounting, the folder is
 * entered again by name. */
static bool arrange_files(const struct settings *settings, const struct additions *additions,
                          struct error *err)
{
    const bool remounts = settings->read_only || additions->count > 0;
    char current[PATH_MAX];
    const char *folder = settings->workdir ? settings->workdir
                         : remounts        ? getcwd(current, sizeof current)
                                           : NULL;
    if (remounts && !folder)
        return fail_errno(err, "the working folder is gone; change to another, or name one with --workdir");
    if (!view_mount(settings, additions, err))
        return false;
    return !folder || chdir(folder) == 0 || fail_errno(err, "cannot enter the working folder %s", folder);
}

/* Init gets its own process group. A SIGKILL sent to trainbox's group then spares it, and it can still end
 * the job. */
static bool become_reaper(struct error *err)
{
    prctl(PR_SET_NAME, "trainbox-init");
    if (setpgid(0, 0) < 0)
        return fail_errno(err, "cannot give init a process group");
    return getpid() == 1 || prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ||
           fail_errno(err, "cannot become a subreaper");
}

/* Init closes what it inherited, for two reasons. A pipe of the caller's must reach its end when the job
 * closes it. And through /proc/1/fd, a descriptor on the host's mounts would let the job bypass the box's
 * read-only mounts. Before Linux 5.9 nothing can be closed without /proc, which only a box with no mounts of
 * its own may lack. */
static bool close_inherited(const struct inside *inside, int kept_fd, struct error *err)
{
    const int kept[] = {STDIN_FILENO,    STDOUT_FILENO,     STDERR_FILENO,
                        inside->channel, inside->handshake, kept_fd};
    return close_other_descriptors(kept, COUNT_OF(kept)) ||
           (errno == ENOENT && !inside->box->plan.namespaces.mount) ||
           fail_errno(err, "cannot list init's descriptors");
}

/* Init finds the job's processes there, to pass signals on to them. */
static bool check_proc(const struct plan *plan, struct error *err)
{
    return !plan->namespaces.mount || access("/proc/self/fd", F_OK) == 0 || errno != ENOENT ||
           fail(err,
                "the box has no /proc, which init needs; mount one, and do not cover it with -v or --tmpfs");
}

static bool report_ready(const struct inside *inside, struct error *err)
{
    cleanup_close int shm = open("/dev/shm", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return handshake_send(inside->handshake, &(struct handshake){.kind = INIT_READY}, shm) ||
           fail_errno(err, "cannot reach the supervisor");
}

/* Returns the descriptor for pid_numbers.h, or -1. */
static int set_up(const struct inside *inside)
{
    const struct settings *settings = inside->request->settings;
    const struct plan *plan = &inside->box->plan;
    CLEANUP(additions_free) struct additions additions = {0};
    struct error err;
    int last_pid = -1;
    if (inside->awaits_id_maps && !channel_await_go(inside->handshake))
        _exit(STATUS_REFUSED);
    if (plan->namespaces.mount && !enter_mount_namespace(&err))
        inside_fail(inside, plan->namespaces.user ? ABILITY_USERNS : ABILITY_MOUNT, &err);
    if (!view_collect(settings, &additions, &err))
        inside_fail(inside, ABILITY_NONE, &err);
    const enum ability refused = enter_other_namespaces(inside, &last_pid, &err);
    if (refused != ABILITY_NONE || !become_reaper(&err) || !arrange_files(settings, &additions, &err) ||
        !check_proc(plan, &err))
        inside_fail(inside, refused, &err);
    if (getpid() == 1)
        pid_numbers_go_to_start(last_pid, inside->supervisor, inside->request->attempt);
    return last_pid;
}

/* For each of trainbox's processes in the box: gives up what the job must not get through it. */
static void restrain(const struct inside *inside, int kept_fd)
{
    struct error err;
    if (!close_inherited(inside, kept_fd, &err) ||
        !sandbox_restrain_init(inside->request->sandbox, inside->box->plan.namespaces.user, &err))
        inside_fail(inside, ABILITY_NONE, &err);
}

/* Like fork(). Only the first attempt gets the supervisor's pid. A later one would find its own pid in the
 * lock file that the first left, and take the owner for alive. */
static pid_t fork_job(const struct inside *inside, int last_pid)
{
    const bool takes_supervisors_pid = last_pid >= 0 && inside->request->attempt == 1;
    struct error err;
    if (takes_supervisors_pid)
        pid_numbers_go_to(last_pid, inside->supervisor);
    const pid_t job = limits_fork(inside->box->limits, &err);
    if (job < 0)
        inside_fail(inside, ABILITY_NONE, &err);
    if (job > 0 && takes_supervisors_pid)
        pid_numbers_go_to_start(last_pid, inside->supervisor, inside->request->attempt);
    return job;
}

/* Forks trainbox-parent, which forks the job. `*news` is where it then tells the job's pid. */
static pid_t fork_job_parent(const struct inside *inside, int last_pid, int *news)
{
    struct error err;
    cleanup_close int to_init = -1;
    if (!channel_open(news, &to_init, &err))
        inside_fail(inside, ABILITY_NONE, &err);
    const pid_t parent = fork();
    if (parent < 0) {
        fail_errno(&err, "cannot start the job's parent process");
        inside_fail(inside, ABILITY_NONE, &err);
    }
    if (parent > 0)
        return parent;

    if (prctl(PR_SET_NAME, JOB_PARENT_NAME) < 0) {
        fail_errno(&err, "cannot name the job's parent process");
        inside_fail(inside, ABILITY_NONE, &err);
    }
    const pid_t job = fork_job(inside, last_pid);
    if (job == 0) {
        close(to_init); /* or init would not notice if we died */
        inside_become_job(inside);
    }
    restrain(inside, to_init);
    if (!channel_send(to_init, &job, sizeof job, -1)) {
        fail_errno(&err, "cannot reach the box's init");
        inside_fail(inside, ABILITY_NONE, &err);
    }
    close(to_init);
    close(inside->handshake);
    parent_run(job, inside->channel);
}

static bool await_job_pid(int news, pid_t *job, struct error *err)
{
    return channel_receive(news, job, sizeof *job, 0, NULL) ||
           fail_errno(err, "lost touch with the job's parent process");
}

void inside_become_init(const struct inside *inside)
{
    const struct settings *settings = inside->request->settings;
    struct init_config config = {.channel = inside->channel,
                                 .owns_namespace = inside->box->plan.namespaces.pid,
                                 .stop_signal = settings->stop_signal,
                                 .stop_timeout_ms = settings->stop_timeout_ms};
    const int last_pid = set_up(inside);
    int news = -1;
    if (getpid() == 1)
        config.parent = fork_job_parent(inside, last_pid, &news);
    else if ((config.job = fork_job(inside, last_pid)) == 0)
        inside_become_job(inside);
    restrain(inside, news);

    struct error err;
    if ((config.signals = signals_open(&err)) < 0 ||
        (config.parent > 0 && !await_job_pid(news, &config.job, &err)) || !report_ready(inside, &err))
        inside_fail(inside, ABILITY_NONE, &err);
    close_descriptor(&news);
    close(inside->handshake);
    init_run(&config);
}

/* The job can reach the keeper's files and network through /proc/1, so it gets the same box as init. */
void inside_become_keeper(const struct inside *inside)
{
    struct error err;
    set_up(inside);
    restrain(inside, -1);
    prctl(PR_SET_NAME, "trainbox-pid1");
    signal(SIGCHLD, SIG_IGN); /* so the kernel reaps what a killed init leaves */
    if (!report_ready(inside, &err))
        inside_fail(inside, ABILITY_NONE, &err);
    close(inside->handshake);
    await_supervisor_gone(inside->channel);
    _exit(0);
}
