/* Observing what roles_assign() goes by. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/format.h"
#include "base/signals.h"
#include "base/thread.h"
#include "proc/descriptors.h"
#include "proc/job.h"
#include "proc/python/interpreter.h"
#include "proc/python/stacks.h"
#include "proc/roles.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>

/* More than Linux allows a command line or an environment by default. */
#define LONGEST_FILE (4 * MIB)

enum { MOST_READERS = 8, READ_TIMEOUT_MS = 2000 };

/* Goes by the executable where it can be read, because the name of a script's process is the script's. */
static enum program read_program(const struct process *process)
{
    static const char *const shells[] = {"sh",  "dash",  "bash", "ash",  "busybox", "zsh",
                                         "ksh", "ksh93", "mksh", "fish", "tcsh"};
    char path[PATH_MAX] = "";
    const bool readable = readlink(proc_path(process->pid, "exe").text, path, sizeof path - 1) > 0;
    char *deleted = strstr(path, " (deleted)"); /* upgraded while the job ran */
    if (deleted)
        *deleted = '\0';
    const char *name = readable ? basename(path) : process->name;
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (equal(name, shells[i]))
            return PROGRAM_SHELL;
    return starts_with(name, "python") ? PROGRAM_PYTHON : PROGRAM_OTHER;
}

bool process_is_shell(const struct process *process)
{
    return read_program(process) == PROGRAM_SHELL;
}

/* No program treats SIGSYS specially on purpose, so one that does treats every signal so. bash catches them
 * all for a trap on EXIT, runs that trap and dies. Any program blocks them all for a moment as it forks. A
 * signal that is blocked selectively is awaited, through a signalfd or sigwait(). */
static enum handler read_handler(const struct member *member, int signal)
{
    struct signal_masks masks;
    if (!process_signal_masks(member->process.pid, &masks))
        return HANDLER_UNKNOWN;
    const uint64_t wanted = signal ? signal_bit(signal) : 0, any = signal_bit(SIGSYS);
    const bool caught =
        (masks.caught & wanted) && !(member->program == PROGRAM_SHELL && (masks.caught & any));
    const bool awaited = (masks.blocked & wanted) && !(masks.blocked & any);
    return caught || awaited ? HANDLER_PRESENT : HANDLER_NONE;
}

static uint64_t pipe_at(pid_t pid, int fd)
{
    const struct descriptor_target target = descriptor_target(pid, fd);
    return target_inode(&target, "pipe");
}

/* Steps through a file of words that each end in a NUL. Starts with NULL, and returns NULL at the end. */
static const char *next_word(const struct text *words, const char *word)
{
    const size_t at = word ? (size_t)(word - words->data) + strlen(word) + 1 : 0;
    return at < words->length ? words->data + at : NULL;
}

static void read_command(struct member *member)
{
    static const struct {
        const char *start;
        enum program program;
    } modules[] = {
        {"from multiprocessing.spawn ", PROGRAM_SPAWNED},
        {"joblib.externals.loky.backend.popen_loky", PROGRAM_SPAWNED},
        {"from multiprocessing.forkserver ", PROGRAM_FORK_SERVER},
        {"import sys; from multiprocessing.forkserver ", PROGRAM_FORK_SERVER},
        {"from multiprocessing.resource_tracker ", PROGRAM_RESOURCE_TRACKER},
    };
    CLEANUP(text_free) struct text own = {0}, parents = {0};
    read_file(AT_FDCWD, proc_path(member->process.pid, "cmdline").text, LONGEST_FILE, &own);
    read_file(AT_FDCWD, proc_path(member->process.parent, "cmdline").text, LONGEST_FILE, &parents);
    for (const char *word = next_word(&own, NULL); word && (word = next_word(&own, word));) {
        if (!member->script[0] && word[0] != '-')
            snprintf(member->script, sizeof member->script, "%s", basename(word));
        for (size_t i = 0; i < COUNT_OF(modules); i++)
            if (starts_with(word, modules[i].start))
                member->program = modules[i].program;
    }
    /* gVisor shows no flag for a fork. There the parent's very command line has to do. */
    member->is_fork = member->process.forked_without_exec ||
                      (member->handler == HANDLER_UNKNOWN && own.length > 0 && own.length == parents.length &&
                       memcmp(text_string(&own), text_string(&parents), own.length) == 0);
}

/* "" if it is not set. */
static const char *value_in(const struct text *environment, const char *name)
{
    for (const char *word = NULL; (word = next_word(environment, word));)
        if (starts_with(word, name) && word[strlen(name)] == '=')
            return word + strlen(name) + 1;
    return "";
}

/* -1 if the variable is not set to a number. */
static int32_t number_in(const struct text *environment, const char *name)
{
    uint64_t number = 0;
    return parse_uint64(value_in(environment, name), &number) && number <= INT32_MAX ? (int32_t)number : -1;
}

