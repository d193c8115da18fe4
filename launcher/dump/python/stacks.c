#include "dump/python/stacks.h"

#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "dump/python/layout.h"
#include "proc/process.h"

enum {
    MOST_INTERPRETERS = 64,
    MOST_THREADS = 4096,
    MOST_FRAMES = 2048,
    LONGEST_STRING = 512, /* characters; the rest is left out */
    LONGEST_LINE_TABLE = 4 << 20,
    ATTEMPTS = 3,
};

/* Before 3.11 a thread's state holds only its pthread_t. At this offset glibc keeps the kernel's id. */
#ifdef __aarch64__
enum { PTHREAD_KERNEL_ID = 0xd0 };
#else
enum { PTHREAD_KERNEL_ID = 0x2d0 };
#endif

struct reader {
    struct memory *memory;
    const struct python_layout *layout;
};

#define GET(reader, object, field, value)                                                                    \
    MEMORY_GET((reader).memory, (object) + (reader).layout->at[field], value)

static uint64_t word(struct reader reader, uint64_t object, enum python_field field)
{
    return memory_word(reader.memory, object + reader.layout->at[field]);
}

/* Checks an object's type by name. This keeps us from showing garbage when a frame has been freed, or the
 * build has another layout. */
static bool has_type(struct reader reader, uint64_t object, const char *type)
{
    char name[8];
    const size_t size = strlen(type) + 1;
    return size <= sizeof name &&
           memory_read(reader.memory, word(reader, word(reader, object, OBJECT_TYPE), TYPE_NAME), name,
                       size) &&
           memcmp(name, type, size) == 0;
}

/* Python keeps each byte of a file name that is not UTF-8 as a lone surrogate. */
static void append_character(struct text *text, uint32_t code)
{
    if (code >= 0xdc80 && code <= 0xdcff)
        text_append(text, &(char){(char)code}, 1);
    else
        text_append_character(text, code);
}

/* Returns UTF-8, or NULL. */
static char *read_string(struct reader reader, uint64_t string)
{
    uint32_t state = 0;
    uint64_t length = 0;
    if (!has_type(reader, string, "str") || !GET(reader, string, STRING_STATE, &state) ||
        !GET(reader, string, STRING_LENGTH, &length))
        return NULL;
    state >>= reader.layout->free_threaded ? 8 : 2;
    const size_t width = state & 7;
    const bool compact = state & 8, ascii = state & 16;
    if (!compact || (width != 1 && width != 2 && width != 4))
        return NULL;
    const uint64_t longer_header = ascii ? 0 : reader.layout->minor < 12 ? 24 : 16;
    uint8_t data[LONGEST_STRING * sizeof(uint32_t)];
    const size_t size = (length < LONGEST_STRING ? length : LONGEST_STRING) * width;
    if (!memory_read(reader.memory, string + reader.layout->at[STRING_ASCII_DATA] + longer_header, data,
                     size))
        return NULL;
    CLEANUP(text_free) struct text text = {0};
    for (size_t i = 0; i < size; i += width) {
        uint32_t code = 0;
        memcpy(&code, data + i, width);
        append_character(&text, code);
    }
    return xstrdup(text_string(&text));
}

static uint64_t bytecode_address(struct reader reader, uint64_t frame, uint64_t code)
{
    /* In a free-threaded build each thread runs its own copy of the bytecode. The array of copies starts with
     * its length. */
    uint32_t copy = 0;
    if (reader.layout->free_threaded && GET(reader, frame, FRAME_BYTECODE_COPY, &copy) && copy != 0)
        return memory_word(reader.memory,
                           word(reader, code, CODE_BYTECODE_COPIES) + sizeof code * (1 + (uint64_t)copy));
    return code + reader.layout->at[CODE_BYTECODE];
}

/* In bytes. A frame that has yet to start points before its first instruction. */
static uint64_t instruction_offset(struct reader reader, uint64_t frame, uint64_t code)
{
    if (reader.layout->minor >= 11) {
        const uint64_t instruction = word(reader, frame, FRAME_INSTRUCTION);
        const uint64_t start = bytecode_address(reader, frame, code);
        return instruction < start ? 0 : instruction - start;
    }
    int32_t index = 0;
    if (!GET(reader, frame, FRAME_INSTRUCTION, &index) || index < 0)
        return 0;
    return (uint64_t)index * (reader.layout->minor == 10 ? 2 : 1);
}

