/* Putting what was seen of the GPUs into words. */
#pragma once

#include "verdict/verdict.h"

/* gpus.c */

/* Whether a fault of a GPU is probably why the job failed or stalled at `at_ms`. */
bool gpu_fault_explains(const struct gpu_evidence *gpus, int64_t at_ms);
/* "GPU 1 (NVIDIA H100) is lost" */
void describe_gpu_fault(const struct gpu_fault *fault, struct text *line);
/* Appends that to the summary, and adds evidence and advice. */
void explain_gpu_fault(const struct facts *facts, struct explanation *explanation);

/* Appends a line for each GPU that the job is on, and one if the driver does not answer. For a job that has
 * stalled, it also says what their use means. */
void describe_gpus(const struct gpu_evidence *gpus, int64_t at_ms, bool is_stalled, struct text *lines);
void note_gpus(const struct facts *facts, struct verdict *verdict);

/* gpu_memory.c */

/* If the job's error is that it ran out of GPU memory, adds evidence of how. Returns true if it also gave
 * advice that replaces the known error's cure. */
bool explain_gpu_memory(const struct facts *facts, struct explanation *explanation);
/* For a job with that error. */
bool neighbour_held_gpu_memory(const struct evidence *evidence);
/* For a job whose error could not be read, as on a terminal. Says so if the figures alone suggest that one.
 */
void suspect_gpu_memory(const struct facts *facts, struct explanation *explanation);
