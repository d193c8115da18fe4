#include "proc/python/interpreter.h"

#include "base/cleanup.h"
#include "proc/process.h"

#include <errno.h>
#include <limits.h>

static enum python_match find_python(pid_t pid, struct memory *memory, const struct images *images,
                                     struct python_layout *layout)
{
    char program[PATH_MAX] = "";
    if (readlink(proc_path(pid, "exe").text, program, sizeof program - 1) < 0)
        return NOT_PYTHON;
    enum python_match best = NOT_PYTHON;
    for (size_t i = 0; i < images->count; i++) {
        const struct image *image = &images->items[i];
        if (!equal(image->path, program) && !starts_with(basename(image->path), "libpython"))
            continue;
        const enum python_match match = python_find_layout(memory, image->start, layout);
        /* A program with Python linked in may load a libpython too, in which nothing runs. */
        if (match == KNOWN_PYTHON && memory_word(memory, layout->runtime + layout->at[RUNTIME_INTERPRETERS]))
            return match;
        if (match == UNKNOWN_PYTHON)
            best = match;
    }
    return best;
}

void interpreter_open(pid_t pid, struct interpreter *interpreter)
{
    *interpreter =
        (struct interpreter){.fd = memory_open(pid),
                             .memory = memory_of(&interpreter->fd),
                             .python = {.memory = &interpreter->memory, .layout = &interpreter->layout}};
    interpreter->is_denied = interpreter->fd < 0 && (errno == EACCES || errno == EPERM);
    if (interpreter->fd < 0)
        return;
    images_read(pid, &interpreter->images);
    interpreter->match = find_python(pid, &interpreter->memory, &interpreter->images, &interpreter->layout);
}

void interpreter_close(struct interpreter *interpreter)
{
    close_descriptor(&interpreter->fd);
    images_free(&interpreter->images);
}
