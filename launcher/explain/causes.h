/* The words for each cause. Each function appends to the summary what happened, after "CAUSE after 3m12s: ",
 * and adds its evidence and advice. */
#pragma once

#include "explain/verdict.h"

enum memory_shape { SHAPE_SPIKE, SHAPE_LEAK, SHAPE_UNSHARING, SHAPE_SHARED, SHAPE_CROWDED, SHAPE_LEVEL };

/* How memory came to run out at `at_ms`. */
enum memory_shape memory_shape(const struct memory_history *history, int64_t at_ms);

/* "the kernel killed python (pid 4242) at the 30 GiB limit" */
void describe_oom_kill(const struct oom_evidence *oom, struct text *line);
/* A warning that memory will run out in `left_ms`. */
void explain_forecast(const struct settings *settings, const struct memory_history *history, int64_t left_ms,
                      struct explanation *explanation);

void explain_out_of_memory(const struct facts *facts, struct explanation *explanation);
void explain_shm_full(const struct facts *facts, struct explanation *explanation);
void explain_pids_limit(const struct facts *facts, struct explanation *explanation);
void explain_open_files_limit(const struct facts *facts, struct explanation *explanation);
void explain_crash(int signal, struct explanation *explanation);
void explain_kill(int signal, struct explanation *explanation);

/* These add a line to `notes` where there is something to say. */
void note_throttling(const struct facts *facts, bool failed, struct strings *notes);
void note_leftovers(const struct leftovers *leftovers, struct strings *notes);

/* "python (pid 4242)" */
void name_process(const struct process *process, struct text *line);
