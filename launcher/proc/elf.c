#include "proc/elf.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

enum {
    MOST_SEGMENTS = 64,
    MOST_DYNAMIC_ENTRIES = 512,
    LONGEST_CHAIN = 256,
    LONGEST_NAME = 32,
    ENTRIES_A_READ = 1024,
    SMALLEST_PAGE = 4096,
};

/* Returns the address of the dynamic section, or 0. */
static uint64_t read_segments(struct memory *memory, uint64_t start, uint64_t count, uint64_t offset,
                              struct elf *elf)
{
    uint64_t dynamic = 0;
    for (size_t i = 0; i < count; i++) {
        Elf64_Phdr segment;
        if (!MEMORY_GET(memory, start + offset + i * sizeof segment, &segment))
            return 0;
        if (segment.p_type == PT_LOAD && segment.p_offset == 0)
            elf->bias = start - segment.p_vaddr;
        if (segment.p_type == PT_DYNAMIC)
            dynamic = segment.p_vaddr;
    }
    return dynamic ? elf->bias + dynamic : 0;
}

bool elf_open(struct memory *memory, uint64_t start, struct elf *elf)
{
    Elf64_Ehdr header;
    *elf = (struct elf){0};
    if (!MEMORY_GET(memory, start, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MOST_SEGMENTS)
        return false;
    const uint64_t dynamic = read_segments(memory, start, header.e_phnum, header.e_phoff, elf);
    for (size_t i = 0; dynamic && i < MOST_DYNAMIC_ENTRIES; i++) {
        Elf64_Dyn entry;
        if (!MEMORY_GET(memory, dynamic + i * sizeof entry, &entry) || entry.d_tag == DT_NULL)
            break;
        /* glibc's loader relocates these entries in place, and musl's does not. */
        const uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < elf->bias ? elf->bias : 0);
        if (entry.d_tag == DT_GNU_HASH)
            elf->gnu_hashes = address;
        else if (entry.d_tag == DT_HASH)
            elf->hashes = address;
        else if (entry.d_tag == DT_SYMTAB)
            elf->symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            elf->names = address;
    }
    return true;
}

static uint32_t entry_at(struct memory *memory, uint64_t array, uint64_t index, uint32_t otherwise)
{
    uint32_t entry = 0;
    return MEMORY_GET(memory, array + index * sizeof entry, &entry) ? entry : otherwise;
}

/* DT_GNU_HASH. Each bucket gives the first of a run of symbols. The lowest bit of a link ends the run. */
struct gnu_table {
    uint32_t bucket_count, first_symbol;
    uint64_t buckets, links; /* `links` is indexed by symbol */
};

static bool read_gnu_table(struct memory *memory, const struct elf *elf, struct gnu_table *table)
{
    struct {
        uint32_t buckets, first_symbol, bloom_words, bloom_shift;
    } header;
    if (!elf->gnu_hashes || !MEMORY_GET(memory, elf->gnu_hashes, &header) || header.buckets == 0)
        return false;
    const uint64_t buckets = elf->gnu_hashes + sizeof header + header.bloom_words * sizeof(uint64_t);
    *table =
        (struct gnu_table){header.buckets, header.first_symbol, buckets,
                           buckets + ((uint64_t)header.buckets - header.first_symbol) * sizeof(uint32_t)};
    return true;
}

/* The index after the last symbol of the run that starts at `first`. */
static uint64_t end_of_run(struct memory *memory, const struct gnu_table *table, uint64_t first)
{
    uint64_t last = first;
    while (last - first < LONGEST_CHAIN && !(entry_at(memory, table->links, last, 1) & 1))
        last++;
    return last + 1;
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

static uint64_t count_symbols(struct memory *memory, const struct elf *elf)
{
    struct gnu_table table;
    if (!read_gnu_table(memory, elf, &table))
        return elf->hashes ? entry_at(memory, elf->hashes, 1, 0) : 0;
    /* The runs are in the order of their buckets, so the last bucket that is in use has the last run. */
    uint32_t first = 0;
    for (uint32_t i = 1; first == 0 && i <= MIN(table.bucket_count, LONGEST_CHAIN); i++)
        first = entry_at(memory, table.buckets, table.bucket_count - i, 0);
    return first ? end_of_run(memory, &table, first) : 0;
}

uint64_t elf_find_symbol(struct memory *memory, const struct elf *elf, const char *name)
{
    /* The few objects that have only the older DT_HASH are searched from end to end. */
    struct gnu_table table;
    const bool hashed = read_gnu_table(memory, elf, &table);
    const uint64_t first =
        hashed ? entry_at(memory, table.buckets, gnu_hash(name) % table.bucket_count, 0) : 1;
    const uint64_t end = !hashed ? count_symbols(memory, elf) : first ? end_of_run(memory, &table, first) : 0;
    char found[LONGEST_NAME];
    const size_t size = strlen(name) + 1;
    Elf64_Sym symbol;
    for (uint64_t i = first; i < end && MEMORY_GET(memory, elf->symbols + i * sizeof symbol, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF && size <= sizeof found &&
            memory_read(memory, elf->names + symbol.st_name, found, size) && memcmp(found, name, size) == 0)
            return elf->bias + symbol.st_value;
    return 0;
}

/* A name may end just before memory that cannot be read, so the part on the next page is read apart. */
static void read_name(struct memory *memory, uint64_t address, char *name, size_t size)
{
    const size_t head = MIN(size - 1, SMALLEST_PAGE - address % SMALLEST_PAGE);
    memset(name, 0, size);
    if (memory_read(memory, address, name, head) && strlen(name) == head)
        memory_read(memory, address + head, name + head, size - 1 - head);
}

/* The symbol's size is checked, since the nearest earlier one is mostly some other function's. */
void elf_name_function(struct memory *memory, const struct elf *elf, uint64_t address, char *name,
                       size_t size)
{
    Elf64_Sym batch[ENTRIES_A_READ];
    const uint64_t count = count_symbols(memory, elf);
    name[0] = '\0';
    for (uint64_t first = 0; first < count; first += ENTRIES_A_READ) {
        const size_t length = MIN(count - first, ENTRIES_A_READ);
        if (!memory_read(memory, elf->symbols + first * sizeof *batch, batch, length * sizeof *batch))
            return;
        for (const Elf64_Sym *symbol = batch; symbol < batch + length; symbol++) {
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
                address - elf->bias - symbol->st_value < symbol->st_size) {
                read_name(memory, elf->names + symbol->st_name, name, size);
                return;
            }
        }
    }
}
