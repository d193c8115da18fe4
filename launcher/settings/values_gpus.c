/* Reading --gpus. Which GPUs there are is checked later, in plan/gpus.c. */
#include "settings/values.h"

#include "base/cleanup.h"
#include "settings/spelling.h"
#include "settings/units.h"

enum { MOST_ASKED = 1024 };

static bool add_device(const char *word, struct strings *devices, struct error *err)
{
    static const char uuid_characters[] = "0123456789abcdefABCDEF-/GPUMI";
    uint64_t index = 0;
    const bool is_uuid = (starts_with(word, "GPU-") || starts_with(word, "MIG-")) &&
                         strlen(word) > strlen("GPU-") && strlen(word) < 96 &&
                         word[strspn(word, uuid_characters)] == '\0';
    if (!is_uuid && !(parse_uint64(word, &index) && index < MOST_ASKED))
        return fail(err, "'%.80s' is neither a GPU's number nor its UUID; `trainbox doctor` lists the GPUs",
                    word);
    strings_add(devices, word);
    return true;
}

static bool read_devices(char *list, struct gpu_request *request, struct error *err)
{
    request->mode = GPUS_LISTED;
    for (char *word; (word = strsep(&list, ","));)
        if (!add_device(word + strspn(word, " "), &request->devices, err))
            return false;
    return true;
}

bool read_gpus(const struct reading *reading, struct error *err)
{
    struct gpu_request *request = reading->field;
    /* Docker needs '"device=0,1"', with the inner quotes, so people bring those along. */
    const size_t length = strlen(reading->text);
    const size_t quote = length >= 2 && reading->text[0] == '"' && reading->text[length - 1] == '"';
    cleanup_free char *text = xstrndup(reading->text + quote, length - 2 * quote);
    const char *amount = starts_with(text, "count=") ? text + strlen("count=") : text;
    uint64_t count = 0;
    if (starts_with(text, "device="))
        return read_devices(text + strlen("device="), request, err);
    if (strchr(text, ',') || starts_with(text, "GPU-") || starts_with(text, "MIG-"))
        return read_devices(text, request, err);
    if (parse_uint64(amount, &count) && count == 0)
        return fail(err,
                    "0 is ambiguous: write --gpus none for no GPU, or --gpus device=0 for the first one");
    if (same_word(amount, "all"))
        request->mode = GPUS_ALL;
    else if (means_off(amount))
        request->mode = GPUS_NONE;
    else if (count > 0 && count <= MOST_ASKED)
        *request = (struct gpu_request){.mode = GPUS_COUNTED, .count = (uint32_t)count};
    else
        return fail(err, "'%.80s' is not all, none, a number of GPUs, or a list such as device=0,1", text);
    return true;
}

void free_gpus(void *field)
{
    strings_free(&((struct gpu_request *)field)->devices);
}
