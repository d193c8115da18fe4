/* Walks the tree, and folds identical processes under identical parents into one entry. */
#include "dump/dump.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "dump/snapshot.h"
#include "proc/job.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { MOST_ENTRIES = 200, DEEPEST_INDENT = 12, PIDS_SHOWN = 4, TREE_LIMIT = 48 << 10, TIMEOUT_MS = 5000 };

/* Special values for the index of an entry's parent. */
enum { ENTRY_TOP = -1, ENTRY_LEFT_OUT = -2 };

struct entry {
    int parent;
    const char *name;
    char *body;
    size_t count;
    pid_t pids[PIDS_SHOWN];
};

struct entries {
    struct entry *items;
    size_t count;
};

static int fold(struct entries *entries, int parent, const struct process *process, const char *body)
{
    size_t i = 0;
    while (i < entries->count &&
           !(entries->items[i].parent == parent && equal(entries->items[i].name, process->name) &&
             equal(entries->items[i].body, body)))
        i++;
    if (parent == ENTRY_LEFT_OUT || i == MOST_ENTRIES)
        return ENTRY_LEFT_OUT;
    if (i == entries->count)
        LIST_APPEND(entries,
                    ((struct entry){.parent = parent, .name = process->name, .body = xstrdup(body)}));
    struct entry *entry = &entries->items[i];
    if (entry->count < PIDS_SHOWN)
        entry->pids[entry->count] = process->pid;
    entry->count++;
    return (int)i;
}

static void append_entry(struct text *out, const struct entry *entry, int indent)
{
    text_printf(out, "%*s", indent, "");
    if (entry->count > 1)
        text_printf(out, "%zu x ", entry->count);
    text_append_printable(out, entry->name);
    text_printf(out, entry->count > 1 ? " (pids" : " (pid");
    for (size_t i = 0; i < entry->count && i < PIDS_SHOWN; i++)
        text_printf(out, " %d", entry->pids[i]);
    text_printf(out, entry->count > PIDS_SHOWN ? " ...): " : "): ");
    for (const char *line = entry->body; *line;) {
        const int length = (int)strcspn(line, "\n");
        text_printf(out, "%*s%.*s\n", line == entry->body ? 0 : indent, "", length, line);
        line += length + 1;
    }
}

/* Returns how many processes it showed. */
static size_t append_entries(struct text *out, const struct entries *entries, int parent, int depth)
{
    size_t shown = 0;
    for (size_t i = 0; i < entries->count && out->length < TREE_LIMIT; i++) {
        if (entries->items[i].parent != parent)
            continue;
        append_entry(out, &entries->items[i], 2 * MIN(depth, DEEPEST_INDENT));
        shown += entries->items[i].count + append_entries(out, entries, (int)i, depth + 1);
    }
    return shown;
}

/* The list is breadth-first, so the children of each process in turn come together, from `*next` on. */
static struct processes take_children(const struct processes *job, pid_t parent, size_t *next)
{
    struct processes children = {.items = job->items + *next};
    for (; *next < job->count && job->items[*next].parent == parent; ++*next)
        children.count++;
    return children;
}

static void inspect(const struct process *process, struct processes children, struct text *body,
                    struct dump *dump)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    if (!process_is_dead(process))
        snapshot_take(process->pid, true, &snapshot);
    describe_process(&snapshot, body);
    findings_add(process, &snapshot, children, dump);
}

static void fold_all(pid_t init, const struct processes *job, struct entries *entries, struct dump *dump)
{
    const int64_t deadline = now_ms() + TIMEOUT_MS;
    cleanup_free int *parent_entries = xcalloc(job->count, sizeof *parent_entries);
    size_t next = 0;
    for (size_t i = take_children(job, init, &next).count; i > 0; i--)
        parent_entries[i - 1] = ENTRY_TOP;
    for (size_t i = 0; i < job->count; i++) {
        const struct processes children = take_children(job, job->items[i].pid, &next);
        CLEANUP(text_free) struct text body = {0};
        if (now_ms() < deadline)
            inspect(&job->items[i], children, &body, dump);
        else
            text_printf(&body, "not examined, for lack of time\n");
        const int entry = fold(entries, parent_entries[i], &job->items[i], text_string(&body));
        for (size_t child = next - children.count; child < next; child++)
            parent_entries[child] = entry;
    }
}

void dump_job(pid_t init, struct dump *dump)
{
    CLEANUP(processes_free) struct processes job = {0};
    job_processes(init, &job);
    if (job.count == 0)
        return;
    struct entries entries = {0};
    fold_all(init, &job, &entries, dump);
    const size_t shown = append_entries(&dump->tree, &entries, ENTRY_TOP, 1);
    if (shown < job.count)
        text_printf(&dump->tree, "  ... %zu more processes\n", job.count - shown);
    for (size_t i = 0; i < entries.count; i++)
        free(entries.items[i].body);
    free(entries.items);
}

void dump_free(struct dump *dump)
{
    text_free(&dump->tree);
    text_free(&dump->findings);
    text_free(&dump->advice);
    text_free(&dump->location);
    dump->finding = FINDING_NONE;
}

/* Whether more input can come on the stdin that the job shares with us. */
static bool stdin_is_live(void)
{
    struct stat status;
    struct pollfd hang_up = {.fd = STDIN_FILENO};
    return fstat(STDIN_FILENO, &status) == 0 &&
           (isatty(STDIN_FILENO) || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) &&
           poll(&hang_up, 1, 0) == 0;
}

enum prompt job_find_prompt(const struct processes *job)
{
    const int64_t deadline = now_ms() + TIMEOUT_MS;
    bool hidden = false;
    for (size_t i = 0; i < job->count && now_ms() < deadline; i++) {
        CLEANUP(snapshot_free) struct snapshot snapshot = {0};
        snapshot_take(job->items[i].pid, false, &snapshot);
        for (size_t t = 0; t < snapshot.threads.count; t++) {
            if (thread_is_at_prompt(&snapshot.threads.items[t]))
                return PROMPT_OPEN;
            hidden |= snapshot.threads.items[t].call_hidden;
        }
    }
    return hidden && stdin_is_live() ? PROMPT_UNKNOWN : PROMPT_NONE;
}
