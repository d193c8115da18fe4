/* Processes that have outlasted SIGKILL. Only stat, status, wchan and the links in fd/ are read: unlike maps,
 * cmdline, stack and syscall, they take no lock that a wedged process can hold. */
#include "dump/dump.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "dump/snapshot.h"
#include "proc/descriptors.h"

enum { PROCESSES_SHOWN = 8, DEVICES_SHOWN = 16 };

enum obstacle {
    OBSTACLE_UNKNOWN,
    OBSTACLE_FREEZER,
    OBSTACLE_FUSE,
    OBSTACLE_FILE_SERVER,
    OBSTACLE_GPU,
    OBSTACLE_NOT_STUCK
};

static const char *const remedies[] = {
    [OBSTACLE_UNKNOWN] =
        "It ends when the kernel lets it go, probably once a disk or a driver answers. Look at `dmesg`;\n"
        "  if it never goes, only a reboot removes it.",
    [OBSTACLE_FREEZER] =
        "It is probably frozen, and ends once you write THAWED to freezer.state in its cgroup.",
    [OBSTACLE_FUSE] =
        "It probably waits for a FUSE file system. End that file system's program, or write 1 to its\n"
        "  /sys/fs/fuse/connections/*/abort.",
    [OBSTACLE_FILE_SERVER] =
        "It probably waits for a file server. It ends when that answers, or after `umount -f` of the mount.",
    [OBSTACLE_GPU] =
        "It is probably stuck in the GPU driver, and keeps its GPU memory. Look for Xid or amdgpu errors in\n"
        "  `dmesg`; if it does not go, reboot the machine.",
    [OBSTACLE_NOT_STUCK] =
        "It is not blocked in the kernel: it is probably still freeing its memory, or runs as a user\n"
        "  whom trainbox may not signal. If it stays, kill it as root.",
};

/* From Linux 6.1 a frozen thread stays in the kernel function where it slept, but shows as state D. So D in a
 * wait that is normally interruptible means frozen. /proc/PID/cgroup could confirm that, but reading it takes
 * a lock that a wedged process can hold. */
static bool looks_frozen(const struct thread *thread)
{
    static const char *const interruptible[] = {
        "futex",   "nanosleep",  "do_wait",   "do_select",  "poll_schedule", "do_poll",  "do_sys_poll",
        "ep_poll", "epoll_wait", "pipe_read", "sigsuspend", "sigtimedwait",  "sys_pause"};
    for (size_t i = 0; i < COUNT_OF(interruptible); i++)
        if (strstr(thread->kernel_function, interruptible[i]))
            return thread->state == 'D';
    return strstr(thread->kernel_function, "refrigerator") != NULL;
}

static enum obstacle find_obstacle(const struct thread *thread, bool holds_gpu)
{
    static const struct {
        const char *part;
        enum obstacle obstacle;
    } functions[] = {
        {"request_wait_answer", OBSTACLE_FUSE},
        {"fuse_", OBSTACLE_FUSE},
        {"nfs", OBSTACLE_FILE_SERVER},
        {"rpc_", OBSTACLE_FILE_SERVER},
        {"ceph", OBSTACLE_FILE_SERVER},
        {"uvm_", OBSTACLE_GPU},
        {"nvidia", OBSTACLE_GPU},
        {"amdgpu", OBSTACLE_GPU},
        {"kfd_", OBSTACLE_GPU},
        {"dma_fence", OBSTACLE_GPU},
    };
    if (looks_frozen(thread))
        return OBSTACLE_FREEZER;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strstr(thread->kernel_function, functions[i].part))
            return functions[i].obstacle;
    /* A GPU driver may spin as well as sleep. */
    if (holds_gpu && (thread->state == 'D' || thread->state == 'R'))
        return OBSTACLE_GPU;
    return thread->state == 'D' ? OBSTACLE_UNKNOWN : OBSTACLE_NOT_STUCK;
}

static bool is_new_gpu(const char *path, const struct strings *devices)
{
    for (size_t i = 0; i < devices->count; i++)
        if (equal(devices->items[i], path))
            return false;
    return starts_with(path, "/dev/nvidia") || starts_with(path, "/dev/kfd") ||
           starts_with(path, "/dev/dri/");
}

static void find_gpus(pid_t thread, struct strings *devices)
{
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(thread);
    while (devices->count < DEVICES_SHOWN && descriptors_next(&walk))
        if (is_new_gpu(walk.target.text, devices))
            strings_add(devices, walk.target.text);
}

/* The thread that holds the process up: one in uninterruptible sleep if there is one. */
static struct thread stuck_thread(const struct process *process)
{
    struct threads threads = {0};
    threads_read(process->pid, &threads);
    struct thread stuck = {.id = process->pid, .state = process->state};
    for (size_t i = 0; i < threads.count; i++)
        if (i == 0 || (stuck.state != 'D' && threads.items[i].state == 'D'))
            stuck = threads.items[i];
    free(threads.items);
    return stuck;
}

static void append_zombies(struct text *out, const struct process *parent)
{
    CLEANUP(processes_free) struct processes children = {0};
    process_children(parent->pid, &children);
    size_t zombies = 0;
    for (size_t i = 0; i < children.count; i++)
        zombies += process_is_dead(&children.items[i]);
    if (zombies > 0)
        text_printf(out,
                    "    %zu of its children %s ended: a zombie holds no memory, and only its live parent "
                    "can collect it\n",
                    zombies, zombies == 1 ? "has" : "have");
}

static enum obstacle describe_survivor(const struct process *process, struct text *out)
{
    const struct thread thread = stuck_thread(process);
    CLEANUP(strings_free) struct strings gpus = {0};
    find_gpus(thread.id, &gpus);
    text_printf(out, "  ");
    name_process(process, out);
    text_printf(out, " is in state %c%s", thread.state,
                thread.state == 'D' ? " (uninterruptible sleep)" : "");
    if (thread.kernel_function[0] != '\0')
        text_printf(out, ", in the kernel's %s", thread.kernel_function);
    for (size_t i = 0; i < gpus.count; i++) {
        text_printf(out, i == 0 ? ", and holds " : " ");
        text_append_printable(out, gpus.items[i]);
    }
    text_printf(out, "\n");
    append_zombies(out, process);
    return find_obstacle(&thread, gpus.count > 0);
}

void dump_unkillable(const struct processes *survivors, struct text *evidence, struct text *advice)
{
    bool met[COUNT_OF(remedies)] = {false};
    size_t live = 0;
    for (size_t i = 0; i < survivors->count; i++)
        if (!process_is_dead(&survivors->items[i]) && live++ < PROCESSES_SHOWN)
            met[describe_survivor(&survivors->items[i], evidence)] = true;
    if (live > PROCESSES_SHOWN)
        text_printf(evidence, "  ... %zu more processes\n", live - PROCESSES_SHOWN);
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (met[i])
            text_printf(advice, "  %s\n", remedies[i]);
}
