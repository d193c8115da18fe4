/* Who the processes are that hold GPU memory. */
#include "gpu/survey.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/thread.h"
#include "proc/descriptors.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

enum { NAMING_MS = 500 };

enum gpu_files { FILES_UNKNOWN, FILES_WITHOUT_GPU, FILES_WITH_GPU };

/* Whether the process has a GPU's device open. We cannot tell for another user's process, or for one that is
 * stuck in its exit. */
static enum gpu_files read_files(pid_t pid)
{
    enum gpu_files files = FILES_UNKNOWN;
    CLEANUP(descriptors_close) struct descriptors walk = descriptors_open(pid);
    while (files != FILES_WITH_GPU && descriptors_next(&walk))
        if (starts_with(walk.target.text, "/dev/nvidia") || equal(walk.target.text, "/dev/kfd"))
            files = FILES_WITH_GPU;
        else if (walk.target.text[0])
            files = FILES_WITHOUT_GPU;
    return files;
}

bool process_has_gpu_open(pid_t pid)
{
    return read_files(pid) == FILES_WITH_GPU;
}

/* Where the driver gives the host's pids, an unrelated process in a container may have the same number. */
void gpu_holders_find(struct gpu_holders *holders)
{
    for (size_t i = 0; i < holders->count; i++) {
        struct gpu_holder *holder = &holders->items[i];
        holder->is_visible =
            process_read(holder->pid, &holder->process) && read_files(holder->pid) != FILES_WITHOUT_GPU;
    }
}

/* The static binary cannot ask LDAP, so a user who is not in /etc/passwd keeps a number. */
static void read_user(struct gpu_holder *holder)
{
    CLEANUP(text_free) struct text status = {0};
    uint64_t uid = 0;
    if (!process_read_status(holder->pid, &status) || !find_field(text_string(&status), "Uid", &uid))
        return;
    snprintf(holder->user, sizeof holder->user, "user %" PRIu64, uid);
    FILE *table = fopen("/etc/passwd", "re");
    char line[1024];
    for (struct passwd entry, *found; table && fgetpwent_r(table, &entry, line, sizeof line, &found) == 0;)
        if (entry.pw_uid == uid && !strchr("+-", entry.pw_name[0])) {
            snprintf(holder->user, sizeof holder->user, "%s", entry.pw_name);
            break;
        }
    if (table)
        fclose(table);
}

static void read_command(struct gpu_holder *holder)
{
    char *command = holder->command;
    cleanup_close int fd = open(proc_path(holder->pid, "cmdline").text, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? 0 : read(fd, command, sizeof holder->command - 1);
    for (ssize_t i = 0; i + 1 < length; i++)
        if (command[i] == '\0')
            command[i] = ' ';
}

static void name_all(void *context)
{
    const struct gpu_holders *holders = context;
    for (size_t i = 0; i < holders->count; i++)
        if (holders->items[i].is_visible) {
            read_user(&holders->items[i]);
            read_command(&holders->items[i]);
        }
}

static void free_holders(void *context)
{
    free(((struct gpu_holders *)context)->items);
    free(context);
}

/* Reading a command line blocks on a wedged process, so a thread works on a copy. */
void gpu_holders_name(struct gpu_holders *holders)
{
    static struct async_kind namings = {.run = name_all, .release = free_holders, .most = 2};
    if (holders->count == 0)
        return;
    struct gpu_holders *copy = xcalloc(1, sizeof *copy);
    for (size_t i = 0; i < holders->count; i++)
        LIST_APPEND(copy, holders->items[i]);
    struct async *naming = async_run(&namings, copy, NAMING_MS);
    if (naming)
        memcpy(holders->items, copy->items, holders->count * sizeof *holders->items);
    async_abandon(naming);
}

void gpu_holder_describe(const struct gpu_holder *holder, struct text *out)
{
    cleanup_free char *who = xasprintf("%s%s%s", holder->user, holder->user[0] ? ": " : "",
                                       holder->command[0] ? holder->command : holder->process.name);
    text_printf(out, "pid %d (", holder->pid);
    text_append_printable(out, holder->is_visible ? who : "not visible from here");
    text_printf(out, ")");
}

uint64_t gpu_unowned_memory(const struct gpu_survey *survey, const struct gpu *gpu)
{
    uint64_t owned = 0;
    for (size_t i = 0; i < survey->holders.count; i++)
        if (survey->holders.items[i].gpu == gpu->index && survey->holders.items[i].is_visible)
            owned += survey->holders.items[i].memory;
    return excess(gpu->used, owned);
}
