/* How a job came to run out of GPU memory: a neighbour, steady growth, fragments, or a jump. */
#include "verdict/gpus.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/format.h"
#include "verdict/errors/known_errors.h"
#include "verdict/explanation.h"

#include <ctype.h>

enum { NEIGHBOURS_SHOWN = 4, SHORTEST_LEAK_MS = 3000 };

/* How long a job may keep its memory after the error, while it shuts down. */
#define DYING_MS (30 * SECOND_MS)

/* What PyTorch's message says. A size that it does not give is 0. */
struct refusal {
    uint64_t wanted, free;
    uint64_t cached; /* reserved by PyTorch, but in no tensor */
    uint32_t ordinal;
};

/* Reads "1.50 GiB" or "512 bytes". */
static uint64_t read_size(const char *text)
{
    static const char *const units[] = {" bytes", " KiB", " MiB", " GiB"};
    char *unit = NULL;
    const double number = isdigit((uint8_t)*text) ? strtod(text, &unit) : 0;
    for (size_t i = 0; unit && number < 1e9 && i < COUNT_OF(units); i++)
        if (starts_with(unit, units[i]))
            return (uint64_t)(number * (double)((uint64_t)1 << 10 * i));
    return 0;
}

static uint64_t size_after(const char *message, const char *words)
{
    const char *at = strstr(message, words);
    return at ? read_size(at + strlen(words)) : 0;
}

static uint64_t size_before(const char *message, const char *words)
{
    const char *at = strstr(message, words);
    for (int spaces = 0; at && at > message && (at[-1] != ' ' || ++spaces < 2);)
        at--;
    return at ? read_size(at) : 0;
}

/* Each second form is that of PyTorch before 2.1. */
static struct refusal read_refusal(const char *message)
{
    const char *gpu = strstr(message, "GPU ");
    return (struct refusal){.wanted = size_after(message, "Tried to allocate "),
                            .free = size_before(message, " is free") ?: size_before(message, " free;"),
                            .cached = size_before(message, " is reserved by PyTorch but unallocated")
                                          ?: excess(size_before(message, " reserved in total"),
                                                    size_before(message, " already allocated")),
                            .ordinal = gpu ? (uint32_t)strtoul(gpu + strlen("GPU "), NULL, 10) : 0};
}

static bool has_rank(const struct gpu_use *use, int32_t rank)
{
    for (size_t i = 0; i < use->ranks.count; i++)
        if (use->ranks.items[i] == (uint32_t)rank)
            return true;
    return false;
}

/* The index of the GPU that ran out. The number in the message is only a hint, since a job may change
 * CUDA_VISIBLE_DEVICES by itself, so a GPU that the failed rank was seen on comes first. */
static uint32_t find_full_gpu(const struct gpu_evidence *gpus, uint32_t ordinal, int32_t rank)
{
    const uint32_t named = ordinal < gpus->visible_count ? gpus->visible[ordinal] : GPU_NO_INDEX;
    uint32_t best = named;
    double best_score = -1;
    for (size_t at = 0; at < gpus->uses.count; at++) {
        const struct gpu_use *use = &gpus->uses.items[at];
        const double score = 4 * has_rank(use, rank) + 2 * (use->card.index == named) +
                             (double)use->card.used / (double)MAX(use->card.total, 1);
        if (score > best_score) {
            best = use->card.index;
            best_score = score;
        }
    }
    return best;
}

struct neighbours {
    const struct gpu_survey *survey;
    uint64_t memory;
};

static bool is_neighbour(const struct gpu_holder *holder, uint32_t index)
{
    return holder->gpu == index && !holder->in_job;
}

/* While the job ran, a holder that could not be seen may have been its own, so only visible ones count. Once
 * the job is gone, all memory that is still in use is the neighbours'. */
static struct neighbours find_neighbours(const struct gpu_evidence *gpus, const struct gpu_use *use,
                                         uint32_t index)
{
    struct neighbours live = {&gpus->live, 0}, after = {&gpus->after, 0};
    const struct gpu_holders *holders = &gpus->live.holders;
    for (size_t i = 0; i < holders->count; i++)
        if (is_neighbour(&holders->items[i], index) && holders->items[i].is_visible)
            live.memory += holders->items[i].memory;
    const struct gpu *gpu = gpu_survey_find(&gpus->after, index);
    after.memory = gpu ? excess(gpu->used, use ? use->lingering : 0) : 0;
    return live.memory > after.memory + NOTABLE_GPU_MEMORY ? live : after;
}

static void list_neighbours(const struct neighbours *neighbours, uint32_t index, struct text *lines)
{
    const struct gpu_holders *holders = &neighbours->survey->holders;
    size_t shown = 0;
    for (size_t i = 0; i < holders->count && shown < NEIGHBOURS_SHOWN; i++) {
        const struct gpu_holder *holder = &holders->items[i];
        if (!is_neighbour(holder, index) || holder->memory < neighbours->memory / 10)
            continue;
        text_printf(lines, "    %s by ", format_size(holder->memory).text);
        gpu_holder_describe(holder, lines);
        text_printf(lines, "\n");
        shown++;
    }
    if (shown == 0)
        text_printf(lines, "    `trainbox doctor`, run outside any container, shows which\n");
}

