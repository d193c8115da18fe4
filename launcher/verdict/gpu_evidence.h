/* What was seen of the GPUs during one attempt, and how surveys add to it. Pure. Times are since the job
 * started. */
#pragma once

#include "base/ranges.h"
#include "gpu/visible.h"
#include "gpu/xid.h"
#include "verdict/trend.h"

/* One GPU that the job used. */
struct gpu_use {
    struct gpu card; /* at the last look that could read it */
    bool is_current; /* the last look found the job on it */
    /* The driver's pids match none of the job's, as in some containers. The job can see this GPU, and someone
     * unknown uses it. */
    bool is_guess;
    uint64_t own;       /* when the job was last seen on it; 0 if unknown */
    uint64_t unowned;   /* see gpu_unowned_memory(), at that time */
    uint64_t lingering; /* what did not come back after the end */
    struct trend trend; /* of `own`, or else of the whole card's use */
    struct numbers ranks;
    uint32_t most_processes; /* of the job's, at one time */
    uint32_t looks;
    int64_t seen_ms, span_ms; /* the last look, and the time since the one before */
    int64_t watched_ms, throttled_ms;
    struct xid bad_access; /* the last; its number is 0 if there was none */
};

struct gpu_fault {
    bool seen, is_lasting;
    bool is_guess; /* the job was on no GPU, and this is the one that it would try first */
    int64_t at_ms;
    struct gpu card;
    char what[96]; /* follows the GPU's name in a sentence */
};

/* Starts as {0}, and stays so for a job that opens no GPU. */
struct gpu_evidence {
    bool was_opened, pids_match;
    struct {
        struct gpu_use *items;
        size_t count;
    } uses;
    struct gpu_fault fault;

    struct gpu_survey live;  /* the last that found the job on a GPU */
    struct gpu_survey after; /* once the job was gone */
    /* The index of each GPU that the job can see, by the job's own number for it; or GPU_NO_INDEX. */
    uint32_t visible[MOST_GPUS], visible_count;

    struct gpu_survey failure; /* of the last look, if it failed; it owns nothing */
    int64_t asked_ms;          /* since when the driver has owed an answer, or 0 */
    int64_t answer_ms;         /* how long its last one took */
};

/* Both take over what `survey` owns. For the first, the job's own holders must be marked. */
void gather_gpus(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_filter *filter,
                 struct gpu_survey *survey);
void gather_gpus_after(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_filter *filter,
                       struct gpu_survey *survey);
void gather_xid(struct gpu_evidence *evidence, int64_t at_ms, const struct xid *xid);
void gpu_evidence_free(struct gpu_evidence *evidence);

/* NULL if the job did not use that GPU. */
struct gpu_use *gpu_use_find(const struct gpu_evidence *evidence, uint32_t index);
/* Whether some of the job's memory is still taken. */
bool gpu_memory_lingers(const struct gpu_evidence *evidence);

/* The job's figures at the last look, over all of its GPUs. {0} stands for unknown. */
struct gpu_totals {
    uint64_t memory;
    bool has_busy;
    double busy; /* their mean */
};

struct gpu_totals gpu_totals(const struct gpu_evidence *evidence);
