/* Real processes where the kernel can set the scene, and a folder in place of /proc for a stuck GPU driver.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "dump/dump.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define assert_has(text, part)                                                                               \
    cr_assert(strstr(text_string(&(text)), part), "no '%s' in:\n%s", part, text_string(&(text)))

TestSuite(process_tree, .timeout = 120);

typedef void wait_fn(int fd);

static void by_read(int fd)
{
    char byte;
    _exit(read(fd, &byte, 1) < 0);
}

static void by_poll(int fd)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
}

static void by_select(int fd)
{
    fd_set readable = {0};
    FD_SET(fd, &readable);
    select(fd + 1, &readable, NULL, NULL, NULL);
}

static void by_epoll(int fd)
{
    const int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    epoll_wait(epoll, &event, 1, -1);
}

static void by_forwarding(int fd)
{
    poll((struct pollfd[]){{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = fd, .events = POLLIN}}, 2, -1);
}

static void by_write(int fd)
{
    while (write(fd, "full", 4) > 0)
        continue;
}

/* Describes a child that waits on `fd`, once it is doing `activity`. Returns whether that counts as a prompt.
 */
static bool is_prompt(wait_fn *wait, int fd, const char *activity)
{
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        wait(fd);
        _exit(0);
    }
    for (int tries = 0;; tries++, usleep(5000)) {
        CLEANUP(dump_free) struct dump dump = {0};
        dump_job(getpid(), DUMP_BRIEF, &dump);
        if (strstr(dump.tree.data, activity))
            break;
        cr_assert_lt(tries, 4000, "no '%s' in:\n%s", activity, dump.tree.data);
    }
    CLEANUP(processes_free) struct processes job = {0};
    process_descendants(getpid(), &job);
    const bool prompt = job_find_prompt(&job) == PROMPT_OPEN;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return prompt;
}

Test(process_tree, only_a_terminal_or_stdin_is_a_prompt)
{
    int input[2], other[2], sockets[2], master = -1, terminal = -1;
    cr_assert(pipe(input) == 0 && dup2(input[0], STDIN_FILENO) == 0 && pipe(other) == 0);
    cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 &&
              openpty(&master, &terminal, NULL, NULL, NULL) == 0);
    wait_fn *const ways[] = {by_read, by_poll, by_select, by_epoll};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        cr_assert(is_prompt(ways[i], terminal, " the terminal\n"), "way %zu", i);
        cr_assert(is_prompt(ways[i], STDIN_FILENO, " stdin\n"), "way %zu", i);
        cr_assert_not(is_prompt(ways[i], other[0], " a pipe\n"), "way %zu", i);
        cr_assert_not(is_prompt(ways[i], sockets[0], " a socket\n"), "way %zu", i);
        cr_assert_not(is_prompt(ways[i], master, "): waiting"), "way %zu", i);
    }
    cr_assert_not(is_prompt(by_forwarding, other[0], "pipes and other input\n"));
    cr_assert(is_prompt(by_forwarding, sockets[0], " stdin\n"));
    cr_assert_not(is_prompt(by_write, terminal, "waiting to write to the terminal\n"));
}

static char root[] = "/tmp/trainbox-proc.XXXXXX";

static void make_root(void)
{
    cr_assert(mkdtemp(root) && chdir(root) == 0);
    proc_set_root(root);
}