static void advise_another_gpu(const struct facts *facts, uint32_t full, const struct gpu_survey *survey,
                               struct text *advice)
{
    const struct gpu_evidence *gpus = &facts->evidence->gpus;
    for (size_t at = 0; at < survey->gpus.count; at++) {
        const struct gpu *gpu = &survey->gpus.items[at];
        if (gpu->index == full || gpu->used >= gpu->total / 20 || gpu_use_find(gpus, gpu->index))
            continue;
        text_printf(advice, "  GPU %u is free", gpu->index);
        if (facts->settings->gpus.mode == GPUS_INHERITED && gpus->visible_count == survey->gpus.count)
            text_printf(advice, ": --gpus device=%u takes it, and --gpus N the least used", gpu->index);
        text_printf(advice, ".\n");
        return;
    }
    text_printf(advice, "  No other GPU is free: wait for that memory, or have its owner end the process.\n");
}

/* The history without its end, in which the dying job only kept its memory or gave it back. */
static struct trend before_dying(const struct trend *whole)
{
    struct trend trend = *whole;
    const int64_t end_ms = trend_last(whole).at_ms;
    for (size_t i = trend.count; i-- > 0 && end_ms - whole->points[i].at_ms <= DYING_MS;)
        if (whole->points[i].value >= trend_last(&trend).value)
            trend.count = i + 1;
    return trend;
}

/* The growth that filled the GPU, or {0}. It must have led nearly to the top, give or take what came after
 * the last look, since a slow leak may have been overtaken by a jump. */
static struct growth find_leak(const struct gpu_use *use, const struct refusal *refusal)
{
    const struct trend trend = before_dying(&use->trend);
    const struct growth growth = trend_steady_growth(&trend);
    const uint64_t total = use->card.total, others = use->own > 0 ? excess(use->card.used, use->own) : 0;
    const uint64_t room = excess(total, trend_last(&trend).value + others);
    const bool explains = growth.span_ms >= SHORTEST_LEAK_MS && growth.amount >= total / 10 &&
                          growth.amount > refusal->wanted && room <= total / 5 + growth.amount / 4;
    return explains ? growth : (struct growth){0};
}

static void draw_history(const struct gpu_use *use, struct text *line)
{
    const struct trend trend = before_dying(&use->trend);
    text_printf(line, "  GPU %u  ", use->card.index);
    trend_draw(&trend, use->card.total, line);
    text_printf(line, "  %s last seen with %s of %s", use->own > 0 ? "the job was" : "the whole card was",
                format_size(trend_last(&trend).value).text, format_size(use->card.total).text);
}

/* What is known about the GPU that ran out. */
struct shortfall {
    enum { KIND_UNKNOWN, KIND_NEIGHBOUR, KIND_LEAK, KIND_FRAGMENTS, KIND_JUMP } kind;
    struct refusal refusal;
    const struct gpu *card;    /* or NULL */
    const struct gpu_use *use; /* or NULL */
    struct neighbours neighbours;
    struct growth leak;
};

static struct shortfall examine_gpu(const struct gpu_evidence *gpus, uint32_t index, struct refusal refusal)
{
    const struct gpu_use *use = gpu_use_find(gpus, index);
    const struct gpu *card = use ? &use->card : gpu_survey_find(&gpus->after, index);
    /* Under MIG the card's size, and the users of its other parts, say nothing about the job's part. */
    const uint64_t total = card && !card->is_partitioned ? card->total : 0;
    struct shortfall found = {KIND_UNKNOWN,
                              refusal,
                              card,
                              use,
                              find_neighbours(gpus, use, index),
                              use && total > 0 ? find_leak(use, &refusal) : (struct growth){0}};
    const uint64_t held = found.neighbours.memory;
    if (total > 0 && held >= total / 10 && held > found.leak.amount && refusal.wanted <= refusal.free + held)
        found.kind = KIND_NEIGHBOUR;
    else if (found.leak.amount > 0)
        found.kind = KIND_LEAK;
    else if (refusal.wanted > 0 && refusal.cached >= MAX(refusal.wanted, total > 0 ? total / 20 : GIB))
        found.kind = KIND_FRAGMENTS;
    else if (use && total > 0)
        found.kind = KIND_JUMP;
    return found;
}

static struct shortfall find_shortfall(const struct evidence *evidence)
{
    const struct refusal refusal = read_refusal(evidence->error.message);
    return examine_gpu(&evidence->gpus, find_full_gpu(&evidence->gpus, refusal.ordinal, evidence->error.rank),
                       refusal);
}

bool neighbour_held_gpu_memory(const struct evidence *evidence)
{
    return find_shortfall(evidence).kind == KIND_NEIGHBOUR;
}

