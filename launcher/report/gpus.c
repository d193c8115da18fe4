#include "report/report.h"

#include "base/cleanup.h"

#include <stdio.h>
#include <sys/param.h>

#define LARGEST_SIZE 0x1p62
#define LARGEST_SECONDS 1e11

static void free_gpu(struct report_gpu *gpu)
{
    numbers_free(&gpu->ranks);
    timeline_free(&gpu->timeline);
}

/* Keeps them in the order of their indices. */
static struct report_gpu *find_or_add(struct report *report, uint32_t index)
{
    size_t at = 0;
    while (at < report->gpus.count && report->gpus.items[at].index < index)
        at++;
    if (at == report->gpus.count || report->gpus.items[at].index != index) {
        LIST_APPEND(&report->gpus, (struct report_gpu){0});
        struct report_gpu *items = report->gpus.items;
        memmove(&items[at + 1], &items[at], (report->gpus.count - 1 - at) * sizeof *items);
        items[at] = (struct report_gpu){.index = index, .busy = NAN};
    }
    return &report->gpus.items[at];
}

static void add_point(struct report_gpu *gpu, int64_t time_ms, double memory, double busy)
{
    struct timeline_point point = {.time_ms = time_ms};
    point.values[METRIC_GPU_MEMORY] = memory > 0 ? memory : NAN;
    point.values[METRIC_GPU_BUSY] = busy;
    timeline_append(&gpu->timeline, point);
}

static void add_use(struct report_gpu *gpu, int64_t time_ms, const struct gpu_use *use)
{
    const struct gpu *card = &use->card;
    snprintf(gpu->uuid, sizeof gpu->uuid, "%s", card->uuid);
    snprintf(gpu->name, sizeof gpu->name, "%s", card->name);
    gpu->is_guess = use->is_guess;
    gpu->memory_total = MAX(gpu->memory_total, card->total);
    gpu->memory_peak = MAX(gpu->memory_peak, use->own);
    gpu->card_peak = MAX(gpu->card_peak, MAX(card->used, use->own));
    for (size_t i = 0; i < use->ranks.count; i++)
        numbers_add(&gpu->ranks, use->ranks.items[i]);
    if (!isnan(card->busy)) {
        const int64_t weight_ms = MAX(use->span_ms, 1);
        const double before = isnan(gpu->busy) ? 0 : gpu->busy;
        gpu->busy_over_ms += weight_ms;
        gpu->busy = before + (card->busy - before) * (double)weight_ms / (double)gpu->busy_over_ms;
    }
    add_point(gpu, time_ms, (double)(gpu->memory_peak > 0 ? use->own : card->used), card->busy);
}

/* Once the driver has named a process of the job, the GPUs that were only guessed are a neighbour's. */
static void drop_guesses(struct report *report)
{
    size_t kept = 0;
    for (size_t i = 0; i < report->gpus.count; i++)
        if (report->gpus.items[i].is_guess)
            free_gpu(&report->gpus.items[i]);
        else
            report->gpus.items[kept++] = report->gpus.items[i];
    report->gpus.count = kept;
}

void report_add_gpus(struct report *report, int64_t time_ms, const struct gpu_evidence *gpus)
{
    /* An earlier attempt may have shown that pids match, and then nothing needs guessing. */
    const bool pids_match = gpus->pids_match || report->peak[METRIC_GPU_MEMORY] > 0;
    if (pids_match)
        drop_guesses(report);
    for (size_t at = 0; at < gpus->uses.count; at++) {
        const struct gpu_use *use = &gpus->uses.items[at];
        if (use->is_current && !(use->is_guess && pids_match))
            add_use(find_or_add(report, use->card.index), time_ms, use);
    }
    if (gpu_totals(gpus).memory > 0)
        metric_raise(&report->peak[METRIC_GPU_MEMORY], (double)gpu_totals(gpus).memory);
}

void report_free_gpus(struct report *report)
{
    for (size_t i = 0; i < report->gpus.count; i++)
        free_gpu(&report->gpus.items[i]);
    free(report->gpus.items);
}

static json_t *size_to_json(uint64_t bytes)
{
    return bytes > 0 ? json_integer((json_int_t)bytes) : json_null();
}

static json_t *busy_to_json(double busy)
{
    return metric_to_json(&metrics[METRIC_GPU_BUSY], busy);
}

static json_t *identity_to_json(uint32_t index, const char *uuid, const char *name, uint64_t total)
{
    return json_pack("{sI so so so}", "index", (json_int_t)index, "uuid",
                     json_from_text(uuid[0] ? uuid : NULL), "name", json_from_text(name[0] ? name : NULL),
                     "memory_total", size_to_json(total));
}

