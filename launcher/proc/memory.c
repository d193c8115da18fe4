#include "proc/memory.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "proc/process.h"

enum { LONGEST_MAPS = 64 << 20 };

int memory_open(pid_t pid)
{
    return open(proc_path(pid, "mem").text, O_RDONLY | O_CLOEXEC);
}

static bool read_descriptor(const void *fd, uint64_t address, void *buffer, size_t size)
{
    return address <= INT64_MAX && pread(*(const int *)fd, buffer, size, (off_t)address) == (ssize_t)size;
}

struct memory memory_of(const int *fd)
{
    return (struct memory){read_descriptor, fd, MEMORY_BUDGET};
}

/* A block lies within one page, so this touches no page that the caller did not ask for. */
static bool read_cached(const void *source, uint64_t address, void *buffer, size_t size)
{
    struct cached_memory *cached = *(struct cached_memory *const *)source;
    const size_t block_size = sizeof cached->blocks[0], offset = address % block_size;
    const size_t slot = address / block_size % COUNT_OF(cached->blocks);
    if (size > block_size - offset)
        return read_descriptor(cached->fd, address, buffer, size);
    if (cached->starts[slot] != address - offset) {
        cached->starts[slot] = UINT64_MAX;
        if (!read_descriptor(cached->fd, address - offset, cached->blocks[slot], block_size))
            return false;
        cached->starts[slot] = address - offset;
    }
    memcpy(buffer, cached->blocks[slot] + offset, size);
    return true;
}

void cached_memory_init(struct cached_memory *cached, const int *fd)
{
    cached->memory = (struct memory){read_cached, &cached->self, MEMORY_BUDGET};
    cached->self = cached;
    cached->fd = fd;
    memset(cached->starts, 0xff, sizeof cached->starts);
}

bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    const size_t overhead = 64;
    if (memory->budget < overhead || memory->budget - overhead < size)
        return false;
    memory->budget -= overhead + size;
    return memory->read(memory->source, address, buffer, size);
}

uint64_t memory_word(struct memory *memory, uint64_t address)
{
    uint64_t word = 0;
    return MEMORY_GET(memory, address, &word) ? word : 0;
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". An image starts with its file's first byte, and
 * here ends with its last code. */
void images_parse(char *maps, struct images *images)
{
    struct image first = {0};
    while (maps) {
        char *line = strsep(&maps, "\n"), *next = NULL, *path = strpbrk(line, "/[");
        const uint64_t start = strtoull(line, &next, 16);
        const uint64_t end = *next == '-' ? strtoull(next + 1, &next, 16) : 0;
        if (strnlen(next, sizeof " rwxp ") < sizeof " rwxp " || next[4] != 'p')
            continue;
        if (next[1] == 'r' && !(path && (starts_with(path, "/dev/") || starts_with(path, "[vvar"))))
            LIST_APPEND(&images->ordinary, ((struct region){start, end}));
        if (!path)
            continue;
        if (starts_with(next + 5, " 00000000 "))
            first = (struct image){start, end, path};
        if (next[3] != 'x' || !first.path || !equal(path, first.path))
            continue;
        if (images->count == 0 || images->items[images->count - 1].start != first.start)
            LIST_APPEND(images, ((struct image){first.start, end, xstrdup(path)}));
        images->items[images->count - 1].end = end;
    }
}

void images_read(pid_t pid, struct images *images)
{
    CLEANUP(text_free) struct text maps = {0};
    if (read_file(AT_FDCWD, proc_path(pid, "maps").text, LONGEST_MAPS, &maps))
        images_parse(maps.data, images);
}

const struct image *image_at(const struct images *images, uint64_t address)
{
    for (size_t i = 0; i < images->count; i++)
        if (address >= images->items[i].start && address < images->items[i].end)
            return &images->items[i];
    return NULL;
}

static int compare_with_region(const void *key, const void *item)
{
    const uint64_t address = *(const uint64_t *)key;
    const struct region *region = item;
    return (address >= region->end) - (address < region->start);
}

uint64_t ordinary_bytes_at(const struct images *images, uint64_t address)
{
    if (images->ordinary.count == 0)
        return 0;
    const struct region *region = bsearch(&address, images->ordinary.items, images->ordinary.count,
                                          sizeof *region, compare_with_region);
    return region && address < region->end ? region->end - address : 0;
}

void images_free(struct images *images)
{
    for (size_t i = 0; i < images->count; i++)
        free(images->items[i].path);
    free(images->items);
    free(images->ordinary.items);
    *images = (struct images){0};
}
