/* The symbols that a loaded ELF object exports. They are read from memory, not from its file, so the file may
 * be stripped, deleted, or in another mount namespace. */
#pragma once

#include "dump/python/memory.h"

struct symbols {
    uint64_t bias; /* what the loader added to each address in the file */
    uint64_t hashes, table, names;
};

/* `image` is where the object's first byte is mapped. */
bool symbols_open(struct memory *memory, uint64_t image, struct symbols *symbols);
/* The address of a symbol that the object defines, or 0. */
uint64_t symbols_find(struct memory *memory, const struct symbols *symbols, const char *name);
