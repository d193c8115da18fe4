/* What the fuzz targets share. */
#pragma once

#include "base/cleanup.h"
#include "base/text.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input with a NUL after it, in a block of just that size, so that ASan sees a read past the end. */
static inline struct text input_text(const uint8_t *data, size_t size)
{
    struct text text = {.data = calloc(size + 1, 1), .length = size, .capacity = size + 1};
    assert(text.data);
    memcpy(text.data, data, size);
    return text;
}

static inline uint64_t sixteen_gib(void)
{
    return (uint64_t)16 << 30;
}
