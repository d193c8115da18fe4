#include "monitor/viewer.h"

#include "base/cleanup.h"
#include "control/control.h"

#include <math.h>

/* "rank 0;<module> (train.py:40);step (train.py:12)". The viewer makes it printable. */
static void fold(const struct entry *entry, const struct sighting *sighting, struct text *out)
{
    const struct python_stack own = own_frames(&entry->stack);
    text_printf(out, "%s", sighting->situation.is_worker ? "workers of " : "");
    text_printf(out, sighting->rank == NO_RANK ? "trainer %d" : "rank %d",
                sighting->rank == NO_RANK ? sighting->trainer->pid : sighting->rank);
    for (size_t i = own.count; i-- > 0;) {
        const size_t start = out->length + 1;
        text_printf(out, ";%s (%s:%u)", own.items[i].function, basename(own.items[i].file),
                    own.items[i].line);
        for (char *at = out->data + start; (at = strchr(at, ';'));)
            *at = ':';
    }
}

void viewer_add(struct viewer *viewer, double seconds, const struct roster *roster)
{
    tally_add(&viewer->tally, seconds, roster->sightings, roster->count);
    for (size_t i = 0; viewer->wants_stacks && i < roster->count; i++) {
        const struct sighting *sighting = &roster->sightings[i];
        if (sighting->activity == ACTIVITY_UNKNOWN || sighting->activity == ACTIVITY_IDLE)
            continue;
        CLEANUP(text_free) struct text stack = {0};
        fold(&roster->entries[i], sighting, &stack);
        viewer->stacks = viewer->stacks ?: json_object();
        json_object_set_new_nocheck(
            viewer->stacks, stack.data,
            json_integer(json_integer_value(json_object_get(viewer->stacks, stack.data)) + 1));
    }
}

/* As pairs, since a key cannot hold every byte. */
static json_t *take_stacks(struct viewer *viewer)
{
    json_t *pairs = json_array();
    for (void *at = json_object_iter(viewer->stacks); at; at = json_object_iter_next(viewer->stacks, at))
        json_array_append_new(
            pairs, json_pack("[oO]", json_from_text(json_object_iter_key(at)), json_object_iter_value(at)));
    json_object_clear(viewer->stacks);
    return pairs;
}

static const char *name_activity(enum activity activity)
{
    return activity == ACTIVITY_UNKNOWN     ? NULL
           : activity == ACTIVITY_IDLE      ? "idle"
           : activity == ACTIVITY_IMPORTING ? "start-up"
                                            : part_name(part_of(activity));
}

static json_t *process_to_json(const struct entry *entry, const struct sighting *sighting)
{
    const struct member *member = &entry->member;
    const struct python_frame *frame = sighting->activity == ACTIVITY_IDLE ? NULL : sighting->frame;
    return json_pack("{so si si ss so so sI so ss? so so so}", "name", json_from_text(member->process.name),
                     "pid", entry->own_pid, "outer_pid", member->process.pid, "role", role_name(member->role),
                     "rank", member->rank == NO_RANK ? json_null() : json_integer(member->rank), "cpus",
                     isnan(entry->cpus) ? json_null() : json_real((double)(int64_t)(entry->cpus * 100) / 100),
                     "memory", (json_int_t)process_resident_bytes(&member->process), "gpu_memory",
                     entry->gpu_memory > 0 ? json_integer((json_int_t)entry->gpu_memory) : json_null(),
                     "activity", name_activity(sighting->activity), "file",
                     json_from_text(frame ? frame->file : NULL), "line",
                     frame ? json_integer(frame->line) : json_null(), "function",
                     json_from_text(frame ? frame->function : NULL));
}

bool viewer_send(struct viewer *viewer, const struct roster *roster, const struct remedies *remedies)
{
    CLEANUP(timing_free) struct timing timing = {0};
    timing_summarise(&viewer->tally, remedies, &timing);
    json_t *processes = json_array();
    for (size_t i = 0; i < roster->count; i++)
        json_array_append_new(processes, process_to_json(&roster->entries[i], &roster->sightings[i]));
    json_auto_t *view = json_pack(
        "{sI sf sb so so so so so}", "samples", (json_int_t)viewer->tally.samples, "seconds",
        (double)(int64_t)(viewer->tally.seconds * 1000) / 1000, "stacks_denied", roster->is_denied,
        "time_split", time_split_to_json(&timing), "hot_lines", hot_lines_to_json(&timing), "bottleneck",
        bottleneck_to_json(&timing), "processes", processes, "stacks", take_stacks(viewer));
    cleanup_free char *json = json_dumps(view, JSON_COMPACT);
    CLEANUP(text_free) struct text line = {0};
    text_printf(&line, "%s\n", json ?: "");
    return control_answer(viewer->socket, &line);
}

void viewer_close(struct viewer *viewer)
{
    /* A child forked meanwhile shares the descriptor. */
    shutdown(viewer->socket, SHUT_RDWR);
    close(viewer->socket);
    tally_free(&viewer->tally);
    json_decref(viewer->stacks);
}
