/* A command line with one word a line, through to the JSON of `trainbox config`. */
#include "fuzz.h"
#include "settings/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text text = input_text(data, size);
    CLEANUP(strings_free) struct strings words = {0};
    for (char *rest = text.data; rest;)
        strings_add(&words, strsep(&rest, "\n"));
    CLEANUP(request_free) struct request request = {0};
    CLEANUP(settings_free) struct settings settings = {0};
    struct error err;
    /* Env files have their own target; here the input would choose which of this machine's files to open. */
    if (!request_add_flags(&request, words.items, &err) || request_winner(&request, "env-file") ||
        !request_resolve(&request, sixteen_gib, &settings, &err))
        return 0;
    json_auto_t *described = settings_describe(&request, &settings);
    assert(json_object_size(described) == option_count + 1);
    return 0;
}
