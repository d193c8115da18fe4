/* Another process's memory. What it holds is hostile, and changes while it is read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct memory {
    bool (*read)(const void *source, uint64_t address, void *buffer, size_t size);
    const void *source;
    size_t budget; /* bytes left to read: it bounds every walk, however the pointers loop */
};

static inline bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const size_t overhead = 64;
    if (memory->budget < overhead || memory->budget - overhead < size)
        return false;
    memory->budget -= overhead + size;
    return memory->read(memory->source, address, buffer, size);
}

#define MEMORY_GET(memory, address, object)                                                                  \
    memory_read(memory, address, object, sizeof(__typeof__(*(object))))

/* 0 if it cannot be read. */
static inline uint64_t memory_word(struct memory *memory, uint64_t address)
{
    uint64_t word = 0;
    return MEMORY_GET(memory, address, &word) ? word : 0;
}
