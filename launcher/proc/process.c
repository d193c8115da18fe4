#include "proc/process.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/signals.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_FLAGS = 9,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_REAPED_USER_TIME = 16,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_RESIDENT = 24,
    STAT_CPU = 39,
    STAT_EXIT_CODE = 52,
};

enum { FLAG_FORKED_WITHOUT_EXEC = 0x40, LONGEST_STATUS = 1 << 20 };

/* The kernel's own ceiling on pids. It bounds a walk through a tree that changes under it. */
enum { MOST_PROCESSES = 1 << 22 };

static const char *root = "/proc";

void proc_set_root(const char *path)
{
    root = path;
}

struct proc_path proc_path(pid_t pid, const char *file)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "%s/%d/%s", root, pid, file);
    return path;
}

bool process_parse(const char *stat, struct process *process)
{
    /* The name may hold anything, parentheses included, so it ends at the last one. */
    const char *name = strchr(stat, '(');
    const char *name_end = strrchr(stat, ')');
    if (!name || !name_end || name_end < name || strlen(name_end) < strlen(") S"))
        return false;
    uint64_t field[STAT_EXIT_CODE + 1];
    const char *next = name_end + strlen(") S");
    for (size_t i = STAT_PARENT; i < COUNT_OF(field); i++) {
        char *end = NULL;
        field[i] = strtoull(next, &end, 10);
        if (end == next && i <= STAT_RESIDENT)
            return false;
        next = end;
    }
    *process = (struct process){
        .pid = (pid_t)strtol(stat, NULL, 10),
        .parent = (pid_t)field[STAT_PARENT],
        .group = (pid_t)field[STAT_GROUP],
        .session = (pid_t)field[STAT_SESSION],
        .state = name_end[2],
        .threads = (uint32_t)field[STAT_THREADS],
        .start_ticks = field[STAT_START_TIME],
        .cpu_ticks = field[STAT_USER_TIME] + field[STAT_SYSTEM_TIME],
        .reaped_cpu_ticks = field[STAT_REAPED_USER_TIME] + field[STAT_REAPED_SYSTEM_TIME],
        .major_faults = field[STAT_MAJOR_FAULTS],
        .resident_pages = field[STAT_RESIDENT],
        .last_cpu = (uint32_t)field[STAT_CPU],
        .forked_without_exec = (field[STAT_FLAGS] & FLAG_FORKED_WITHOUT_EXEC) != 0,
        .wait_status = (int)field[STAT_EXIT_CODE],
    };
    snprintf(process->name, sizeof process->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

static bool read_stat(int dir, const char *path, struct process *process)
{
    char stat[1536];
    return read_into(dir, path, stat, sizeof stat) && process_parse(stat, process);
}

bool process_read(pid_t pid, struct process *process)
{
    return read_stat(AT_FDCWD, proc_path(pid, "stat").text, process);
}

bool process_read_thread(pid_t pid, pid_t thread, struct process *figures)
{
    char file[32];
    snprintf(file, sizeof file, "task/%d/stat", thread);
    return read_stat(AT_FDCWD, proc_path(pid, file).text, figures);
}

bool process_is_dead(const struct process *process)
{
    return (process->state == 'Z' || process->state == 'X') && process->threads <= 1;
}

bool process_is_alive(const struct process *process)
{
    struct process now;
    return process_read(process->pid, &now) && now.start_ticks == process->start_ticks &&
           !process_is_dead(&now);
}

uint64_t process_resident_bytes(const struct process *process)
{
    return process->resident_pages * (uint64_t)getpagesize();
}

uint64_t ticks_to_ms(uint64_t ticks)
{
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

bool process_read_status(pid_t pid, struct text *status)
{
    return read_file(AT_FDCWD, proc_path(pid, "status").text, LONGEST_STATUS, status);
}

struct inner_pid parse_inner_pid(pid_t pid, const char *status)
{
    static const char key[] = "\nNSpid:\t";
    struct inner_pid inner = {.pid = pid};
    const char *line = strstr(status, key);
    for (char *next = line ? strpbrk(line + strlen(key), "\t\n") : NULL; next && *next == '\t'; inner.depth++)
        inner.pid = (pid_t)strtol(next + 1, &next, 10);
    return inner;
}

bool process_inner_pid(pid_t pid, struct inner_pid *inner)
{
    CLEANUP(text_free) struct text status = {0};
    const bool readable = process_read_status(pid, &status);
    *inner = parse_inner_pid(pid, text_string(&status));
    return readable;
}

bool next_pid(DIR *folder, pid_t *pid)
{
    uint64_t number = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (parse_uint64(entry->d_name, &number)) {
            *pid = (pid_t)number;
            return true;
        }
    }
    return false;
}

uint64_t count_running_siblings(pid_t pid)
{
    cleanup_dir DIR *threads = opendir(proc_path(pid, "task").text);
    uint64_t running = 0;
    struct process figures;
    for (pid_t thread; next_pid(threads, &thread);)
        running += thread != pid && process_read_thread(pid, thread, &figures) && figures.state == 'R';
    return running;
}

/* gVisor lists every thread of a child as a child, and gives each one the whole process's figures. */
static bool is_first_thread(const struct process *task)
{
    char lines[512];
    uint64_t first = 0;
    return task->threads <= 1 ||
           (read_into(AT_FDCWD, proc_path(task->pid, "status").text, lines, sizeof lines) &&
            find_field(lines, "Tgid", &first) && (pid_t)first == task->pid);
}

static void add_thread_children(pid_t pid, pid_t thread, size_t most, struct processes *list)
{
    char file[64];
    snprintf(file, sizeof file, "task/%d/children", thread);
    CLEANUP(text_free) struct text pids = {0};
    if (!read_file(AT_FDCWD, proc_path(pid, file).text, (size_t)MOST_PROCESSES * 8, &pids))
        return;
    char *next = pids.data;
    for (long number; list->count < most && (number = strtol(next, &next, 10)) > 0;) {
        struct process child;
        /* The parent is checked because the pid may have been reused since it was listed. */
        if (process_read((pid_t)number, &child) && child.parent == pid && is_first_thread(&child))
            LIST_APPEND(list, child);
    }
}

/* The kernel lists children by the thread that forked them. */
static void add_listed_children(pid_t pid, bool single_threaded, size_t most, struct processes *list)
{
    if (single_threaded) {
        add_thread_children(pid, pid, most, list);
        return;
    }
    cleanup_dir DIR *threads = opendir(proc_path(pid, "task").text);
    for (pid_t thread; next_pid(threads, &thread);)
        add_thread_children(pid, thread, most, list);
}

/* A kernel without CONFIG_PROC_CHILDREN has no `children` files. There this reads all processes into
 * `everyone`, and returns true. */
static bool read_everyone_if_needed(struct processes *everyone)
{
    char path[sizeof(struct proc_path)];
    snprintf(path, sizeof path, "%s/thread-self/children", root);
    if (access(path, F_OK) == 0)
        return false;
    cleanup_dir DIR *pids = opendir(root);
    struct process process;
    for (pid_t pid; next_pid(pids, &pid);)
        if (process_read(pid, &process))
            LIST_APPEND(everyone, process);
    return true;
}

static void walk(pid_t pid, bool deep, size_t most, struct processes *list)
{
    CLEANUP(processes_free) struct processes everyone = {0};
    const bool scanned = read_everyone_if_needed(&everyone);
    bool single_threaded = false;
    for (size_t next = list->count; list->count < most; next++) {
        if (!scanned)
            add_listed_children(pid, single_threaded, most, list);
        for (size_t i = 0; i < everyone.count; i++)
            if (everyone.items[i].parent == pid)
                LIST_APPEND(list, everyone.items[i]);
        if (!deep || next == list->count)
            return;
        pid = list->items[next].pid;
        single_threaded = list->items[next].threads <= 1;
    }
}

void process_children(pid_t pid, struct processes *list)
{
    walk(pid, false, MOST_PROCESSES, list);
}

void process_descendants(pid_t pid, struct processes *list)
{
    walk(pid, true, MOST_PROCESSES, list);
}

void process_first_descendants(pid_t pid, size_t most, struct processes *list)
{
    walk(pid, true, most, list);
}

bool processes_contain(const struct processes *list, const struct process *process)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == process->pid && list->items[i].start_ticks == process->start_ticks)
            return true;
    return false;
}

