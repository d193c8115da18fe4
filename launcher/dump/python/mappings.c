/* Finds the interpreter among a live process's mappings. */
#include "dump/python/stacks.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "proc/process.h"

#include <limits.h>
#include <stdio.h>

static bool read_descriptor(const void *fd, uint64_t address, void *buffer, size_t size)
{
    return address <= INT64_MAX && pread(*(const int *)fd, buffer, size, (off_t)address) == (ssize_t)size;
}

/* For a line of /proc/PID/maps: where the program or a libpython starts, or 0. No other mapping is touched,
 * since reading a device's can have effects. */
static uint64_t candidate_image(const char *line, const char *program)
{
    const char *path = strchr(line, '/');
    if (!path || (!equal(path, program) && !starts_with(strrchr(path, '/'), "/libpython")))
        return 0;
    const char *permissions = strchr(line, ' ');
    return permissions && strstr(permissions, "p 00000000 ") == permissions + strlen(" rwx")
               ? strtoull(line, NULL, 16)
               : 0;
}

enum python_match python_read_process(pid_t pid, int memory, struct python_stacks *stacks)
{
    char program[PATH_MAX] = "";
    FILE *maps = readlink(proc_path(pid, "exe").text, program, sizeof program - 1) > 0
                     ? fopen(proc_path(pid, "maps").text, "re")
                     : NULL;
    if (!maps)
        return NOT_PYTHON;
    struct memory target = {read_descriptor, &memory, PYTHON_READ_BUDGET};
    enum python_match best = NOT_PYTHON;
    cleanup_free char *line = NULL;
    /* A program with Python linked in may load a libpython too, in which nothing runs. */
    for (size_t capacity = 0; stacks->count == 0 && getline(&line, &capacity, maps) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const uint64_t image = candidate_image(line, program);
        struct python_layout layout;
        const enum python_match match = image ? python_find_layout(&target, image, &layout) : NOT_PYTHON;
        if (match == KNOWN_PYTHON)
            python_read_stacks(&target, &layout, stacks);
        best = match > best ? match : best;
    }
    fclose(maps);
    return best;
}
