#include "dump/python/memory.h"

#include <elf.h>
#include <string.h>

enum { MOST_SEGMENTS = 64, MOST_DYNAMIC_ENTRIES = 512, LONGEST_CHAIN = 256, LONGEST_NAME = 32 };

/* Returns the address of the dynamic section, or 0. */
static uint64_t read_segments(struct memory *memory, uint64_t image, uint64_t *bias)
{
    Elf64_Ehdr header;
    if (!MEMORY_GET(memory, image, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MOST_SEGMENTS)
        return 0;
    uint64_t dynamic = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!MEMORY_GET(memory, image + header.e_phoff + i * sizeof segment, &segment))
            return 0;
        if (segment.p_type == PT_LOAD && segment.p_offset == 0)
            *bias = image - segment.p_vaddr;
        if (segment.p_type == PT_DYNAMIC)
            dynamic = segment.p_vaddr;
    }
    return dynamic ? *bias + dynamic : 0;
}

bool symbols_open(struct memory *memory, uint64_t image, struct symbols *symbols)
{
    *symbols = (struct symbols){0};
    const uint64_t dynamic = read_segments(memory, image, &symbols->bias);
    for (size_t i = 0; dynamic && i < MOST_DYNAMIC_ENTRIES; i++) {
        Elf64_Dyn entry;
        if (!MEMORY_GET(memory, dynamic + i * sizeof entry, &entry) || entry.d_tag == DT_NULL)
            break;
        /* glibc's loader relocates these entries in place, and musl's does not. */
        const uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < symbols->bias ? symbols->bias : 0);
        if (entry.d_tag == DT_GNU_HASH)
            symbols->hashes = address;
        else if (entry.d_tag == DT_SYMTAB)
            symbols->table = address;
        else if (entry.d_tag == DT_STRTAB)
            symbols->names = address;
    }
    return symbols->hashes && symbols->table && symbols->names;
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

static uint64_t address_if_named(struct memory *memory, const struct symbols *symbols, uint64_t index,
                                 const char *name)
{
    Elf64_Sym symbol;
    char found[LONGEST_NAME];
    const size_t size = strlen(name) + 1;
    const bool matches =
        size <= sizeof found && MEMORY_GET(memory, symbols->table + index * sizeof symbol, &symbol) &&
        symbol.st_shndx != SHN_UNDEF && memory_read(memory, symbols->names + symbol.st_name, found, size) &&
        memcmp(found, name, size) == 0;
    return matches ? symbols->bias + symbol.st_value : 0;
}

uint64_t symbols_find(struct memory *memory, const struct symbols *symbols, const char *name)
{
    struct {
        uint32_t buckets, first_symbol, bloom_words, bloom_shift;
    } header;
    if (!MEMORY_GET(memory, symbols->hashes, &header) || header.buckets == 0)
        return 0;
    const uint64_t buckets = symbols->hashes + sizeof header + header.bloom_words * sizeof(uint64_t);
    const uint64_t chains = buckets + header.buckets * sizeof(uint32_t);
    uint32_t first = 0;
    if (!MEMORY_GET(memory, buckets + gnu_hash(name) % header.buckets * sizeof first, &first) ||
        first < header.first_symbol)
        return 0;
    /* The lowest bit of a link marks the end of its chain. */
    uint32_t link = 0;
    for (uint64_t index = first; !(link & 1) && index - first < LONGEST_CHAIN; index++) {
        const uint64_t address = address_if_named(memory, symbols, index, name);
        if (address || !MEMORY_GET(memory, chains + (index - header.first_symbol) * sizeof link, &link))
            return address;
    }
    return 0;
}
