/* The kernel's files in which a job chooses some of the text, and the escaping of that text. */
#include "base/file.h"
#include "fuzz.h"
#include "proc/memory.h"
#include "proc/mounts.h"
#include "proc/process.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text text = input_text(data, size);
    struct process process;
    if (process_parse(text.data, &process))
        assert(strlen(process.name) < sizeof process.name);
    uint64_t value = 0;
    find_field(text.data, "MemTotal", &value);

    CLEANUP(mounts_free) struct mounts mounts = {.storage = input_text(data, size)};
    mounts_parse(&mounts);
    for (size_t i = 0; i < mounts.count; i++) {
        const struct mount_entry *entry = &mounts.items[i];
        assert(entry->root && entry->point && entry->type);
        has_option(entry->options, "ro");
        has_option(entry->super_options, "memory");
    }

    CLEANUP(text_free) struct text maps = input_text(data, size);
    CLEANUP(images_free) struct images images = {0};
    images_parse(maps.data, &images);
    for (size_t i = 0; i < images.count; i++)
        ordinary_bytes_at(&images, images.items[i].start);

    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, text.data);
    text_append_quoted(&printable, text.data);
    for (const char *at = text_string(&printable); *at; at += utf8_length(at))
        assert((uint8_t)*at >= ' ' && utf8_length(at) > 0);
    return 0;
}
