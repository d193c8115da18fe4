/* Reading another process's memory. It cannot be trusted, and changes while it is read. A read blocks for as
 * long as the process is wedged. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MEMORY_BUDGET = 64 << 20 };

struct memory {
    bool (*read)(const void *source, uint64_t address, void *buffer, size_t size);
    const void *source;
    size_t budget; /* bytes left to read: it bounds every walk, however the pointers loop */
};

/* Opens /proc/PID/mem, or returns -1. */
int memory_open(pid_t pid);
/* Reads through such a descriptor, which must outlive the result. */
struct memory memory_of(const int *fd);

/* Reads in blocks and keeps them, since one system call for each field would be most of a sample's cost. What
 * it has read grows stale, so it serves for one sample. It points into itself, and must not be copied. */
struct cached_memory {
    struct memory memory;
    struct cached_memory *self; /* the source, which a read may not change, leads here */
    const int *fd;
    uint64_t starts[32];
    uint8_t blocks[32][1024];
};

void cached_memory_init(struct cached_memory *cached, const int *fd);

bool memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size);
/* 0 if it cannot be read. */
uint64_t memory_word(struct memory *memory, uint64_t address);

#define MEMORY_GET(memory, address, object)                                                                  \
    memory_read(memory, address, object, sizeof(__typeof__(*(object))))

/* The program or a library, where it is loaded. */
struct image {
    uint64_t start, end;
    char *path; /* chosen by the job: any bytes */
};

struct region {
    uint64_t start, end;
};

struct images {
    struct image *items;
    size_t count;
    struct {
        struct region *items;
        size_t count;
    } ordinary; /* all memory that is private and no device's, in order */
};

/* Lists only files with code in them. No other mapping may be touched, since reading a device's can have
 * effects. `maps` is the text of /proc/PID/maps, and is overwritten. */
void images_parse(char *maps, struct images *images);
void images_read(pid_t pid, struct images *images);
/* NULL if the address is in none. */
const struct image *image_at(const struct images *images, uint64_t address);
/* How many bytes of ordinary memory start at `address` and lie in the same mapping. */
uint64_t ordinary_bytes_at(const struct images *images, uint64_t address);
void images_free(struct images *images);
