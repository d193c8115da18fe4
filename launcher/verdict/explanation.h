/* Putting a verdict, or a warning that foresees one, into words. */
#pragma once

#include "verdict/verdict.h"

/* The cause for what ran out shortly before the job stalled, or else CAUSE_STALLED. */
enum cause find_stall_shortage(const struct evidence *evidence);
/* Whether the job died of a signal that someone meant for it, or of a closed pipe. That needs no
 * explanation. */
bool was_ended_on_purpose(const struct ending *ending);

/* The signal of a fault in native code that the job, or a process behind it, died of; or 0. */
int crash_signal(const struct facts *facts);
/* Whether the job was probably refused a process or thread under `ulimit -u`. */
bool reached_user_tasks(const struct evidence *evidence);

/* Zombies are not among them. */
size_t count_unkillable(const struct ending *ending);

/* These fill in the explanation and the notes of a verdict that has been reached. */
void verdict_explain(const struct facts *facts, struct verdict *verdict);
void verdict_add_stacks(const struct facts *facts, struct verdict *verdict);
void verdict_add_notes(const struct facts *facts, struct verdict *verdict);
void add_note(struct strings *notes, const char *format, ...) PRINTF_LIKE(2);

/* Appends the job's own error to the summary, and adds its cure. */
void explain_error(const struct facts *facts, struct explanation *explanation);
/* How to raise the hard limit on locked memory. */
const char *memlock_fix(enum privilege privilege);

/* shortages.c */

/* "out of memory", or NULL for a cause that is no shortage. */
const char *shortage_title(enum cause cause);
/* Appends what happened to the summary, and adds evidence and advice. */
void explain_shortage(const struct facts *facts, enum cause cause, struct explanation *explanation);
/* Appends a warning that a disk will be full in `left_ms`. */
void explain_disk_forecast(const struct disk_space *disk, int64_t left_ms, struct text *lines);

/* out_of_memory.c */

/* Appends a line on huge pages that held `bytes` and were mostly empty. */
void advise_thp_off(uint64_t bytes, struct text *advice);
/* Appends where to look for what is kept from every step, in these frameworks. */
void advise_on_leak(unsigned frameworks, struct text *advice);

enum memory_shape {
    SHAPE_SPIKE,
    SHAPE_LEAK,
    SHAPE_CLIMB, /* too brief or uneven to tell a leak from loading */
    SHAPE_UNSHARING,
    SHAPE_SHARED,
    SHAPE_CROWDED,
    SHAPE_LEVEL
};

/* How memory came to run out at `at_ms`. */
enum memory_shape memory_shape(const struct memory_history *history, int64_t at_ms);

/* Whether the stacks show a job that has only been loading, and not for long: it is in a known loader, or in
 * a loop that will end in time. That needs no forecast. */
bool is_briefly_loading(const struct memory_history *history);
/* Who ran out, and where, as far as that is known. */
struct job_error out_of_memory_error(const struct evidence *evidence);

/* "out of memory after 3m12s: the kernel killed python (pid 4242) at the 30 GiB limit" */
void describe_oom_kill(const struct oom_evidence *oom, struct text *line);
/* A warning that memory will run out in `left_ms`. */
void explain_forecast(const struct facts *facts, const struct memory_history *history, int64_t left_ms,
                      struct explanation *explanation);

/* Appends what happened to a summary that ends "out of memory after 3m12s: ", and adds evidence and
 * advice. */
void explain_out_of_memory(const struct facts *facts, struct explanation *explanation);
