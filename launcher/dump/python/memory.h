/* Reading another process's memory, and the symbols in it. The memory cannot be trusted, and changes while it
 * is read. */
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

/* The symbols that a loaded ELF object exports. They are read from memory, not from its file, so the file may
 * be stripped, deleted, or in another mount namespace. */

struct symbols {
    uint64_t bias; /* what the loader added to each address in the file */
    uint64_t hashes, table, names;
};

/* `image` is where the object's first byte is mapped. */
bool symbols_open(struct memory *memory, uint64_t image, struct symbols *symbols);
/* The address of a symbol that the object defines, or 0. */
uint64_t symbols_find(struct memory *memory, const struct symbols *symbols, const char *name);
