/* The machine's GPUs and who holds memory on them, at one moment. NVIDIA's are read through nvidia-smi and
 * AMD's from sysfs. Either can hang with the driver, so a child process does it. Sizes are in bytes. */
#pragma once

#include "proc/roles.h"

enum { MOST_GPUS = 64, MOST_GPU_HOLDERS = 1024 };

enum gpu_health { GPU_HEALTHY, GPU_LOST, GPU_NEEDS_RESET };

#define GPU_NO_INDEX UINT32_MAX

struct gpu {
    uint32_t index;          /* as nvidia-smi or ROCm numbers it; a lost GPU may have GPU_NO_INDEX */
    uint64_t address;        /* see pci_address_find() */
    char uuid[48], name[64]; /* "" if unknown */
    enum gpu_health health;
    uint64_t total, used; /* of the whole card; both 0 if unknown */
    double busy;          /* from 0 to 1, or NAN */
    int64_t ecc_errors;   /* uncorrected ones since the driver was loaded, or -1 */
    bool is_throttled;    /* by heat or by the hardware, and not by its ordinary power cap */
    bool is_partitioned;  /* by MIG */
};

/* A process with memory on one GPU. */
struct gpu_holder {
    uint32_t gpu;    /* its index */
    pid_t pid;       /* as the driver gives it, which in a container may be the host's */
    uint64_t memory; /* 0 if unknown */

    /* From gpu_holders_find(). */
    bool is_visible;
    struct process process;
    /* From gpu_holders_name(). Any bytes; "" if unknown. */
    char user[33], command[81];
    /* Set by whoever knows the job. */
    bool in_job;
    int32_t rank;
};

enum driver_state {
    DRIVER_NOT_ASKED, /* or the question was cancelled */
    DRIVER_ANSWERED,
    DRIVER_NO_PROGRAM, /* nvidia-smi, or its library, is not installed */
    DRIVER_NOT_LOADED,
    DRIVER_MISMATCHED,
    DRIVER_FORBIDDEN,
    DRIVER_NO_GPU,
    DRIVER_SILENT,
    DRIVER_GARBLED,
};

/* Starts as {0}. */
struct gpu_survey {
    enum driver_state state;
    bool is_amd;
    char version[32];    /* of NVIDIA's driver */
    char complaint[121]; /* the first line of an answer that was not understood */
    struct {
        struct gpu *items;
        size_t count;
    } gpus;
    struct gpu_holders {
        struct gpu_holder *items;
        size_t count;
    } holders;
};

/* survey.c */

/* Whether this machine has the device files of a GPU driver. */
bool gpu_devices_exist(void);
/* Gives up after `timeout_ms`, or as soon as the descriptor `cancel` is readable; that may be -1. After three
 * failures in a row it starts no more children, for as long as this process lives. */
void gpu_survey_take(int64_t timeout_ms, int cancel, struct gpu_survey *survey);
/* Appends why a survey has no GPUs, and returns what to do about it. */
const char *gpu_survey_explain(const struct gpu_survey *survey, struct text *why);
/* NULL if it has none with that index. */
const struct gpu *gpu_survey_find(const struct gpu_survey *survey, uint32_t index);
void gpu_survey_free(struct gpu_survey *survey);

/* tables.c: both vendors answer with two tables in nvidia-smi's CSV. These take any text, and change it. */

#define GPU_COLUMNS                                                                                          \
    "index,uuid,pci.bus_id,name,memory.total,memory.used,utilization.gpu,"                                   \
    "ecc.errors.uncorrected.volatile.total"
#define NVIDIA_COLUMNS ",driver_version,clocks_throttle_reasons.active,mig.mode.current"
#define HOLDER_COLUMNS "gpu_uuid,pid,used_gpu_memory"

void gpus_parse(char *text, struct gpu_survey *survey);
/* After gpus_parse(). */
void gpu_holders_parse(char *text, struct gpu_survey *survey);
/* The first "0000:3b:00" in `text`, as a number that is the same however it was written; 0 if there is none.
 */
uint64_t pci_address_find(const char *text);

/* amd.c: each prints a table. */

void amd_print_gpus(int output);
void amd_print_holders(int output);

/* holders.c */

bool process_has_gpu_open(pid_t pid);
/* Looks each holder up in /proc. It never blocks. */
void gpu_holders_find(struct gpu_holders *holders);
/* Adds the user and the command of those that were found. It takes half a second at most. */
void gpu_holders_name(struct gpu_holders *holders);
/* Appends "pid 4242 (alice: python train.py)", as printable text. */
void gpu_holder_describe(const struct gpu_holder *holder, struct text *out);
/* What is in use on that GPU, but not by any process that can be seen from here. */
uint64_t gpu_unowned_memory(const struct gpu_survey *survey, const struct gpu *gpu);

/* Less than this is the driver's own bookkeeping. One CUDA context takes more. */
#define NOTABLE_GPU_MEMORY ((uint64_t)256 << 20)
