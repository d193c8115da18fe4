#include "proc/thread_state.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "proc/descriptors.h"

#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum { MOST_DESCRIPTORS = 256 };

/* /proc/TID is not listed, but it is there for every thread. Its `stat` sums up all threads of the process,
 * which would make a walk over them quadratic. Its `status` does not. */
bool thread_read(pid_t id, struct thread *thread)
{
    static const char key[] = "\nState:\t";
    CLEANUP(text_free) struct text status = {0};
    const char *state = process_read_status(id, &status) ? strstr(status.data, key) : NULL;
    if (!state || strchr("ZX", state[strlen(key)]))
        return false;
    uint64_t voluntary = 0, forced = 0;
    find_field(status.data, "voluntary_ctxt_switches", &voluntary);
    find_field(status.data, "nonvoluntary_ctxt_switches", &forced);
    *thread = (struct thread){.id = id,
                              .own_id = parse_inner_pid(id, status.data).pid,
                              .state = state[strlen(key)],
                              .descriptor = -1,
                              .switches = voluntary + forced};
    read_into(AT_FDCWD, proc_path(id, "wchan").text, thread->kernel_function, sizeof thread->kernel_function);
    if (equal(thread->kernel_function, "0"))
        thread->kernel_function[0] = '\0';
    return true;
}

void threads_read(pid_t pid, struct threads *threads)
{
    cleanup_dir DIR *dir = opendir(proc_path(pid, "task").text);
    struct thread thread;
    for (pid_t id; threads->count < MOST_THREADS && next_pid(dir, &id);)
        if (thread_read(id, &thread))
            LIST_APPEND(threads, thread);
}

/* The system call that a thread is blocked in, from /proc/TID/syscall. */
struct call {
    long number;
    uint64_t arguments[6];
    int memory;
};

/* Looks at a call's arguments. */
typedef void refine_fn(const struct call *call, struct thread *thread);

static void add_descriptor(uint64_t fd, struct thread *thread)
{
    thread->descriptor = thread->waits_on ? -1 : (int)fd;
    const struct descriptor_target link = descriptor_target(thread->id, (int)fd);
    /* Our stdin counts only if someone could write to it. A device such as /dev/null does not. */
    const bool is_stream = !starts_with(link.text, "/dev/") && link.text[0] != '\0';
    if (is_stream && equal(link.text, descriptor_target(getpid(), STDIN_FILENO).text))
        thread->waits_on |= ON_STDIN;
    else if (starts_with(link.text, "pipe:"))
        thread->waits_on |= ON_PIPE;
    else if (starts_with(link.text, "socket:"))
        thread->waits_on |= ON_SOCKET;
    else if (starts_with(link.text, "/dev/tty") || equal(link.text, "/dev/console") ||
             (starts_with(link.text, "/dev/pts/") && !equal(link.text, "/dev/pts/ptmx")))
        thread->waits_on |= ON_TERMINAL;
}

static bool read_argument(const struct call *call, size_t index, void *buffer, size_t size)
{
    return pread(call->memory, buffer, size, (off_t)call->arguments[index]) == (ssize_t)size;
}

static void refine_transfer(const struct call *call, struct thread *thread)
{
    add_descriptor(call->arguments[0], thread);
}

static void refine_futex(const struct call *call, struct thread *thread)
{
    thread->needs_sibling = call->arguments[1] & FUTEX_PRIVATE_FLAG;
    thread->has_timeout = call->arguments[3] != 0;
}

static void refine_file_lock(const struct call *call, struct thread *thread)
{
    thread->descriptor = (int)call->arguments[0];
}

static void refine_wait4(const struct call *call, struct thread *thread)
{
    thread->child = MAX((pid_t)call->arguments[0], 0);
}

static void refine_poll(const struct call *call, struct thread *thread)
{
    struct pollfd polled[MOST_DESCRIPTORS];
    const size_t count = MIN(call->arguments[1], MOST_DESCRIPTORS);
    if (count == 0)
        thread->wait = WAIT_TIMER;
    if (!read_argument(call, 0, polled, count * sizeof *polled))
        return;
    for (size_t i = 0; i < count; i++)
        if (polled[i].fd >= 0 && (polled[i].events & POLLIN))
            add_descriptor((uint64_t)polled[i].fd, thread);
}

static void refine_select(const struct call *call, struct thread *thread)
{
    uint8_t readable[MOST_DESCRIPTORS / 8];
    const size_t count = MIN(call->arguments[0], MOST_DESCRIPTORS);
    if (count == 0)
        thread->wait = WAIT_TIMER;
    if (!read_argument(call, 1, readable, (count + 7) / 8))
        return;
    for (size_t fd = 0; fd < count; fd++)
        if (readable[fd / 8] >> fd % 8 & 1)
            add_descriptor(fd, thread);
}

