/* Choosing the job's GPUs for --gpus, once a run. It only sets variables, so it is no isolation. */
#pragma once

#include "gpu/visible.h"
#include "settings/settings.h"

/* Starts as {0}. */
struct gpu_choice {
    struct strings variables; /* NAME=VALUE, for the job */
    struct gpu_filter filter; /* as the job gets it, with or without --gpus */
    struct {
        int *items;
        size_t count;
    } claims; /* sockets that tell this user's other boxes which GPUs are taken */
};

bool gpus_choose(const struct settings *settings, struct gpu_choice *choice, struct error *err);
void gpu_choice_free(struct gpu_choice *choice);
