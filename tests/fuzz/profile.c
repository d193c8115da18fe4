/* The text of a profile. */
#include "settings/profile/profile.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text bytes = input_text(data, size);
    CLEANUP(profile_free) struct profile profile = {0};
    struct error err;
    if (!profile_parse("file", &bytes, &profile, &err))
        assert(starts_with(err.message, "file:"));
    for (size_t i = 0; i < profile.count; i++)
        assert(profile.items[i].line >= 1 && profile.items[i].line <= size);
    return 0;
}
