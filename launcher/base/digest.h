/* A digest is a number that changes when anything that went into it does. It starts as 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline void digest_add(uint64_t *digest, uint64_t word)
{
    *digest = (*digest ^ word) * 0x9e3779b97f4a7c15 + 1;
    *digest ^= *digest >> 32;
}

static inline void digest_add_bytes(uint64_t *digest, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        digest_add(digest, ((const uint8_t *)bytes)[i]);
}
