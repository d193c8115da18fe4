#include "dump/snapshot.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <inttypes.h>

enum { INNER_FRAMES = 28, OUTER_FRAMES = 12 };

static size_t process_limit(enum dump_form form)
{
    return form == DUMP_BRIEF ? 16 << 10 : 1 << 20;
}

void name_process(const struct process *process, struct text *out)
{
    text_append_printable(out, process->name);
    text_printf(out, " (pid %d)", process->pid);
}

void name_as_in_job(const struct process *process, struct text *out)
{
    const pid_t own_pid = own_pid_of(process->pid);
    text_append_printable(out, process->name);
    text_printf(out, own_pid == process->pid ? " (pid %d)" : " (pid %d, outside %d)", own_pid, process->pid);
}

void append_place(struct text *out, const struct python_frame *frame)
{
    text_append_printable(out, frame->file);
    if (frame->line > 0)
        text_printf(out, ":%u", frame->line);
}

/* NULL if it is not known. */
static const char *wait_object(unsigned on)
{
    if (on & ON_PIPE)
        return on == ON_PIPE ? "a pipe" : "pipes and other input";
    if (on & ON_TERMINAL)
        return "the terminal";
    return on & ON_STDIN ? "stdin" : on & ON_SOCKET ? "a socket" : NULL;
}

static void append_wait(struct text *out, const struct thread *thread)
{
    static const char *const waits[] = {
        [WAIT_UNKNOWN] = "waiting",
        [WAIT_LOCK] = "waiting on a lock",
        [WAIT_FILE_LOCK] = "waiting on a file lock",
        [WAIT_CHILD] = "waiting for a child",
        [WAIT_TIMER] = "sleeping",
        [WAIT_SIGNAL] = "waiting for a signal",
        [WAIT_READ] = "waiting to read",
        [WAIT_WRITE] = "waiting to write",
        [WAIT_POLL] = "waiting",
    };
    const char *preposition = thread->wait == WAIT_READ ? "from" : thread->wait == WAIT_WRITE ? "to" : "on";
    const char *object = wait_object(thread->waits_on);
    text_printf(out, "%s", waits[thread->wait]);
    if (object)
        text_printf(out, " %s %s", preposition, object);
}

void append_activity(struct text *out, const struct thread *thread)
{
    if (thread->state == 'R') {
        text_printf(out, "running");
    } else if (thread->state == 'T' || thread->state == 't') {
        text_printf(out, thread->state == 'T' ? "stopped" : "stopped by a debugger");
    } else {
        if (thread->state == 'D')
            text_printf(out, "in uninterruptible sleep, as on a disk or a driver");
        else
            append_wait(out, thread);
        if (thread->wait == WAIT_UNKNOWN && thread->kernel_function[0] != '\0')
            text_printf(out, " (in the kernel's %s)", thread->kernel_function);
    }
}

/* A newcomer needs the user's own frames, the library call that they led to, and where that ended up. */
static void choose_frames(const struct python_stack *stack, enum dump_form form, bool *shown)
{
    bool met_user = false, met_library = false;
    size_t count = 0, chosen = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const enum code_owner owner = python_code_owner(&stack->items[i]);
        const bool is_called_by_user =
            i + 1 < stack->count && python_code_owner(&stack->items[i + 1]) == CODE_OF_USER;
        met_user |= owner == CODE_OF_USER;
        shown[i] = form != DUMP_BRIEF || i == 0 || owner == CODE_OF_USER ||
                   (!met_user && (is_called_by_user || (owner == CODE_OF_LIBRARY && !met_library)));
        met_library |= owner == CODE_OF_LIBRARY;
        count += shown[i];
    }
    for (size_t i = 0; form == DUMP_BRIEF && i < stack->count; i++)
        if (shown[i] && chosen++ >= INNER_FRAMES && count - chosen >= OUTER_FRAMES)
            shown[i] = false;
}

static void append_stack(struct text *out, const struct python_stack *stack, enum dump_form form)
{
    cleanup_free bool *shown = xcalloc(stack->count, sizeof *shown);
    choose_frames(stack, form, shown);
    size_t i = 0;
    while (i < stack->count && out->length < process_limit(form)) {
        size_t hidden = 0;
        while (i + hidden < stack->count && !shown[i + hidden])
            hidden++;
        if (hidden > 1) {
            text_printf(out, "|   ... %zu more frames\n", hidden);
            i += hidden;
            continue;
        }
        text_printf(out, "|   ");
        append_place(out, &stack->items[i]);
        text_printf(out, " in ");
        text_append_printable(out, stack->items[i++].function);
        text_printf(out, "\n");
    }
    if (stack->cut_short || i < stack->count)
        text_printf(out, "|   ... and further frames\n");
}

