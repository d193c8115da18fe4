/* Walks the tree, and folds identical processes under identical parents into one entry. */
#include "dump/dump.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/ranges.h"
#include "dump/snapshot.h"
#include "proc/job.h"

#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { MOST_ENTRIES = 200, DEEPEST_INDENT = 12, PIDS_SHOWN = 4, TIMEOUT_MS = 5000, NATIVE_TIMEOUT_MS = 3000 };

/* Special values for the index of an entry's parent. */
enum { ENTRY_TOP = -1, ENTRY_LEFT_OUT = -2 };

struct entry {
    int parent;
    const char *name, *role; /* a zombie's role is "" */
    char *body;
    size_t count;
    pid_t pids[PIDS_SHOWN], own_pids[PIDS_SHOWN];
    struct numbers ranks;
};

struct entries {
    struct entry *items;
    size_t count;
};

static int fold(struct entries *entries, int parent, const struct subject *subject, enum dump_form form)
{
    CLEANUP(text_free) struct text body = {0};
    describe_process(&subject->snapshot, form, &body);
    const struct member *member = subject->member;
    const char *name = subject->process->name, *role = member ? role_name(member->role) : "";
    size_t i = 0;
    while (i < entries->count &&
           !(entries->items[i].parent == parent && equal(entries->items[i].name, name) &&
             equal(entries->items[i].role, role) && equal(entries->items[i].body, body.data)))
        i++;
    if (parent == ENTRY_LEFT_OUT || i == MOST_ENTRIES)
        return ENTRY_LEFT_OUT;
    if (i == entries->count)
        LIST_APPEND(entries, ((struct entry){
                                 .parent = parent, .name = name, .role = role, .body = xstrdup(body.data)}));
    struct entry *entry = &entries->items[i];
    if (entry->count < PIDS_SHOWN) {
        entry->pids[entry->count] = subject->process->pid;
        entry->own_pids[entry->count] = subject->own_pid;
    }
    entry->count++;
    if (member && member->rank != NO_RANK && member->role != ROLE_LAUNCHER)
        numbers_add(&entry->ranks, (uint32_t)member->rank);
    return (int)i;
}

/* "[rank 2] ", "[workers of ranks 0-3] " */
static void append_label(struct text *out, const struct entry *entry)
{
    if (!entry->role[0])
        return;
    text_printf(out, "[");
    if (entry->ranks.count == 0 || !equal(entry->role, role_name(ROLE_TRAINER)))
        text_printf(out, "%s%s%s", entry->role, entry->count > 1 ? "s" : "",
                    entry->ranks.count > 0 ? " of " : "");
    numbers_describe(&entry->ranks, "rank", out);
    text_printf(out, "] ");
}

static void append_pids(struct text *out, const char *word, const pid_t *pids, size_t count)
{
    text_printf(out, "%s", word);
    for (size_t i = 0; i < count && i < PIDS_SHOWN; i++)
        text_printf(out, " %d", pids[i]);
    text_printf(out, "%s", count > PIDS_SHOWN ? " ..." : "");
}

static void append_entry(struct text *out, const struct entry *entry, int indent)
{
    text_printf(out, "%*s", indent, "");
    append_label(out, entry);
    if (entry->count > 1)
        text_printf(out, "%zu x ", entry->count);
    text_append_printable(out, entry->name);
    append_pids(out, entry->count > 1 ? " (pids" : " (pid", entry->own_pids, entry->count);
    if (entry->own_pids[0] != entry->pids[0])
        append_pids(out, ", outside", entry->pids, entry->count);
    text_printf(out, "): ");
    for (const char *line = entry->body; *line;) {
        const int length = (int)strcspn(line, "\n");
        text_printf(out, "%*s%.*s\n", line == entry->body ? 0 : indent, "", length, line);
        line += length + 1;
    }
}

