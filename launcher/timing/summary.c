#include "timing/summary.h"

#include "base/text.h"

#include <stdlib.h>

enum { FEWEST_SAMPLES = 50 };

/* A colder line is noise. */
#define COLDEST_SHARE 0.02

/* To four places, which is more than the samples can tell. */
static double rounded(double share)
{
    return (double)(int64_t)(share * 1e4 + 0.5) / 1e4;
}

static void find_hot_lines(const struct tally *tally, bool in_worker, struct hot_lines *hot)
{
    const struct line_times lines = tally_lines(tally, (struct line_filter){in_worker, ANY, ANY});
    const struct trainer_time all = tally_total(tally);
    const double total = in_worker ? all.worker_seconds : trainer_seconds(&all);
    for (size_t i = 0; i < lines.count && i < MOST_HOT_LINES; i++) {
        const struct line_time *line = &lines.items[i];
        if (line->seconds >= COLDEST_SHARE * total)
            hot->items[hot->count++] = (struct hot_line){xstrdup(line->file), xstrdup(line->function),
                                                         line->line, rounded(line->seconds / total)};
    }
    free(lines.items);
}

void timing_summarise(const struct tally *tally, const struct remedies *remedies, struct timing *timing)
{
    timing_free(timing);
    timing->is_known = tally_effective_samples(tally) >= FEWEST_SAMPLES;
    if (!timing->is_known)
        return;
    timing->seconds = tally->seconds;
    /* Rounding the running sum, and not each share, keeps the total at 1. */
    const struct trainer_time total = tally_total(tally);
    double sum = 0;
    for (enum part part = 0; part < PART_COUNT; part++) {
        const double before = rounded(sum);
        sum += trainer_share(&total, part);
        timing->split[part] = rounded(rounded(sum) - before);
    }
    find_hot_lines(tally, false, &timing->trainers);
    find_hot_lines(tally, true, &timing->workers);
    timing->bottleneck = bottleneck_find(tally, remedies);
}

static void hot_lines_free(struct hot_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        free(lines->items[i].file);
        free(lines->items[i].function);
    }
}

void timing_free(struct timing *timing)
{
    hot_lines_free(&timing->trainers);
    hot_lines_free(&timing->workers);
    bottleneck_free(&timing->bottleneck);
    *timing = (struct timing){0};
}

json_t *time_split_to_json(const struct timing *timing)
{
    json_t *object = timing->is_known ? json_object() : json_null();
    for (enum part part = 0; timing->is_known && part < PART_COUNT; part++)
        json_object_set_new(object, part_name(part), json_real(timing->split[part]));
    return object;
}

static json_t *lines_to_json(const struct hot_lines *lines)
{
    json_t *array = json_array();
    for (const struct hot_line *line = lines->items; line < lines->items + lines->count; line++)
        json_array_append_new(array, json_pack("{so sI so sf}", "file", json_from_text(line->file), "line",
                                               (json_int_t)line->line, "function",
                                               json_from_text(line->function), "share", line->share));
    return array;
}

json_t *hot_lines_to_json(const struct timing *timing)
{
    return timing->is_known ? json_pack("{so so}", "trainers", lines_to_json(&timing->trainers), "workers",
                                        lines_to_json(&timing->workers))
                            : json_null();
}

json_t *bottleneck_to_json(const struct timing *timing)
{
    const struct bottleneck *found = &timing->bottleneck;
    return found->kind ? json_pack("{so so so}", "kind", json_from_text(found->kind), "evidence",
                                   json_from_text(found->evidence), "change", json_from_text(found->change))
                       : json_null();
}

static char *string(struct field_reader *reader, const json_t *object, const char *key)
{
    return xstrdup(field_string(reader, object, key) ?: "");
}

static void lines_from_json(struct field_reader *reader, const json_t *object, const char *key,
                            struct hot_lines *lines)
{
    const json_t *list = field_list(reader, object, key, JSON_OBJECT);
    for (size_t i = 0; i < json_array_size(list) && i < MOST_HOT_LINES; i++) {
        const json_t *item = json_array_get(list, i);
        lines->items[lines->count++] = (struct hot_line){
            string(reader, item, "file"), string(reader, item, "function"),
            (uint32_t)field_number(reader, item, "line", UINT32_MAX), field_number(reader, item, "share", 1)};
    }
}

void timing_from_json(struct field_reader *reader, const json_t *object, struct timing *timing)
{
    const json_t *split = field_object(reader, object, "time_split");
    if (!split)
        return;
    timing->is_known = true;
    for (enum part part = 0; part < PART_COUNT; part++)
        timing->split[part] = field_number(reader, split, part_name(part), 1);
    const json_t *lines = field_object(reader, object, "hot_lines");
    lines_from_json(reader, lines, "trainers", &timing->trainers);
    lines_from_json(reader, lines, "workers", &timing->workers);
    const json_t *found = field_object(reader, object, "bottleneck");
    if (found)
        timing->bottleneck =
            (struct bottleneck){string(reader, found, "kind"), string(reader, found, "evidence"),
                                string(reader, found, "change")};
}