static void append_native_frame(struct text *out, const struct native_frame *frame, enum dump_form form)
{
    text_printf(out, "|   [native] ");
    text_append_printable(out, frame->library);
    if (form != DUMP_BRIEF)
        text_printf(out, "+0x%" PRIx64, frame->offset);
    text_printf(out, "%s", frame->function[0] ? " in " : "");
    text_append_printable(out, frame->function);
    text_printf(out, "\n");
}

/* In brief each run of frames in one library gets one line, for the outermost function that has a name. */
static void append_native_stack(struct text *out, const struct native_stack *stack, enum dump_form form)
{
    const struct native_frame *held = NULL;
    for (size_t i = 0; i < stack->count; i++) {
        const struct native_frame *frame = &stack->items[i];
        if (form == DUMP_BRIEF && frame->is_plumbing)
            continue;
        const bool continues_run = form == DUMP_BRIEF && held && equal(held->library, frame->library);
        if (held && !continues_run)
            append_native_frame(out, held, form);
        if (!continues_run || frame->function[0])
            held = frame;
    }
    if (held)
        append_native_frame(out, held, form);
}

/* Either `thread` or `stack` may be NULL. */
static void add_thread(const struct snapshot *snapshot, const struct thread *thread,
                       const struct python_stack *stack, enum dump_form form, struct strings *texts)
{
    CLEANUP(text_free) struct text text = {0};
    const struct native_stack *native = native_stack_of(snapshot, thread);
    const char *awaited = awaited_by(snapshot, thread);
    if (thread)
        append_activity(&text, thread);
    else
        text_printf(&text, "in Python");
    text_printf(&text, "\n");
    if (awaited)
        text_printf(&text, "| waits for %s\n", awaited);
    if (native)
        append_native_stack(&text, native, form);
    if (stack)
        append_stack(&text, stack, form);
    strings_add(texts, text_string(&text));
}

/* A Python stack that cannot be matched to a thread is shown all the same. */
static void add_threads(const struct snapshot *snapshot, enum dump_form form, struct strings *texts)
{
    cleanup_free bool *shown = xcalloc(snapshot->stacks.count, sizeof *shown);
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct python_stack *stack = stack_of(snapshot, &snapshot->threads.items[i]);
        add_thread(snapshot, &snapshot->threads.items[i], stack, form, texts);
        if (stack)
            shown[stack - snapshot->stacks.items] = true;
    }
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (!shown[i])
            add_thread(snapshot, NULL, &snapshot->stacks.items[i], form, texts);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void append_folded(struct text *out, char **texts, size_t count, size_t limit)
{
    qsort(texts, count, sizeof *texts, compare_texts);
    size_t first = 0;
    for (size_t end = 0; first < count && out->length < limit; first = end) {
        while (end < count && equal(texts[end], texts[first]))
            end++;
        text_printf(out, "| %zu other thread%s: %s", end - first, end - first == 1 ? "" : "s", texts[first]);
    }
    if (first < count)
        text_printf(out, "| ... %zu more threads\n", count - first);
}

const char *describe_gap(enum snapshot_gap gap)
{
    static const char *const gaps[] = {
        [GAP_NO_ACCESS] = "no stack: its memory may not be read (another user's, or not dumpable)",
        [GAP_NO_ANSWER] = "no stack: its memory could not be read in time",
        [GAP_UNKNOWN_PYTHON] = "no stack: trainbox does not know this version of Python",
        [GAP_TOO_MANY] = "only its first 16,384 threads are shown",
        [GAP_NO_TIME] = "not examined, for lack of time",
    };
    _Static_assert(MOST_THREADS == 16384, "the text above names it");
    return gaps[gap];
}

void describe_process(const struct snapshot *snapshot, enum dump_form form, struct text *out)
{
    CLEANUP(strings_free) struct strings texts = {0};
    const char *gap = describe_gap(snapshot->gap);
    add_threads(snapshot, form, &texts);
    if (texts.count == 0) {
        text_printf(out, "%s\n", gap ?: "ended (a zombie)");
        return;
    }
    text_printf(out, "%s", texts.items[0]);
    if (gap)
        text_printf(out, "| %s\n", gap);
    append_folded(out, texts.items + 1, texts.count - 1, process_limit(form));
}
