#include "verdict/gpu_evidence.h"

#include "base/amount.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct gpu_use *gpu_use_find(const struct gpu_evidence *evidence, uint32_t index)
{
    for (size_t i = 0; i < evidence->uses.count; i++)
        if (evidence->uses.items[i].card.index == index)
            return &evidence->uses.items[i];
    return NULL;
}

/* The holder with that pid in the last live survey, or NULL. */
static const struct gpu_holder *find_holder(const struct gpu_evidence *evidence, pid_t pid)
{
    for (size_t i = 0; i < evidence->live.holders.count; i++)
        if (evidence->live.holders.items[i].pid == pid)
            return &evidence->live.holders.items[i];
    return NULL;
}

/* The first fault stays, since later ones tend to follow from it. One that the job survived long ago must not
 * hide a new one, though. */
static void note_fault(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu *card, bool is_lasting,
                       const char *what)
{
    enum { AFTERMATH_MS = 60000 };
    struct gpu_fault *fault = &evidence->fault;
    if (!fault->seen || (!fault->is_lasting && at_ms - fault->at_ms > AFTERMATH_MS)) {
        *fault = (struct gpu_fault){
            .seen = true, .is_guess = evidence->uses.count == 0, .at_ms = at_ms, .card = *card};
        snprintf(fault->what, sizeof fault->what, "%s", what);
    }
    fault->is_lasting |= is_lasting;
}

static void check_health(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu *before,
                         const struct gpu *now)
{
    char errors[64];
    const int64_t new_errors = before->ecc_errors >= 0 ? now->ecc_errors - before->ecc_errors : 0;
    snprintf(errors, sizeof errors, "had %" PRId64 " new uncorrected ECC error%s", new_errors,
             new_errors == 1 ? "" : "s");
    if (now->health != GPU_HEALTHY)
        note_fault(evidence, at_ms, before, true, now->health == GPU_LOST ? "is lost" : "needs a reset");
    else if (new_errors > 0)
        note_fault(evidence, at_ms, before, false, errors);
}

/* A lost GPU may be known only by its address, or only by its index. */
static bool is_same_gpu(const struct gpu *a, const struct gpu *b)
{
    return a->index != GPU_NO_INDEX && b->index != GPU_NO_INDEX ? a->index == b->index
                                                                : a->address == b->address;
}

/* A job that has not been seen on any GPU probably tried the first. */
static void check_all(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_survey *survey)
{
    for (size_t at = 0; at < survey->gpus.count; at++) {
        const struct gpu *gpu = &survey->gpus.items[at];
        for (size_t i = 0; i < evidence->uses.count; i++) {
            struct gpu *card = &evidence->uses.items[i].card;
            if (is_same_gpu(card, gpu)) {
                check_health(evidence, at_ms, card, gpu);
                card->ecc_errors = MAX(card->ecc_errors, gpu->ecc_errors);
            }
        }
        if (evidence->uses.count == 0 && evidence->visible_count > 0 && gpu->index != GPU_NO_INDEX &&
            gpu->index == evidence->visible[0])
            check_health(evidence, at_ms, gpu, gpu);
    }
}

static void note_visible(struct gpu_evidence *evidence, const struct gpu_filter *filter,
                         const struct gpu_survey *survey)
{
    struct visible_gpus visible;
    gpus_visible(survey, filter, &visible);
    for (size_t i = 0; i < visible.count && visible.items[i].ordinal < MOST_GPUS; i++) {
        while (evidence->visible_count <= visible.items[i].ordinal)
            evidence->visible[evidence->visible_count++] = GPU_NO_INDEX;
        if (visible.items[i].gpu)
            evidence->visible[visible.items[i].ordinal] = visible.items[i].gpu->index;
    }
}

/* False if the survey failed. */
static bool take_answer(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_filter *filter,
                        const struct gpu_survey *survey)
{
    if (survey->state != DRIVER_NOT_ASKED)
        evidence->failure = survey->state == DRIVER_ANSWERED ? (struct gpu_survey){0} : *survey;
    if (evidence->failure.state != DRIVER_SILENT)
        evidence->asked_ms = 0;
    if (survey->state != DRIVER_ANSWERED)
        return false;
    if (evidence->visible_count == 0)
        note_visible(evidence, filter, survey);
    check_all(evidence, at_ms, survey);
    return true;
}

static void forget_uses(struct gpu_evidence *evidence)
{
    for (size_t i = 0; i < evidence->uses.count; i++)
        numbers_free(&evidence->uses.items[i].ranks);
    evidence->uses.count = 0;
}

static bool is_visible(const struct gpu_evidence *evidence, const struct gpu *gpu)
{
    for (size_t i = 0; i < evidence->visible_count; i++)
        if (evidence->visible[i] == gpu->index)
            return true;
    return false;
}

static bool is_jobs_on(const struct gpu_holder *holder, const struct gpu *gpu)
{
    return holder->in_job && holder->gpu == gpu->index;
}

