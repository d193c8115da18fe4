#include "plan/gpus.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/ranges.h"
#include "plan/host.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Without persistence mode, nvidia-smi first starts each GPU, which takes seconds. */
#define SURVEY_TIMEOUT_MS (30 * SECOND_MS)

enum { MOST_CLAIMS_PER_GPU = 64 };

struct chooser {
    const struct gpu_request *request;
    struct gpu_choice *choice;
    struct visible_gpus usable;
    bool has_faulty;
    struct {
        const struct visible_gpu *items[MOST_GPUS];
        size_t count;
    } taken;
};

static bool is_taken(const struct chooser *chooser, const struct visible_gpu *visible)
{
    for (size_t i = 0; i < chooser->taken.count; i++)
        if (chooser->taken.items[i] == visible)
            return true;
    return false;
}

/* A job takes a while to fill its GPU, so boxes that start together would all find the same one idle. Each
 * therefore binds an abstract address for its GPU: only one can, and the kernel frees it when the box ends.
 * The Nth box on a GPU has turn N. False if another box has this turn. */
static bool claim(struct gpu_choice *choice, const struct visible_gpu *visible, unsigned turn)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "trainbox-gpu/%u/%u/%.64s", geteuid(), turn,
             visible->gpu && visible->gpu->uuid[0] ? visible->gpu->uuid : visible->word);
    cleanup_close int claimed = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (claimed < 0 || bind(claimed, (const struct sockaddr *)&address, sizeof address) < 0)
        return errno != EADDRINUSE || turn == MOST_CLAIMS_PER_GPU;
    LIST_APPEND(&choice->claims, take_descriptor(&claimed));
    return true;
}

/* Sorts the least used GPU first: by memory, in steps that hide the driver's own few MiB, then by how busy it
 * is. */
static int by_use(const void *left, const void *right)
{
    const struct visible_gpu *sides[] = {left, right};
    double use[2] = {0, 0};
    for (size_t i = 0; i < 2; i++)
        if (sides[i]->gpu) {
            const uint64_t steps = sides[i]->gpu->used / NOTABLE_GPU_MEMORY;
            use[i] = (double)steps + (sides[i]->gpu->busy > 0 ? sides[i]->gpu->busy / 2 : 0);
        }
    return use[0] != use[1] ? (use[0] > use[1]) - (use[0] < use[1])
                            : (int)sides[0]->ordinal - (int)sides[1]->ordinal;
}

static bool fail_listing_usable(const struct chooser *chooser, struct error *err)
{
    CLEANUP(numbers_free) struct numbers indices = {0};
    CLEANUP(text_free) struct text list = {0};
    for (size_t i = 0; i < chooser->usable.count; i++)
        if (chooser->usable.items[i].gpu)
            numbers_add(&indices, chooser->usable.items[i].gpu->index);
    numbers_describe(&indices, "GPU", &list);
    if (indices.count < chooser->usable.count)
        text_printf(&list, "%s%zu of MIG's instances", indices.count > 0 ? " and " : "",
                    chooser->usable.count - indices.count);
    return fail_advising(err, "the job can have %s%s%s", list.length > 0 ? "only " : "none",
                         text_string(&list),
                         chooser->has_faulty           ? ", since a GPU is faulty: see `trainbox doctor`"
                         : chooser->usable.were_listed ? ", which is what CUDA_VISIBLE_DEVICES leaves"
                                                       : "");
}

static bool take_least_used(struct chooser *chooser, struct error *err)
{
    const uint32_t wanted = chooser->request->count;
    if (wanted > chooser->usable.count) {
        fail(err, "%u GPU%s too many", wanted, wanted == 1 ? " is" : "s are");
        return fail_listing_usable(chooser, err);
    }
    qsort(chooser->usable.items, chooser->usable.count, sizeof *chooser->usable.items, by_use);
    unsigned turn = 0;
    for (; chooser->taken.count < wanted; turn++)
        for (size_t i = 0; i < chooser->usable.count && chooser->taken.count < wanted; i++)
            if (!is_taken(chooser, &chooser->usable.items[i]) &&
                claim(chooser->choice, &chooser->usable.items[i], turn))
                chooser->taken.items[chooser->taken.count++] = &chooser->usable.items[i];
    if (turn > 1)
        log_warning("--gpus: your other boxes have left too few GPUs, so this job shares with them");
    return true;
}

static const struct visible_gpu *find_device(struct visible_gpus *usable, const char *word)
{
    uint64_t index = 0;
    const bool is_number = parse_uint64(word, &index);
    for (size_t i = 0; i < usable->count; i++) {
        const struct visible_gpu *visible = &usable->items[i];
        if (is_number ? visible->gpu && visible->gpu->index == index : visible_gpu_has_uuid(visible, word))
            return visible;
    }
    /* A survey does not list MIG's instances. If nothing has narrowed the choice, CUDA is left to check. */
    if (!starts_with(word, "MIG-") || usable->were_listed || usable->count == MOST_GPUS)
        return NULL;
    struct visible_gpu *instance = &usable->items[usable->count++];
    *instance = (struct visible_gpu){0};
    snprintf(instance->word, sizeof instance->word, "%s", word);
    return instance;
}