/* Each watched descriptor has a line such as "tfd:  5 events:  19 data: ...". */
static void refine_epoll(const struct call *call, struct thread *thread)
{
    char file[32], info[4096];
    snprintf(file, sizeof file, "fdinfo/%u", (unsigned)call->arguments[0]);
    read_into(AT_FDCWD, proc_path(thread->id, file).text, info, sizeof info);
    for (char *at = info; (at = strstr(at, "tfd:"));) {
        const uint64_t fd = strtoull(at + strlen("tfd:"), &at, 10);
        if (starts_with(at, " events:") && (strtoull(at + strlen(" events:"), NULL, 16) & POLLIN))
            add_descriptor(fd, thread);
    }
}

static const struct {
    long number;
    enum wait_kind wait;
    refine_fn *refine;
} calls[] = {
    {SYS_futex, WAIT_LOCK, refine_futex},
    {SYS_flock, WAIT_FILE_LOCK, refine_file_lock},
    {SYS_fcntl, WAIT_FILE_LOCK, refine_file_lock},
    {SYS_wait4, WAIT_CHILD, refine_wait4},
    {SYS_waitid, WAIT_CHILD, NULL},
    {SYS_nanosleep, WAIT_TIMER, NULL},
    {SYS_clock_nanosleep, WAIT_TIMER, NULL},
    {SYS_rt_sigsuspend, WAIT_SIGNAL, NULL},
    {SYS_rt_sigtimedwait, WAIT_SIGNAL, NULL},
    {SYS_read, WAIT_READ, refine_transfer},
    {SYS_readv, WAIT_READ, refine_transfer},
    {SYS_splice, WAIT_POLL, refine_transfer},
    {SYS_recvfrom, WAIT_READ, refine_transfer},
    {SYS_recvmsg, WAIT_READ, refine_transfer},
    {SYS_write, WAIT_WRITE, refine_transfer},
    {SYS_writev, WAIT_WRITE, refine_transfer},
    {SYS_sendto, WAIT_WRITE, refine_transfer},
    {SYS_sendmsg, WAIT_WRITE, refine_transfer},
    {SYS_accept, WAIT_POLL, refine_transfer},
    {SYS_accept4, WAIT_POLL, refine_transfer},
    {SYS_connect, WAIT_POLL, refine_transfer},
    {SYS_ppoll, WAIT_POLL, refine_poll},
    {SYS_pselect6, WAIT_POLL, refine_select},
    {SYS_epoll_pwait, WAIT_POLL, refine_epoll},
#ifdef SYS_poll /* aarch64 has only the newer forms */
    {SYS_pause, WAIT_SIGNAL, NULL},
    {SYS_poll, WAIT_POLL, refine_poll},
    {SYS_select, WAIT_POLL, refine_select},
    {SYS_epoll_wait, WAIT_POLL, refine_epoll},
#endif
};

static bool read_call(struct thread *thread, struct call *call)
{
    char line[256];
    char *next = line;
    if (read_into(AT_FDCWD, proc_path(thread->id, "syscall").text, line, sizeof line))
        call->number = strtol(line, &next, 10);
    else /* unless the thread has just ended */
        thread->call_hidden = access(proc_path(thread->id, "status").text, F_OK) == 0;
    if (next == line)
        return false;
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(next, &next, 16);
    thread->stack_pointer = strtoull(next, &next, 16);
    thread->program_counter = strtoull(next, &next, 16);
    return true;
}

/* Where the call cannot be read, or has been restarted after a stop, the kernel's function is a hint. */
static void infer_from_kernel_function(struct thread *thread)
{
    static const struct {
        const char *part;
        enum wait_kind wait;
        unsigned waits_on;
    } hints[] = {
        {"futex", WAIT_LOCK, 0},           {"do_wait", WAIT_CHILD, 0},          {"nanosleep", WAIT_TIMER, 0},
        {"pipe_read", WAIT_READ, ON_PIPE}, {"pipe_write", WAIT_WRITE, ON_PIPE}, {"poll", WAIT_POLL, 0},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (strstr(thread->kernel_function, hints[i].part)) {
            thread->wait = hints[i].wait;
            thread->waits_on = hints[i].waits_on;
        }
    }
}

/* A thread that also waits on a pipe is not at a prompt: mpirun always polls its stdin along with its
 * children's output. An event loop that does show a prompt, as IPython's, is woken through a socket. */
bool thread_is_at_prompt(const struct thread *thread)
{
    return thread->wait != WAIT_WRITE && (thread->waits_on & (ON_TERMINAL | ON_STDIN)) &&
           !(thread->waits_on & ON_PIPE);
}

void thread_read_wait(struct thread *thread, int memory)
{
    if (thread->state != 'S')
        return;
    struct call call = {.memory = memory};
    const bool known = read_call(thread, &call);
    for (size_t i = 0; known && i < COUNT_OF(calls); i++) {
        if (calls[i].number != call.number)
            continue;
        thread->wait = calls[i].wait;
        if (calls[i].refine)
            calls[i].refine(&call, thread);
        return;
    }
    infer_from_kernel_function(thread);
}