/* Returns whether the job is on this GPU. */
static bool take_use(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_survey *survey,
                     const struct gpu *gpu)
{
    const struct gpu_holders *holders = &survey->holders;
    const uint64_t unowned = gpu_unowned_memory(survey, gpu);
    uint64_t own = 0;
    uint32_t processes = 0;
    for (size_t i = 0; i < holders->count; i++)
        if (is_jobs_on(&holders->items[i], gpu)) {
            own += holders->items[i].memory;
            processes++;
        }
    const bool is_guess = !evidence->pids_match && is_visible(evidence, gpu) && unowned >= NOTABLE_GPU_MEMORY;
    if (processes == 0 && !is_guess)
        return false;

    if (!gpu_use_find(evidence, gpu->index))
        LIST_APPEND(&evidence->uses,
                    ((struct gpu_use){.card = *gpu, .is_guess = is_guess, .seen_ms = at_ms}));
    struct gpu_use *use = gpu_use_find(evidence, gpu->index);
    const int64_t ecc_errors = MAX(use->card.ecc_errors, gpu->ecc_errors);
    use->card = *gpu;
    use->card.ecc_errors = ecc_errors; /* a look that cannot read them must not lose the count */
    use->is_current = true;
    use->own = own;
    use->unowned = unowned;
    use->most_processes = MAX(use->most_processes, processes);
    use->looks++;
    use->span_ms = at_ms - use->seen_ms;
    use->seen_ms = at_ms;
    use->watched_ms += use->span_ms;
    use->throttled_ms += gpu->is_throttled ? use->span_ms : 0;
    trend_add(&use->trend, at_ms, own > 0 ? own : gpu->used);
    for (size_t i = 0; i < holders->count; i++)
        if (is_jobs_on(&holders->items[i], gpu) && holders->items[i].rank != NO_RANK)
            numbers_add(&use->ranks, (uint32_t)holders->items[i].rank);
    return true;
}

static void replace_survey(struct gpu_survey *kept, struct gpu_survey *survey)
{
    gpu_survey_free(kept);
    *kept = *survey;
    *survey = (struct gpu_survey){0};
}

void gather_gpus(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_filter *filter,
                 struct gpu_survey *survey)
{
    for (size_t i = 0; i < evidence->uses.count; i++)
        evidence->uses.items[i].is_current = false;
    if (!take_answer(evidence, at_ms, filter, survey))
        return;
    for (size_t i = 0; i < survey->holders.count; i++)
        if (survey->holders.items[i].in_job && !evidence->pids_match) {
            evidence->pids_match = true;
            forget_uses(evidence);
            evidence->fault = (struct gpu_fault){0};
        }
    bool found_job = false;
    for (size_t i = 0; i < survey->gpus.count; i++)
        if (survey->gpus.items[i].health == GPU_HEALTHY)
            found_job |= take_use(evidence, at_ms, survey, &survey->gpus.items[i]);
    if (found_job)
        replace_survey(&evidence->live, survey);
}

/* The memory that the ended job still takes up on a GPU: what its pids hold, or what no longer has an owner.
 * A hidden neighbour's memory has no owner either, so the latter counts only if it is much of what the job
 * had. */
static uint64_t find_lingering(const struct gpu_evidence *evidence, const struct gpu_use *use)
{
    const struct gpu_survey *after = &evidence->after;
    const struct gpu *gpu = gpu_survey_find(after, use->card.index);
    const uint64_t orphaned = gpu ? MIN(excess(gpu_unowned_memory(after, gpu), use->unowned), use->own) : 0;
    uint64_t held = 0;
    for (size_t i = 0; i < after->holders.count; i++)
        held += is_jobs_on(&after->holders.items[i], &use->card) ? after->holders.items[i].memory : 0;
    return MAX(held, orphaned >= MAX(use->own / 2, NOTABLE_GPU_MEMORY) ? orphaned : 0);
}

void gather_gpus_after(struct gpu_evidence *evidence, int64_t at_ms, const struct gpu_filter *filter,
                       struct gpu_survey *survey)
{
    if (!take_answer(evidence, at_ms, filter, survey))
        return;
    for (size_t i = 0; i < survey->holders.count; i++) {
        const struct gpu_holder *earlier = find_holder(evidence, survey->holders.items[i].pid);
        survey->holders.items[i].in_job = earlier && earlier->in_job;
    }
    replace_survey(&evidence->after, survey);
    for (size_t i = 0; i < evidence->uses.count; i++)
        evidence->uses.items[i].lingering = find_lingering(evidence, &evidence->uses.items[i]);
}

void gather_xid(struct gpu_evidence *evidence, int64_t at_ms, const struct xid *xid)
{
    char what[96];
    snprintf(what, sizeof what, "logged Xid %u (%s)", xid->number, xid->meaning);
    const struct gpu_holder *culprit = find_holder(evidence, xid->pid);
    for (size_t i = 0; i < evidence->uses.count; i++) {
        struct gpu_use *use = &evidence->uses.items[i];
        if (use->card.address == xid->address && xid->is_hardware)
            note_fault(evidence, at_ms, &use->card, false, what);
        else if (use->card.address == xid->address && (!culprit || culprit->in_job || use->is_guess))
            use->bad_access = *xid;
    }
}

bool gpu_memory_lingers(const struct gpu_evidence *evidence)
{
    for (size_t i = 0; i < evidence->uses.count; i++)
        if (evidence->uses.items[i].lingering > 0)
            return true;
    return false;
}

struct gpu_totals gpu_totals(const struct gpu_evidence *evidence)
{
    struct gpu_totals totals = {0};
    size_t measured = 0;
    for (size_t i = 0; i < evidence->uses.count; i++) {
        const struct gpu_use *use = &evidence->uses.items[i];
        totals.memory += use->is_current ? use->own : 0;
        if (use->is_current && !isnan(use->card.busy)) {
            totals.has_busy = true;
            totals.busy += (use->card.busy - totals.busy) / (double)++measured;
        }
    }
    return totals;
}

void gpu_evidence_free(struct gpu_evidence *evidence)
{
    forget_uses(evidence);
    free(evidence->uses.items);
    gpu_survey_free(&evidence->live);
    gpu_survey_free(&evidence->after);
    *evidence = (struct gpu_evidence){0};
}
