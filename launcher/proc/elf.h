/* The tables of a loaded ELF object. They are read from memory, not from its file, so the file may be
 * stripped, deleted, or in another mount namespace. Only the symbols that it exports are loaded. */
#pragma once

#include "proc/memory.h"

/* Addresses; 0 for a table that the object lacks. */
struct elf {
    uint64_t bias; /* what the loader added to each address in the file */
    uint64_t gnu_hashes, hashes, symbols, names;
};

/* `start` is where the object's first byte is mapped. */
bool elf_open(struct memory *memory, uint64_t start, struct elf *elf);
/* The address of a symbol that the object defines, or 0. */
uint64_t elf_find_symbol(struct memory *memory, const struct elf *elf, const char *name);
/* The name of the exported function that `address` lies in, cut to `size`; or "". */
void elf_name_function(struct memory *memory, const struct elf *elf, uint64_t address, char *name,
                       size_t size);
