/* The text of an env file. */
#include "fuzz.h"
#include "settings/values.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text bytes = input_text(data, size);
    CLEANUP(strings_free) struct strings env = {0}, warnings = {0};
    struct error err;
    if (!env_file_parse("file", &bytes, &env, &warnings, &err))
        assert(starts_with(err.message, "file:"));
    for (size_t i = 0; i < env.count; i++)
        assert(strchr(env.items[i], '=') > env.items[i]);
    return 0;
}
