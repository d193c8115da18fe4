/* What gpu-job needs of a GPU. cuda.cu does it with CUDA, and mock_device.c with the mock driver. Each ends
 * the program if a call fails unexpectedly. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct device_memory {
    uint64_t free, total;
};

/* `ordinal` counts the GPUs that CUDA_VISIBLE_DEVICES leaves. */
void device_open(int ordinal);
int device_count(void);
struct device_memory device_memory(void);
/* False if it does not fit. */
bool device_allocate(uint64_t bytes);
/* Waits, spinning, for a kernel that runs this long. */
void device_spin(int seconds);
/* Runs a kernel that writes to a bad address, and returns CUDA's words for that. */
const char *device_fault(void);
/* Whether a forked child can write to this process's GPU memory. Call it before anything else. */
bool device_share(void);