static void explain_neighbour(const struct facts *facts, const struct shortfall *found,
                              struct explanation *explanation)
{
    text_printf(&explanation->evidence, "  %s of GPU %u's %s was held outside the job:\n",
                format_size(found->neighbours.memory).text, found->card->index,
                format_size(found->card->total).text);
    list_neighbours(&found->neighbours, found->card->index, &explanation->evidence);
    advise_another_gpu(facts, found->card->index, found->neighbours.survey, &explanation->advice);
    if (facts->evidence->error.known && facts->evidence->error.rank != NO_RANK &&
        !facts->evidence->has_torchrun)
        text_printf(&explanation->advice, "  If that is another rank in a box of its own, the ranks landed "
                                          "on one GPU: give each its own.\n");
}

static void explain_leak(const struct facts *facts, const struct shortfall *found,
                         struct explanation *explanation)
{
    draw_history(found->use, &explanation->evidence);
    text_printf(&explanation->evidence, "; it grew steadily, by %s in %s\n",
                format_size(found->leak.amount).text, format_duration(found->leak.span_ms).text);
    text_printf(&explanation->advice,
                "  Unless the model was still loading, something is probably kept from every step, and a\n"
                "  smaller batch only delays this.\n");
    advise_on_leak(facts->evidence->frameworks, &explanation->advice);
}

static void explain_fragments(const struct facts *facts, const struct shortfall *found,
                              struct explanation *explanation)
{
    text_printf(
        &explanation->evidence,
        "  GPU memory was probably fragmented: PyTorch had %s reserved but unused, and no piece of %s\n",
        format_size(found->refusal.cached).text, format_size(found->refusal.wanted).text);
    text_printf(&explanation->advice, "  %s\n",
                facts->evidence->context.has_expandable_segments
                    ? "Pad batches to a few fixed sizes, so that freed blocks fit again."
                    : "Try -e PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. In a container it can break "
                      "CUDA IPC.");
}

static bool was_nearly_full(const struct gpu_use *use, const struct neighbours *neighbours)
{
    const struct trend trend = before_dying(&use->trend);
    const uint64_t others = use->own > 0 ? neighbours->memory : 0; /* or else the trend includes them */
    return trend_last(&trend).value + others >= use->card.total / 10 * 9;
}

static void explain_jump(const struct shortfall *found, struct text *line)
{
    const uint64_t total = found->card->total, wanted = found->refusal.wanted;
    draw_history(found->use, line);
    text_printf(line, wanted > total / 10 || !was_nearly_full(found->use, &found->neighbours)
                          ? "; then its need jumped"
                          : "; it was nearly full already");
    if (wanted > 0)
        text_printf(line, ", and %s did not fit", format_size(wanted).text);
    text_printf(line, "\n");
}

static void mention_crowding(const struct gpu_evidence *gpus, const struct gpu_use *use,
                             struct explanation *explanation)
{
    if (use->most_processes < 2 || gpus->visible_count < 2)
        return;
    text_printf(&explanation->evidence, "  GPU %u held memory of ", use->card.index);
    if (use->ranks.count > 1)
        numbers_describe(&use->ranks, "rank", &explanation->evidence);
    else
        text_printf(&explanation->evidence, "%u of the job's processes", use->most_processes);
    text_printf(&explanation->evidence, ", though the job has %u GPUs\n", gpus->visible_count);
    text_printf(&explanation->advice,
                "  Have each rank choose its own GPU first, and load checkpoints onto it: in PyTorch,\n"
                "  torch.cuda.set_device(local_rank) and map_location.\n");
}

bool explain_gpu_memory(const struct facts *facts, struct explanation *explanation)
{
    if (!error_is_kind(&facts->evidence->error, "gpu-out-of-memory"))
        return false;
    const struct shortfall found = find_shortfall(facts->evidence);
    if (found.kind == KIND_NEIGHBOUR)
        explain_neighbour(facts, &found, explanation);
    else if (found.kind == KIND_LEAK)
        explain_leak(facts, &found, explanation);
    else if (found.kind == KIND_FRAGMENTS)
        explain_fragments(facts, &found, explanation);
    else if (found.kind == KIND_JUMP)
        explain_jump(&found, &explanation->evidence);
    if (found.use)
        mention_crowding(&facts->evidence->gpus, found.use, explanation);
    return found.kind != KIND_UNKNOWN && found.kind != KIND_JUMP;
}

/* Many healthy jobs fill their GPU, so a full one counts only together with a leak or a neighbour. */
void suspect_gpu_memory(const struct facts *facts, struct explanation *explanation)
{
    const struct gpu_evidence *gpus = &facts->evidence->gpus;
    for (size_t i = 0; i < gpus->uses.count; i++) {
        const struct gpu_use *use = &gpus->uses.items[i];
        const struct shortfall found = examine_gpu(gpus, use->card.index, (struct refusal){0});
        if ((found.kind != KIND_LEAK && found.kind != KIND_NEIGHBOUR) ||
            !was_nearly_full(use, &found.neighbours))
            continue;
        text_printf(&explanation->summary, "; GPU %u was nearly full, so its memory may have run out",
                    use->card.index);
        (found.kind == KIND_LEAK ? explain_leak : explain_neighbour)(facts, &found, explanation);
        return;
    }
}
