/* The GPUs in a report, and in `trainbox dump --json`. */
#pragma once

#include "base/json.h"
#include "verdict/gpu_evidence.h"

struct report;

/* Adds what the last look found, at `time_ms` on the timeline. */
void report_add_gpus(struct report *report, int64_t time_ms, const struct gpu_evidence *gpus);
void report_free_gpus(struct report *report);

json_t *report_gpus_to_json(const struct report *report);
void report_gpus_from_json(struct field_reader *reader, const json_t *root, struct report *report);
/* "NVIDIA H100; rank 0; peak 71 GiB of 80 GiB; 93% busy", as raw text. */
void report_describe_gpu(const struct report *report, size_t which, struct text *text);

/* The GPUs that the job is on now. */
json_t *gpus_now_to_json(const struct gpu_evidence *gpus);
