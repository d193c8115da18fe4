#include "verdict/gpus.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "verdict/explanation.h"

#include <math.h>

/* A healthy driver answers well within this. */
#define OVERDUE_MS (5 * SECOND_MS)
/* NCCL may wait half an hour for a rank whose GPU has failed. */
#define LONGEST_FALL_MS HOUR_MS

enum { HOLDERS_SHOWN = 8, FEWEST_LOOKS = 5 };

bool gpu_fault_explains(const struct gpu_evidence *gpus, int64_t at_ms)
{
    const struct gpu_fault *fault = &gpus->fault;
    const int64_t reach_ms = fault->is_guess ? MINUTE_MS : fault->is_lasting ? NEVER : LONGEST_FALL_MS;
    return fault->seen && at_ms - fault->at_ms < reach_ms;
}

void describe_gpu_fault(const struct gpu_fault *fault, struct text *line)
{
    text_printf(line, "GPU %u %s", fault->card.index, fault->card.name[0] ? "(" : "");
    text_append_printable(line, fault->card.name);
    text_printf(line, "%s%s", fault->card.name[0] ? ") " : "", fault->what);
}

/* Only the job was told of the fault, and CUDA's message does not say which GPU has it. */
static void name_suspects(const struct evidence *evidence, struct explanation *explanation)
{
    CLEANUP(numbers_free) struct numbers indices = {0};
    for (size_t i = 0; i < evidence->gpus.uses.count; i++)
        numbers_add(&indices, evidence->gpus.uses.items[i].card.index);
    text_printf(&explanation->summary, "CUDA reported a hardware error%s",
                indices.count > 1   ? " on one of "
                : indices.count > 0 ? " on "
                                    : "");
    numbers_describe(&indices, "GPU", &explanation->summary);
    text_printf(&explanation->evidence, "  ");
    text_append_printable(&explanation->evidence, evidence->error.message);
    text_printf(&explanation->evidence, "\n");
}

static void name_faulty_gpu(const struct gpu_fault *fault, struct explanation *explanation)
{
    describe_gpu_fault(fault, &explanation->summary);
    text_printf(&explanation->evidence, "  This was noticed after %s%s", format_duration(fault->at_ms).text,
                fault->card.uuid[0] ? ", on " : "");
    text_append_printable(&explanation->evidence, fault->card.uuid);
    text_printf(&explanation->evidence, ".\n");
}

void explain_gpu_fault(const struct facts *facts, struct explanation *explanation)
{
    const struct gpu_fault *fault = &facts->evidence->gpus.fault;
    if (fault->seen)
        name_faulty_gpu(fault, explanation);
    else
        name_suspects(facts->evidence, explanation);
    text_printf(
        &explanation->advice,
        "  This is probably the hardware or its driver, and not your code. Run on another GPU or node, and\n"
        "  tell the administrator: `dmesg` has the details, and %s.\n",
        fault->is_lasting ? "the GPU needs a reset or a reboot" : "the GPU may need a reset");
}

static void describe_ranks(const struct gpu_survey *live, uint32_t index, struct text *line)
{
    size_t shown = 0;
    for (size_t i = 0; i < live->holders.count && shown < HOLDERS_SHOWN; i++) {
        const struct gpu_holder *holder = &live->holders.items[i];
        if (holder->gpu == index && holder->in_job && holder->rank != NO_RANK && holder->memory > 0)
            text_printf(line, "%srank %d: %s", shown++ > 0 ? ", " : " (", holder->rank,
                        format_size(holder->memory).text);
    }
    text_printf(line, "%s", shown > 0 ? ")" : "");
}

