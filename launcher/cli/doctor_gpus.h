/* The part of `trainbox doctor` that lists the GPUs, and who holds memory on them. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* Starts as {0}. The first three are as for any feature. */
struct gpu_finding {
    const char *mechanism;
    struct text why;
    const char *fix;
    struct text lines; /* what follows them in the text */
    json_t *fields;    /* and in JSON */
};

void doctor_examine_gpus(struct gpu_finding *finding);