static bool take_listed(struct chooser *chooser, struct error *err)
{
    for (size_t i = 0; i < chooser->request->devices.count; i++) {
        const char *word = chooser->request->devices.items[i];
        const struct visible_gpu *visible = find_device(&chooser->usable, word);
        if (!visible) {
            fail(err, "device %s is not available", word);
            return fail_listing_usable(chooser, err);
        }
        if (is_taken(chooser, visible))
            return fail(err, "device %s is named twice; name each GPU once", word);
        chooser->taken.items[chooser->taken.count++] = visible;
        for (unsigned turn = 0; !claim(chooser->choice, visible, turn); turn++)
            continue;
    }
    return true;
}

static void drop_faulty(struct chooser *chooser)
{
    struct visible_gpus *usable = &chooser->usable;
    size_t kept = 0;
    for (size_t i = 0; i < usable->count; i++)
        if (!usable->items[i].gpu || usable->items[i].gpu->health == GPU_HEALTHY)
            usable->items[kept++] = usable->items[i];
    chooser->has_faulty = kept < usable->count;
    usable->count = kept;
}

/* Returns the value, which lives as long as the choice. */
static const char *set_variable(struct gpu_choice *choice, const char *name, const char *value)
{
    strings_printf(&choice->variables, "%s=%s", name, value);
    return choice->variables.items[choice->variables.count - 1] + strlen(name) + 1;
}

/* Sets CUDA_VISIBLE_DEVICES. It gets numbers where possible, since some tools cannot read a UUID there. But
 * CUDA numbers the GPUs as nvidia-smi does only under CUDA_DEVICE_ORDER=PCI_BUS_ID, and only while none is
 * faulty. If the job inherited a list, we reuse its words and leave CUDA_DEVICE_ORDER alone, so that they
 * cannot come to mean other GPUs. */
static void show_taken(const struct chooser *chooser, bool is_amd)
{
    struct gpu_choice *choice = chooser->choice;
    const bool numbered_by_us = !chooser->usable.were_listed && !is_amd;
    CLEANUP(text_free) struct text list = {0};
    for (size_t i = 0; i < chooser->taken.count; i++) {
        const struct visible_gpu *visible = chooser->taken.items[i];
        text_printf(&list, "%s%s", i > 0 ? "," : "",
                    numbered_by_us && chooser->has_faulty && visible->gpu ? visible->gpu->uuid
                                                                          : visible->word);
    }
    choice->filter.cuda = set_variable(choice, "CUDA_VISIBLE_DEVICES", text_string(&list));
    if (is_amd)
        choice->filter.hip = set_variable(choice, "HIP_VISIBLE_DEVICES", text_string(&list));
    if (numbered_by_us)
        set_variable(choice, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    log_verbose("gpus: CUDA_VISIBLE_DEVICES=%s", text_string(&list));
}

static bool choose(const struct gpu_request *request, struct gpu_choice *choice, struct error *err)
{
    CLEANUP(gpu_survey_free) struct gpu_survey survey = {0};
    gpu_survey_take(SURVEY_TIMEOUT_MS, -1, &survey);
    if (survey.state != DRIVER_ANSWERED) {
        CLEANUP(text_free) struct text why = {0};
        const char *fix = gpu_survey_explain(&survey, &why);
        return fail(err, "%s; %s", text_string(&why), fix);
    }
    if (request->mode == GPUS_ALL)
        return true;
    struct chooser chooser = {.request = request, .choice = choice};
    gpus_visible(&survey, &choice->filter, &chooser.usable);
    drop_faulty(&chooser);
    if (!(request->mode == GPUS_COUNTED ? take_least_used : take_listed)(&chooser, err))
        return false;
    show_taken(&chooser, survey.is_amd);
    return true;
}

bool gpus_choose(const struct settings *settings, struct gpu_choice *choice, struct error *err)
{
    const enum gpus_mode mode = settings->gpus.mode;
    choice->filter = (struct gpu_filter){job_variable(settings, "ROCR_VISIBLE_DEVICES"),
                                         job_variable(settings, "HIP_VISIBLE_DEVICES"),
                                         job_variable(settings, "CUDA_VISIBLE_DEVICES")};
    if (mode == GPUS_NONE) {
        choice->filter.cuda = set_variable(choice, "CUDA_VISIBLE_DEVICES", "");
        /* HIP may take an empty list for no list. */
        choice->filter.hip = set_variable(choice, "HIP_VISIBLE_DEVICES", "-1");
    }
    /* `all` changes nothing, so it needs nvidia-smi only to say why there is no GPU. */
    if (mode == GPUS_INHERITED || mode == GPUS_NONE || (mode == GPUS_ALL && gpu_devices_exist()))
        return true;
    return choose(&settings->gpus, choice, err) || fail_within(err, "--gpus");
}

void gpu_choice_free(struct gpu_choice *choice)
{
    for (size_t i = 0; i < choice->claims.count; i++)
        close(choice->claims.items[i]);
    free(choice->claims.items);
    strings_free(&choice->variables);
    *choice = (struct gpu_choice){0};
}