void processes_free(struct processes *list)
{
    free(list->items);
    *list = (struct processes){0};
}

bool process_signal(const struct process *process, int signal)
{
    /* An open /proc/PID stays tied to one process, and serves as its pidfd. */
    cleanup_close int dir = open(proc_path(process->pid, "").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct process current;
    if (dir < 0 || !read_stat(dir, "stat", &current) || current.start_ticks != process->start_ticks)
        return false;
    if (syscall(SYS_pidfd_send_signal, dir, signal, NULL, 0) == 0)
        return true;
    /* Old seccomp profiles refuse pidfd_send_signal(). kill() is safe enough, since we checked the pid just
     * above. */
    return errno != ESRCH && kill(process->pid, signal) == 0;
}

uint64_t count_tasks(const struct processes *list)
{
    uint64_t tasks = 0;
    for (size_t i = 0; i < list->count; i++)
        tasks += MAX(list->items[i].threads, 1);
    return tasks;
}

static bool read_mask(const char *status, const char *key, uint64_t *mask)
{
    const char *line = strstr(status, key);
    *mask = line ? strtoull(line + strlen(key), NULL, 16) : 0;
    return line != NULL;
}

bool process_signal_masks(pid_t pid, struct signal_masks *masks)
{
    CLEANUP(text_free) struct text status = {0};
    process_read_status(pid, &status);
    read_mask(text_string(&status), "\nSigIgn:", &masks->ignored);
    read_mask(text_string(&status), "\nSigBlk:", &masks->blocked);
    return read_mask(text_string(&status), "\nSigCgt:", &masks->caught);
}

/* A signal that is blocked is probably awaited, through a signalfd or sigwait(). */
enum disposition process_disposition(const struct process *process, int signal)
{
    struct signal_masks masks;
    process_signal_masks(process->pid, &masks);
    if (masks.ignored & signal_bit(signal))
        return IGNORES;
    return (masks.caught | masks.blocked) & signal_bit(signal) ? HANDLES : TAKES_DEFAULT;
}