static void describe_use(const struct gpu_evidence *gpus, const struct gpu_use *use, bool is_stalled,
                         struct text *line)
{
    const struct gpu *card = &use->card;
    text_printf(line, "  GPU %u: ", card->index);
    if (use->own > 0)
        text_printf(line, "the job holds %s", format_size(use->own).text);
    else
        text_printf(line, "the job's memory is unknown");
    if (card->total > 0 && use->own == 0)
        text_printf(line, "; the whole card has %s", format_size(card->used).text);
    if (card->total > 0)
        text_printf(line, " of %s%s", format_size(card->total).text, use->own > 0 ? "" : " in use");
    describe_ranks(&gpus->live, card->index, line);
    if (!isnan(card->busy))
        text_printf(line, "; %.0f%% busy%s", card->busy * 100,
                    !is_stalled         ? ""
                    : card->busy < 0.05 ? ", so it sits idle"
                    : card->busy > 0.9  ? ", as when it spins in a wait or a kernel that never ends"
                                        : "");
    text_printf(line, "\n");
}

/* False if the driver answers as it should. */
static bool describe_driver(const struct gpu_evidence *gpus, int64_t at_ms, struct text *line)
{
    if (gpus->asked_ms > 0 && at_ms - gpus->asked_ms >= OVERDUE_MS)
        text_printf(line, "the GPU driver has not answered for %s, so it is probably wedged: look at `dmesg`",
                    format_duration(at_ms - gpus->asked_ms).text);
    else if (gpus->failure.state != DRIVER_NOT_ASKED)
        gpu_survey_explain(&gpus->failure, line);
    return line->length > 0;
}

void describe_gpus(const struct gpu_evidence *gpus, int64_t at_ms, bool is_stalled, struct text *lines)
{
    CLEANUP(text_free) struct text driver = {0};
    if (describe_driver(gpus, at_ms, &driver))
        text_printf(lines, "  GPUs: %s\n", driver.data);
    /* At a stall's end the job has left its GPUs, so there the last look that found it counts. */
    for (size_t i = 0; i < gpus->uses.count; i++)
        if (gpus->uses.items[i].is_current || is_stalled)
            describe_use(gpus, &gpus->uses.items[i], is_stalled, lines);
}

static void note_use(const struct gpu_use *use, bool has_failed, struct strings *notes)
{
    const uint32_t index = use->card.index;
    if (has_failed && use->bad_access.number != 0)
        add_note(
            notes,
            "GPU %u logged Xid %u (%s), which is usually the job's own bad access and no fault of the GPU",
            index, use->bad_access.number, use->bad_access.meaning);
    if (use->looks >= FEWEST_LOOKS && use->throttled_ms > use->watched_ms / 4)
        add_note(
            notes,
            "GPU %u was slowed by heat or by its hardware for %.0f%% of the time; check its cooling and its "
            "power supply",
            index, 100 * (double)use->throttled_ms / (double)use->watched_ms);
    if (use->lingering > 0)
        add_note(notes,
                 "%s on GPU %u has not come back since the job ended; `trainbox doctor` shows who holds it",
                 format_size(use->lingering).text, index);
}

void note_gpus(const struct facts *facts, struct verdict *verdict)
{
    const struct gpu_evidence *gpus = &facts->evidence->gpus;
    const bool has_failed = verdict->cause != CAUSE_OK && verdict->cause != CAUSE_STOPPED;
    CLEANUP(text_free) struct text fault = {0}, driver = {0};
    if (gpus->fault.seen && verdict->cause != CAUSE_GPU_FAULT) {
        describe_gpu_fault(&gpus->fault, &fault);
        add_note(&verdict->notes, "GPU fault after %s: %s", format_duration(gpus->fault.at_ms).text,
                 fault.data);
    }
    /* A missing nvidia-smi does the job no harm, and a stall's message has already told of the driver. */
    const enum driver_state state = gpus->failure.state;
    if (has_failed && facts->ending->reason != END_STALL && state != DRIVER_NO_PROGRAM &&
        describe_driver(gpus, facts->ending->all_gone_ms, &driver))
        add_note(&verdict->notes, "%s", driver.data);
    for (size_t i = 0; i < gpus->uses.count; i++)
        note_use(&gpus->uses.items[i], has_failed, &verdict->notes);
}