/* Stops once `out` has `limit` bytes. Returns how many processes it showed. */
static size_t append_entries(struct text *out, size_t limit, const struct entries *entries, int parent,
                             int depth)
{
    size_t shown = 0;
    for (size_t i = 0; i < entries->count && out->length < limit; i++) {
        if (entries->items[i].parent != parent)
            continue;
        append_entry(out, &entries->items[i], 2 * MIN(depth, DEEPEST_INDENT));
        shown += entries->items[i].count + append_entries(out, limit, entries, (int)i, depth + 1);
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

/* Native stacks cost the most, so they are the first to go when time runs short. */
static void examine(struct subject *subject, enum dump_form form, int64_t spent_ms)
{
    if (process_is_dead(subject->process))
        return;
    if (spent_ms < TIMEOUT_MS)
        snapshot_take(subject->process->pid, true, &subject->snapshot);
    else
        subject->snapshot.gap = GAP_NO_TIME;
    if (spent_ms < NATIVE_TIMEOUT_MS)
        snapshot_add_native(form, &subject->snapshot);
}

/* A wait for the GPU can be in any call, such as `loss.item()`. Then only the native stack shows it. */
static void add_position(const struct subject *trainer, struct dump *dump)
{
    const struct thread *main = trainer->snapshot.threads.items;
    const struct native_frame *call = spinning_call_of(native_stack_of(&trainer->snapshot, main));
    struct position position =
        position_of(trainer->member->rank, trainer->own_pid, stack_of(&trainer->snapshot, main));
    if (call && position.awaited == AWAITS_UNKNOWN) {
        position.awaited = AWAITS_DEVICE;
        snprintf(position.call, sizeof position.call, "%.63s",
                 call->function[0] ? call->function : call->library);
    }
    LIST_APPEND(&dump->positions, position);
}

static void examine_all(pid_t init, const struct processes *job, enum dump_form form, struct entries *entries,
                        struct dump *dump)
{
    CLEANUP(members_free) struct members members = {0};
    members_read_in_time(init, &members);
    const int64_t began_at = now_ms();
    cleanup_free int *parent_entries = xcalloc(job->count, sizeof *parent_entries);
    size_t next = 0;
    for (size_t i = take_children(job, init, &next).count; i > 0; i--)
        parent_entries[i - 1] = ENTRY_TOP;
    for (size_t i = 0; i < job->count; i++) {
        const pid_t pid = job->items[i].pid;
        const struct processes children = take_children(job, pid, &next);
        struct subject subject = {
            .process = &job->items[i], .member = member_with_pid(&members, pid), .own_pid = own_pid_of(pid)};
        examine(&subject, form, now_ms() - began_at);
        if (subject.snapshot.gap != GAP_NO_TIME) {
            findings_add(&subject, children, dump);
            if (subject.member && subject.member->role == ROLE_TRAINER)
                add_position(&subject, dump);
        }
        if (form == DUMP_JSON)
            json_array_append_new(dump->processes, subject_to_json(&subject));
        const int entry =
            form == DUMP_JSON ? ENTRY_LEFT_OUT : fold(entries, parent_entries[i], &subject, form);
        for (size_t child = next - children.count; child < next; child++)
            parent_entries[child] = entry;
        snapshot_free(&subject.snapshot);
    }
}

void dump_job(pid_t init, enum dump_form form, struct dump *dump)
{
    CLEANUP(processes_free) struct processes job = {0};
    job_processes(init, &job);
    if (job.count == 0)
        return;
    struct entries entries = {0};
    dump->processes = form == DUMP_JSON ? json_array() : NULL;
    examine_all(init, &job, form, &entries, dump);
    const size_t limit = form == DUMP_BRIEF ? 48 << 10 : 16 << 20;
    const size_t shown = append_entries(&dump->tree, limit, &entries, ENTRY_TOP, 1);
    if (shown < job.count && form != DUMP_JSON)
        text_printf(&dump->tree, "  ... %zu more processes\n", job.count - shown);
    for (size_t i = 0; i < entries.count; i++) {
        free(entries.items[i].body);
        numbers_free(&entries.items[i].ranks);
    }
    free(entries.items);
}

void dump_free(struct dump *dump)
{
    text_free(&dump->tree);
    text_free(&dump->findings);
    text_free(&dump->advice);
    text_free(&dump->location);
    positions_free(&dump->positions);
    json_decref(dump->processes);
    *dump = (struct dump){0};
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
