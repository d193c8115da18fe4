/* What each thread of one process is doing. Private to dump/. */
#pragma once

#include "dump/dump.h"
#include "proc/python/stacks.h"
#include "proc/thread_state.h"

enum snapshot_gap { GAP_NONE, GAP_NO_ACCESS, GAP_NO_ANSWER, GAP_UNKNOWN_PYTHON };

struct snapshot {
    struct threads threads; /* the main one first */
    struct python_stacks stacks;
    enum snapshot_gap gap; /* why there may be stacks that are missing */
};

/* Waits two seconds at most. If that is not enough, the snapshot has only what threads_read() gives. */
void snapshot_take(pid_t pid, bool with_stacks, struct snapshot *snapshot);
/* The Python stack of a thread, or NULL. */
const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread);
void snapshot_free(struct snapshot *snapshot);

/* process_text.c */

/* Appends what the main thread does, then lines for its stack and for the other threads. The text holds no
 * pid or thread id, so that identical workers get identical text and can be folded. */
void describe_process(const struct snapshot *snapshot, struct text *out);
/* "train.py:7" */
void append_place(struct text *out, const struct python_frame *frame);

/* findings.c */

/* Looks for trouble in one live process and its children. Call it for the main process first. */
void findings_add(const struct process *process, const struct snapshot *snapshot, struct processes children,
                  struct dump *dump);
