/* What each thread of one process is doing. Private to dump/. */
#pragma once

#include "dump/dump.h"
#include "proc/python/interpreter.h"

enum snapshot_gap { GAP_NONE, GAP_NO_ACCESS, GAP_NO_ANSWER, GAP_UNKNOWN_PYTHON, GAP_TOO_MANY, GAP_NO_TIME };

struct snapshot {
    struct threads threads; /* the main one first */
    struct python_stacks stacks;
    struct native_stacks native;
    struct strings awaited; /* printable: what each of the first few threads waits for, or "" */
    enum snapshot_gap gap;  /* why there may be stacks that are missing */
};

/* Waits two seconds at most. If that is not enough, the snapshot has only what threads_read() gives. */
void snapshot_take(pid_t pid, bool with_stacks, struct snapshot *snapshot);
/* In brief, it passes over the threads that sleep and run no Python: those are the libraries' idle pools. */
void snapshot_add_native(enum dump_form form, struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* These take a thread of the snapshot, or NULL, and give NULL if they have nothing. */
const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread);
const struct native_stack *native_stack_of(const struct snapshot *snapshot, const struct thread *thread);
const char *awaited_by(const struct snapshot *snapshot, const struct thread *thread);

/* One process of a dump. */
struct subject {
    const struct process *process;
    const struct member *member; /* NULL for a zombie */
    pid_t own_pid;               /* as the job knows it */
    struct snapshot snapshot;
};

pid_t own_pid_of(pid_t pid);

/* awaited.c: appends the locked file and its holder, the peer, the child or the prompt, where that is known.
 * `stack` may be NULL. It may block. */
void describe_awaited(pid_t pid, const struct thread *thread, const struct python_stack *stack,
                      const struct interpreter *interpreter, struct text *out);

/* process_text.c */

/* Appends what the main thread does, then lines for its stack and for the other threads. The text holds no
 * pid or thread id of the process's own, so that identical workers get identical text and can be folded. */
void describe_process(const struct snapshot *snapshot, enum dump_form form, struct text *out);
/* "waiting to read from a pipe" */
void append_activity(struct text *out, const struct thread *thread);
/* "train.py:7" */
void append_place(struct text *out, const struct python_frame *frame);
/* "python (pid 7, outside 4242)": first as the job's own log shows it. */
void name_as_in_job(const struct process *process, struct text *out);
/* NULL for GAP_NONE. */
const char *describe_gap(enum snapshot_gap gap);

/* findings.c: looks for trouble in one live process and its children. */
void findings_add(const struct subject *subject, struct processes children, struct dump *dump);

/* json.c */
json_t *subject_to_json(const struct subject *subject);