static json_t *gpu_to_json(const struct report_gpu *gpu)
{
    json_t *ranks = json_array(), *points = json_array();
    for (size_t i = 0; i < gpu->ranks.count; i++)
        json_array_append_new(ranks, json_integer(gpu->ranks.items[i]));
    for (size_t i = 0; i < gpu->timeline.count; i++) {
        const struct timeline_point *point = &gpu->timeline.items[i];
        json_array_append_new(
            points, json_pack("{sf so so}", "time", (double)point->time_ms / 1000, "memory",
                              metric_to_json(&metrics[METRIC_GPU_MEMORY], point->values[METRIC_GPU_MEMORY]),
                              "busy", busy_to_json(point->values[METRIC_GPU_BUSY])));
    }
    json_t *object = identity_to_json(gpu->index, gpu->uuid, gpu->name, gpu->memory_total);
    json_object_update_new(object,
                           json_pack("{so so so so so}", "memory_peak", size_to_json(gpu->memory_peak),
                                     "card_peak", size_to_json(gpu->card_peak), "busy",
                                     busy_to_json(gpu->busy), "ranks", ranks, "timeline", points));
    return object;
}

json_t *report_gpus_to_json(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->gpus.count; i++)
        json_array_append_new(array, gpu_to_json(&report->gpus.items[i]));
    return array;
}

static double read_busy(struct field_reader *reader, const json_t *object)
{
    return field_get(object, "busy") ? field_number(reader, object, "busy", 1) : NAN;
}

static void read_gpu(struct field_reader *reader, const json_t *object, struct report_gpu *gpu)
{
    snprintf(gpu->uuid, sizeof gpu->uuid, "%s", field_string(reader, object, "uuid") ?: "");
    snprintf(gpu->name, sizeof gpu->name, "%s", field_string(reader, object, "name") ?: "");
    gpu->memory_total = (uint64_t)field_number(reader, object, "memory_total", LARGEST_SIZE);
    gpu->memory_peak = (uint64_t)field_number(reader, object, "memory_peak", LARGEST_SIZE);
    gpu->card_peak = (uint64_t)field_number(reader, object, "card_peak", LARGEST_SIZE);
    gpu->busy = read_busy(reader, object);
    const json_t *ranks = field_get(object, "ranks");
    for (size_t i = 0; i < json_array_size(ranks) && i < MOST_GPU_HOLDERS; i++)
        numbers_add(&gpu->ranks, (uint32_t)json_integer_value(json_array_get(ranks, i)));
    const json_t *points = field_list(reader, object, "timeline", JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        add_point(gpu, (int64_t)(field_number(reader, point, "time", LARGEST_SECONDS) * 1000 + 0.5),
                  field_number(reader, point, "memory", LARGEST_SIZE), read_busy(reader, point));
    }
}

void report_gpus_from_json(struct field_reader *reader, const json_t *root, struct report *report)
{
    const json_t *list = field_list(reader, root, "gpus", JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(list) && i < MOST_GPUS; i++) {
        const json_t *object = json_array_get(list, i);
        read_gpu(reader, object,
                 find_or_add(report, (uint32_t)field_number(reader, object, "index", INT32_MAX)));
    }
}

void report_describe_gpu(const struct report *report, size_t which, struct text *text)
{
    const struct report_gpu *gpu = &report->gpus.items[which];
    text_printf(text, "%s%s", gpu->name[0] ? gpu->name : "unnamed", gpu->ranks.count > 0 ? "; " : "");
    numbers_describe(&gpu->ranks, "rank", text);
    if (gpu->memory_peak > 0 || gpu->card_peak > 0)
        text_printf(text, gpu->memory_peak > 0 ? "; peak %s" : "; the whole card's peak %s",
                    format_size(gpu->memory_peak ?: gpu->card_peak).text);
    if (gpu->memory_total > 0 && gpu->card_peak > 0)
        text_printf(text, " of %s", format_size(gpu->memory_total).text);
    if (!isnan(gpu->busy))
        text_printf(text, "; %.0f%% busy on average", gpu->busy * 100);
}

static json_t *holders_to_json(const struct gpu_holders *holders, uint32_t index)
{
    json_t *array = json_array();
    for (size_t at = 0; at < holders->count; at++) {
        const struct gpu_holder *holder = &holders->items[at];
        if (holder->gpu == index && holder->in_job)
            json_array_append_new(
                array, json_pack("{si so so}", "outer_pid", holder->pid, "rank",
                                 holder->rank == NO_RANK ? json_null() : json_integer(holder->rank), "memory",
                                 size_to_json(holder->memory)));
    }
    return array;
}

json_t *gpus_now_to_json(const struct gpu_evidence *gpus)
{
    json_t *array = json_array();
    for (size_t at = 0; at < gpus->uses.count; at++) {
        const struct gpu_use *use = &gpus->uses.items[at];
        const struct gpu *card = &use->card;
        if (!use->is_current)
            continue;
        json_t *object = identity_to_json(card->index, card->uuid, card->name, card->total);
        json_object_update_new(object,
                               json_pack("{so so so so}", "memory", size_to_json(use->own), "card_memory",
                                         size_to_json(card->used), "busy", busy_to_json(card->busy),
                                         "processes", holders_to_json(&gpus->live.holders, card->index)));
        json_array_append_new(array, object);
    }
    return array;
}
