/* What stands out in a process tree. Shared by the files of this folder alone. */
#pragma once

#include "explain/tree/snapshot.h"
#include "explain/tree/tree.h"

/* Looks at one live process and its children. It is called for the main process first. */
void findings_add(const struct process *process, const struct snapshot *snapshot, struct processes children,
                  struct tree_description *description);

/* "python (pid 42)" */
void append_process(struct text *out, const struct process *process);
/* "train.py:7" */
void append_place(struct text *out, const struct python_frame *frame);
/* The Python stack of a thread, or NULL. */
const struct python_stack *stack_of(const struct snapshot *snapshot, const struct thread *thread);
