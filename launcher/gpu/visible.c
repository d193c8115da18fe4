#include "gpu/visible.h"

#include "base/cleanup.h"

#include <stdio.h>

bool visible_gpu_has_uuid(const struct visible_gpu *visible, const char *word)
{
    return visible->gpu ? strlen(word) > strlen("GPU-") && starts_with(visible->gpu->uuid, word)
                        : equal(visible->word, word);
}

static const struct visible_gpu *find(const struct visible_gpus *among, const char *word)
{
    uint64_t ordinal = 0;
    const bool is_number = parse_uint64(word, &ordinal);
    for (size_t i = 0; i < among->count; i++)
        if (is_number ? among->items[i].ordinal == ordinal : visible_gpu_has_uuid(&among->items[i], word))
            return &among->items[i];
    return NULL;
}

/* As in CUDA, the list ends at the first word that names no GPU. */
static void narrow(struct visible_gpus *visible, const char *list)
{
    const struct visible_gpus before = *visible;
    cleanup_free char *copy = xstrdup(list);
    visible->count = 0;
    for (char *rest = copy, *word; visible->count < MOST_GPUS && (word = strsep(&rest, ","));) {
        word += strspn(word, " ");
        const struct visible_gpu *found = find(&before, word);
        if (!found && !starts_with(word, "MIG-"))
            return;
        struct visible_gpu *kept = &visible->items[visible->count];
        *kept = (struct visible_gpu){.gpu = found ? found->gpu : NULL, .ordinal = (uint32_t)visible->count++};
        snprintf(kept->word, sizeof kept->word, "%s", word);
    }
}

/* On AMD, ROCR_VISIBLE_DEVICES comes first, and the numbers in the other two count what it leaves. */
void gpus_visible(const struct gpu_survey *survey, const struct gpu_filter *filter,
                  struct visible_gpus *visible)
{
    const char *list = survey->is_amd && filter->hip ? filter->hip : filter->cuda;
    visible->count = survey->gpus.count;
    visible->were_listed = list != NULL;
    for (size_t i = 0; i < visible->count; i++)
        visible->items[i] =
            (struct visible_gpu){.gpu = &survey->gpus.items[i], .ordinal = survey->gpus.items[i].index};
    if (survey->is_amd && filter->rocr)
        narrow(visible, filter->rocr);
    for (size_t i = 0; i < visible->count; i++)
        snprintf(visible->items[i].word, sizeof visible->items[i].word, "%u", visible->items[i].ordinal);
    if (list)
        narrow(visible, list);
}
