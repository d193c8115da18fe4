#include "proc/meminfo.h"

#include "base/file.h"
#include "base/format.h"

uint64_t bytes_in_field(const char *lines, const char *key)
{
    uint64_t kibibytes = 0;
    return find_field(lines, key, &kibibytes) ? kibibytes * KIB : 0;
}

struct meminfo meminfo_read(void)
{
    char lines[4096];
    read_into(AT_FDCWD, "/proc/meminfo", lines, sizeof lines);
    const uint64_t swap = bytes_in_field(lines, "SwapTotal"), free_swap = bytes_in_field(lines, "SwapFree");
    return (struct meminfo){
        .total = bytes_in_field(lines, "MemTotal"),
        .available = bytes_in_field(lines, "MemAvailable"),
        .swap = swap,
        .free_swap = free_swap,
        .held = bytes_in_field(lines, "AnonPages") + bytes_in_field(lines, "Shmem") + swap - free_swap,
        .shared = bytes_in_field(lines, "Shmem"),
        .huge_shared = bytes_in_field(lines, "ShmemHugePages"),
    };
}