static uint32_t read_line(struct reader reader, uint64_t frame, uint64_t code, int32_t first_line)
{
    const uint64_t table = word(reader, code, CODE_LINE_TABLE);
    const uint64_t length = word(reader, table, BYTES_LENGTH);
    if (!has_type(reader, table, "bytes") || length > LONGEST_LINE_TABLE || length > reader.memory->budget)
        return 0;
    cleanup_free uint8_t *bytes = xreallocarray(NULL, length, 1);
    if (!memory_read(reader.memory, table + reader.layout->at[BYTES_DATA], bytes, length))
        return 0;
    return python_line(reader.layout->minor, (struct line_table){bytes, length, first_line},
                       instruction_offset(reader, frame, code));
}

/* From 3.12 a frame with no code of its own marks each place where C called into Python. */
static bool is_entry_frame(struct reader reader, uint64_t frame)
{
    enum { FIRST_OWNER_IN_C = 3 };
    uint8_t owner = 0;
    return reader.layout->minor >= 12 && GET(reader, frame, FRAME_OWNER, &owner) && owner >= FIRST_OWNER_IN_C;
}

static bool add_frame(struct reader reader, uint64_t frame, struct python_stack *stack)
{
    /* 3.14 keeps tags in the lowest bits. */
    const uint64_t code = word(reader, frame, FRAME_CODE) & ~(uint64_t)3;
    int32_t first_line = 0;
    if (!has_type(reader, code, "code") || !GET(reader, code, CODE_FIRST_LINE, &first_line))
        return false;
    /* The interpreter's own stub around a call of __init__. */
    if (first_line == 0)
        return true;
    char *file = read_string(reader, word(reader, code, CODE_FILE));
    char *function = file ? read_string(reader, word(reader, code, CODE_NAME)) : NULL;
    if (!function) {
        free(file);
        return false;
    }
    LIST_APPEND(stack, ((struct python_frame){file, function, read_line(reader, frame, code, first_line)}));
    return true;
}

static void stack_free(struct python_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        free(stack->items[i].file);
        free(stack->items[i].function);
    }
    free(stack->items);
    *stack = (struct python_stack){0};
}

static void read_frames(struct reader reader, uint64_t thread, struct python_stack *stack)
{
    uint64_t frame = word(reader, thread, THREAD_FRAME);
    if (reader.layout->minor == 11 || reader.layout->minor == 12)
        frame = word(reader, frame, CFRAME_FRAME);
    for (size_t depth = 0; frame && depth < MOST_FRAMES; depth++)
        if (!(is_entry_frame(reader, frame) || add_frame(reader, frame, stack)) ||
            !GET(reader, frame, FRAME_PREVIOUS, &frame))
            break;
    stack->cut_short = frame != 0;
}

static pid_t read_thread_id(struct reader reader, uint64_t thread)
{
    if (reader.layout->minor >= 11)
        return (pid_t)word(reader, thread, THREAD_NATIVE_ID);
    return (pid_t)memory_word(reader.memory, word(reader, thread, THREAD_PTHREAD) + PTHREAD_KERNEL_ID);
}

static void add_thread(struct reader reader, uint64_t thread, struct python_stacks *stacks)
{
    struct python_stack stack = {.cut_short = true};
    /* A running thread may free a frame while we read it, so try again if the stack breaks off. */
    for (int attempt = 0; attempt < ATTEMPTS && stack.cut_short && stack.count < MOST_FRAMES / 2; attempt++) {
        stack_free(&stack);
        read_frames(reader, thread, &stack);
    }
    stack.thread = read_thread_id(reader, thread);
    if (stack.count > 0)
        LIST_APPEND(stacks, stack);
}

void python_read_stacks(struct memory *memory, const struct python_layout *layout,
                        struct python_stacks *stacks)
{
    const struct reader reader = {memory, layout};
    size_t threads = 0;
    uint64_t interpreter = word(reader, layout->runtime, RUNTIME_INTERPRETERS);
    for (size_t i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        uint64_t thread = word(reader, interpreter, INTERPRETER_THREADS);
        for (; thread && threads < MOST_THREADS; threads++) {
            add_thread(reader, thread, stacks);
            thread = word(reader, thread, THREAD_NEXT);
        }
        interpreter = word(reader, interpreter, INTERPRETER_NEXT);
    }
}

void python_stacks_free(struct python_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        stack_free(&stacks->items[i]);
    free(stacks->items);
    *stacks = (struct python_stacks){0};
}

/* Finds the interpreter among a live process's mappings. */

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
