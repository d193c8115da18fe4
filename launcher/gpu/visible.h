/* Which GPUs a program sees, given the variables that Slurm, Docker or the user set for it. Pure. */
#pragma once

#include "gpu/survey.h"

/* The values of ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES; NULL where unset. */
struct gpu_filter {
    const char *rocr, *hip, *cuda;
};

struct visible_gpu {
    const struct gpu *gpu; /* in the survey; NULL for a MIG instance */
    uint32_t ordinal;      /* the program's number for it: N in "cuda:N" */
    char word[96];         /* what selects it in CUDA_VISIBLE_DEVICES */
};

struct visible_gpus {
    struct visible_gpu items[MOST_GPUS];
    size_t count;
    bool were_listed; /* by CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES */
};

void gpus_visible(const struct gpu_survey *survey, const struct gpu_filter *filter,
                  struct visible_gpus *visible);
/* Whether `word` is the start of its UUID, which is enough for CUDA, or the name of that MIG instance. */
bool visible_gpu_has_uuid(const struct visible_gpu *visible, const char *word);
