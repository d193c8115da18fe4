/* A dump as JSON. docs/reports.md describes the format. */
#include "dump/snapshot.h"

#include "base/cleanup.h"

static json_t *python_frames(const struct python_stack *stack)
{
    json_t *array = json_array();
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct python_frame *frame = &stack->items[i];
        json_array_append_new(array, json_pack("{so so so sb}", "file", json_from_text(frame->file), "line",
                                               frame->line ? json_integer(frame->line) : json_null(),
                                               "function", json_from_text(frame->function), "library",
                                               python_code_owner(frame) != CODE_OF_USER));
    }
    return array;
}

static json_t *native_frames(const struct native_stack *stack)
{
    json_t *array = json_array();
    for (size_t i = 0; stack && i < stack->count; i++) {
        const struct native_frame *frame = &stack->items[i];
        json_array_append_new(array, json_pack("{so sI so}", "library", json_from_text(frame->library),
                                               "offset", (json_int_t)frame->offset, "function",
                                               json_from_text(frame->function[0] ? frame->function : NULL)));
    }
    return array;
}

static json_t *thread_to_json(const struct snapshot *snapshot, const struct thread *thread)
{
    CLEANUP(text_free) struct text activity = {0};
    append_activity(&activity, thread);
    return json_pack("{si si so so so so}", "id", thread->own_id, "outer_id", thread->id, "activity",
                     json_from_text(text_string(&activity)), "waits_for",
                     json_from_text(awaited_by(snapshot, thread)), "python",
                     python_frames(stack_of(snapshot, thread)), "native",
                     native_frames(native_stack_of(snapshot, thread)));
}

json_t *subject_to_json(const struct subject *subject)
{
    const struct snapshot *snapshot = &subject->snapshot;
    const struct member *member = subject->member;
    json_t *threads = json_array();
    for (size_t i = 0; i < snapshot->threads.count; i++)
        json_array_append_new(threads, thread_to_json(snapshot, &snapshot->threads.items[i]));
    return json_pack("{so si si si so so so so}", "name", json_from_text(subject->process->name), "pid",
                     subject->own_pid, "outer_pid", subject->process->pid, "outer_parent",
                     subject->process->parent, "role",
                     json_from_text(member ? role_name(member->role) : NULL), "rank",
                     member && member->rank != NO_RANK ? json_integer(member->rank) : json_null(),
                     "incomplete", json_from_text(describe_gap(snapshot->gap)), "threads", threads);
}

static json_t *lines_to_json(const struct text *lines)
{
    json_t *array = json_array();
    cleanup_free char *copy = xstrdup(text_string(lines));
    for (char *rest = copy; rest && *rest;)
        json_array_append_new(array, json_from_text(strsep(&rest, "\n") + strlen("  ")));
    return array;
}

json_t *dump_to_json(const char *name, const struct dump *dump)
{
    return json_pack("{so so so so}", "name", json_from_text(name), "processes",
                     json_incref(dump->processes) ?: json_array(), "positions",
                     positions_to_json(&dump->positions), "findings", lines_to_json(&dump->findings));
}