static int remove_entry(const char *path, const struct stat *stat, int type, struct FTW *walk)
{
    (void)stat, (void)type, (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(pid_t pid, const char *file, const char *content)
{
    cleanup_close int fd = creat(proc_path(pid, file).text, 0600);
    cr_assert(write_all(fd, content, strlen(content)));
}

static void fake_process(pid_t pid, pid_t parent, const char *name, char state, const char *kernel_function)
{
    cleanup_free char *thread = xasprintf("task/%d", pid);
    const char *const folders[] = {"", "fd", "task", thread};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        cr_assert_eq(mkdir(proc_path(pid, folders[i]).text, 0700), 0);
    cleanup_free char *stat =
        xasprintf("%d (%s) %c %d 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0", pid, name,
                  state, parent);
    put(pid, "stat", stat);
    cleanup_free char *status = xasprintf("Name:\t%s\nState:\t%c\n", name, state);
    put(pid, "status", status);
    put(pid, "wchan", kernel_function);
}

/* Opening one of these blocks for ever, as reading the real file may. */
static void wedge(pid_t pid)
{
    const char *const files[] = {"mem", "maps", "cmdline", "stack", "syscall", "smaps_rollup"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        cr_assert_eq(mkfifo(proc_path(pid, files[i]).text, 0600), 0);
}

Test(process_tree, the_unkillable_is_named_with_its_gpus_and_its_zombies, .init = make_root,
     .fini = remove_root)
{
    fake_process(10, 1, "train\x1b[2J", 'D', "os_acquire_rwlock_write");
    wedge(10);
    cr_assert(symlink("/dev/nvidia3", "10/fd/5") == 0 && symlink("/dev/nvidia3", "10/fd/6") == 0 &&
              symlink("/dev/null", "10/fd/7") == 0);
    for (pid_t pid = 11; pid < 15; pid++)
        fake_process(pid, 10, "worker", 'Z', "0");
    CLEANUP(processes_free) struct processes survivors = {0};
    process_descendants(1, &survivors);
    CLEANUP(text_free) struct text evidence = {0}, advice = {0};
    dump_unkillable(&survivors, &evidence, &advice);
    assert_has(evidence, "  train\\x1b[2J (pid 10) is in state D (uninterruptible sleep), in the kernel's "
                         "os_acquire_rwlock_write, and holds /dev/nvidia3\n    4 of its children have ended");
    cr_assert_null(strstr(evidence.data, "worker"));
    assert_has(advice, "probably stuck in the GPU driver");
}

Test(process_tree, a_frozen_process_is_not_blamed_on_its_gpu, .init = make_root, .fini = remove_root)
{
    fake_process(10, 1, "train", 'D', "__refrigerator");
    fake_process(11, 1, "train", 'D', "__futex_wait");
    cr_assert(symlink("/dev/kfd", "10/fd/5") == 0 && symlink("/dev/kfd", "11/fd/5") == 0);
    CLEANUP(processes_free) struct processes survivors = {0};
    process_descendants(1, &survivors);
    CLEANUP(text_free) struct text text = {0};
    dump_unkillable(&survivors, &text, &text);
    assert_has(text, "holds /dev/kfd\n  It is probably frozen");
    cr_assert_null(strstr(text.data, "driver"));
}

Test(process_tree, a_wedged_process_gets_the_kernels_view, .init = make_root, .fini = remove_root)
{
    fake_process(10, 1, "train", 'D', "rwsem_down_write_slowpath");
    wedge(10);
    fake_process(11, 10, "worker", 'S', "futex_wait_queue");
    CLEANUP(dump_free) struct dump dump = {0};
    dump_job(1, DUMP_BRIEF, &dump);
    assert_has(dump.tree, "rwsem_down_write_slowpath)\n  | no stack: its memory could not be read in "
                          "time\n    [helper] worker (pid 11): waiting on a lock\n");
    cr_assert_eq(dump.finding, FINDING_NONE);
}

Test(process_tree, a_deep_tree_gives_bounded_text, .init = make_root, .fini = remove_root)
{
    for (pid_t pid = 2; pid < 502; pid++)
        fake_process(pid, pid - 1, "sh", 'S', "do_wait");
    CLEANUP(dump_free) struct dump dump = {0};
    dump_job(1, DUMP_BRIEF, &dump);
    assert_has(dump.tree, "\n  ... 300 more processes\n");
    cr_assert_lt(dump.tree.length, 64 << 10);
}