static void read_rank(struct member *member)
{
    /* The innermost launcher comes first. Lightning gives its ranks only LOCAL_RANK. */
    static const char *const names[][2] = {{"RANK", "WORLD_SIZE"},
                                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"PALS_RANKID", "PMI_SIZE"},
                                           {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                           {"LOCAL_RANK", "WORLD_SIZE"},
                                           {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    static const char *const shared[] = {"MASTER_ADDR",    "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID",
                                         "PMIX_NAMESPACE", "PALS_APID",   "FLUX_JOB_ID"};
    static const char *const mpi_sizes[][2] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                                               {"PMI_SIZE", "MPI_LOCALNRANKS"}};
    CLEANUP(text_free) struct text environment = {0};
    read_file(AT_FDCWD, proc_path(member->process.pid, "environ").text, LONGEST_FILE, &environment);
    for (size_t i = 0; i < COUNT_OF(names) && member->rank == NO_RANK; i++) {
        member->rank = number_in(&environment, names[i][0]);
        member->ranks = number_in(&environment, names[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        const char *value = value_in(&environment, shared[i]);
        digest_add_bytes(&member->group, value, strlen(value) + 1);
    }
    for (size_t i = 0; i < COUNT_OF(mpi_sizes); i++) {
        const int32_t here = number_in(&environment, mpi_sizes[i][1]);
        member->has_remote_ranks |= here > 0 && number_in(&environment, mpi_sizes[i][0]) > here;
    }
}

/* Only some builds of PyTorch name their threads. */
static bool has_collective_threads(pid_t pid)
{
    cleanup_dir DIR *threads = opendir(proc_path(pid, "task").text);
    for (const char *id; threads && (id = next_name(threads));) {
        char path[NAME_MAX + sizeof "/comm"], name[32];
        snprintf(path, sizeof path, "%s/comm", id);
        if (read_into(dirfd(threads), path, name, sizeof name) &&
            (starts_with(name, "pt_gloo") || starts_with(name, "pt_nccl")))
            return true;
    }
    return false;
}

static bool waits_in_spawn(pid_t pid)
{
    CLEANUP(interpreter_close) struct interpreter interpreter;
    CLEANUP(python_stack_free) struct python_stack stack = {0};
    interpreter_open(pid, &interpreter);
    if (interpreter.match == KNOWN_PYTHON)
        python_read_main_stack(interpreter.python, &stack);
    for (size_t i = 0; i < stack.count && python_code_owner(&stack.items[i]) != CODE_OF_USER; i++)
        if (python_frame_matches(&stack.items[i], "*/torch/multiprocessing/spawn.py", "join"))
            return true;
    return false;
}

/* Reading a stack takes milliseconds, so it is done only for a Python that has spawned or forked another. */
static void find_spawners(struct members *job)
{
    for (struct member *parent = job->items; parent < job->items + job->count; parent++) {
        bool has_copies = false;
        for (const struct member *child = parent + 1; child < job->items + job->count; child++)
            has_copies |= child->process.parent == parent->process.pid &&
                          (child->is_fork || child->program > PROGRAM_PYTHON);
        parent->spawns_ranks = has_copies && parent->program == PROGRAM_PYTHON && !parent->in_collective &&
                               waits_in_spawn(parent->process.pid);
    }
}

void members_read(pid_t init, enum read_depth depth, struct members *job)
{
    CLEANUP(processes_free) struct processes processes = {0};
    const uint64_t own_input = pipe_at(getpid(), STDIN_FILENO);
    job_processes(init, &processes);
    for (size_t i = 0; i < processes.count; i++) {
        const pid_t pid = processes.items[i].pid;
        if (process_is_dead(&processes.items[i]))
            continue;
        struct member member = {.process = processes.items[i],
                                .program = read_program(&processes.items[i]),
                                .input = pipe_at(pid, STDIN_FILENO),
                                .output = pipe_at(pid, STDOUT_FILENO),
                                .errors = pipe_at(pid, STDERR_FILENO),
                                .rank = NO_RANK};
        member.handler = read_handler(&member, job->signal);
        if (member.input == own_input)
            member.input = 0;
        if (depth == READ_ALL) {
            read_command(&member);
            read_rank(&member);
            member.in_collective = member.process.threads > 1 && has_collective_threads(pid);
        }
        LIST_APPEND(job, member);
    }
    if (depth == READ_ALL)
        find_spawners(job);
    roles_assign(job);
}

struct reading {
    pid_t init;
    struct members job;
};

static void run_reading(void *context)
{
    struct reading *reading = context;
    members_read(reading->init, READ_ALL, &reading->job);
}

static void free_reading(void *context)
{
    members_free(&((struct reading *)context)->job);
    free(context);
}

void members_read_in_time(pid_t init, struct members *job)
{
    static struct async_kind readings = {.run = run_reading, .release = free_reading, .most = MOST_READERS};
    struct reading *reading = xcalloc(1, sizeof *reading);
    reading->init = init;
    struct async *reader = async_run(&readings, reading, READ_TIMEOUT_MS);
    if (reader) {
        *job = reading->job;
        reading->job = (struct members){0};
        async_abandon(reader);
    } else {
        members_read(init, READ_WITHOUT_BLOCKING, job);
    }
}

const struct member *member_with_pid(const struct members *job, pid_t pid)
{
    for (size_t i = 0; i < job->count; i++)
        if (job->items[i].process.pid == pid)
            return &job->items[i];
    return NULL;
}

void members_free(struct members *job)
{
    free(job->items);
    *job = (struct members){0};
}
