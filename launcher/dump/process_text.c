#include "dump/snapshot.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "dump/dump.h"

enum { INNER_FRAMES = 28, OUTER_FRAMES = 12, PROCESS_LIMIT = 16 << 10 };

void name_process(const struct process *process, struct text *out)
{
    text_append_printable(out, process->name);
    text_printf(out, " (pid %d)", process->pid);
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

static void append_activity(struct text *out, const struct thread *thread)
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

static void append_stack(struct text *out, const struct python_stack *stack)
{
    size_t i = 0;
    for (; i < stack->count && out->length < PROCESS_LIMIT; i++) {
        if (i == INNER_FRAMES && stack->count > INNER_FRAMES + OUTER_FRAMES + 1) {
            i = stack->count - OUTER_FRAMES;
            text_printf(out, "|   ... %zu more frames\n", i - INNER_FRAMES);
        }
        text_printf(out, "|   ");
        append_place(out, &stack->items[i]);
        text_printf(out, " in ");
        text_append_printable(out, stack->items[i].function);
        text_printf(out, "\n");
    }
    if (stack->cut_short || i < stack->count)
        text_printf(out, "|   ... and further frames\n");
}

/* Either may be NULL. */
static void add_thread(const struct thread *thread, const struct python_stack *stack, struct strings *texts)
{
    CLEANUP(text_free) struct text text = {0};
    if (thread)
        append_activity(&text, thread);
    else
        text_printf(&text, "in Python");
    text_printf(&text, "\n");
    if (stack)
        append_stack(&text, stack);
    strings_add(texts, text_string(&text));
}

/* A Python stack that cannot be matched to a thread is shown all the same. */
static void add_threads(const struct snapshot *snapshot, struct strings *texts)
{
    cleanup_free bool *shown = xcalloc(snapshot->stacks.count, sizeof *shown);
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        const struct python_stack *stack = stack_of(snapshot, &snapshot->threads.items[i]);
        add_thread(&snapshot->threads.items[i], stack, texts);
        if (stack)
            shown[stack - snapshot->stacks.items] = true;
    }
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        if (!shown[i])
            add_thread(NULL, &snapshot->stacks.items[i], texts);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void append_folded(struct text *out, char **texts, size_t count)
{
    qsort(texts, count, sizeof *texts, compare_texts);
    size_t first = 0;
    for (size_t end = 0; first < count && out->length < PROCESS_LIMIT; first = end) {
        while (end < count && equal(texts[end], texts[first]))
            end++;
        text_printf(out, "| %zu other thread%s: %s", end - first, end - first == 1 ? "" : "s", texts[first]);
    }
    if (first < count)
        text_printf(out, "| ... %zu more threads\n", count - first);
}

void describe_process(const struct snapshot *snapshot, struct text *out)
{
    static const char *const gaps[] = {
        [GAP_NONE] = "",
        [GAP_NO_ACCESS] = "| no stack: its memory may not be read (another user's, or not dumpable)\n",
        [GAP_NO_ANSWER] = "| no stack: its memory could not be read in time\n",
        [GAP_UNKNOWN_PYTHON] = "| no stack: trainbox does not know this version of Python\n",
    };
    CLEANUP(strings_free) struct strings texts = {0};
    add_threads(snapshot, &texts);
    if (texts.count == 0) {
        text_printf(out, "ended (a zombie)\n");
        return;
    }
    text_printf(out, "%s%s", texts.items[0], gaps[snapshot->gap]);
    append_folded(out, texts.items + 1, texts.count - 1);
}
