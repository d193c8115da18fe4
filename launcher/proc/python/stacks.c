#include "proc/python/stacks.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    MOST_INTERPRETERS = 64,
    MOST_STATES = 16384,
    MOST_FRAMES = 2048,
    MOST_PLACES = 509,
    LONGEST_LINE_TABLE = 4 << 20,
    ATTEMPTS = 3,
};

/* Before 3.11 a thread's state holds only its pthread_t. At this offset glibc keeps the kernel's id. */
#ifdef __aarch64__
enum { PTHREAD_KERNEL_ID = 0xd0 };
#else
enum { PTHREAD_KERNEL_ID = 0x2d0 };
#endif

static uint64_t bytecode_address(struct python python, uint64_t frame, uint64_t code)
{
    /* In a free-threaded build each thread runs its own copy of the bytecode. The array of copies starts with
     * its length. */
    uint32_t copy = 0;
    if (python.layout->free_threaded && PYTHON_GET(python, frame, FRAME_BYTECODE_COPY, &copy) && copy != 0)
        return memory_word(python.memory, python_word(python, code, CODE_BYTECODE_COPIES) +
                                              sizeof code * (1 + (uint64_t)copy));
    return code + python.layout->at[CODE_BYTECODE];
}

/* In bytes. A frame that has yet to start points before its first instruction. */
static uint64_t instruction_offset(struct python python, uint64_t frame, uint64_t code)
{
    if (python.layout->minor >= 11) {
        const uint64_t instruction = python_word(python, frame, FRAME_INSTRUCTION);
        const uint64_t start = bytecode_address(python, frame, code);
        return instruction < start ? 0 : instruction - start;
    }
    int32_t index = 0;
    if (!PYTHON_GET(python, frame, FRAME_INSTRUCTION, &index) || index < 0)
        return 0;
    return (uint64_t)index * (python.layout->minor == 10 ? 2 : 1);
}

static uint32_t read_line(struct python python, uint64_t code, uint64_t offset, int32_t first_line)
{
    const uint64_t table = python_word(python, code, CODE_LINE_TABLE);
    const uint64_t length = python_word(python, table, BYTES_LENGTH);
    if (!python_has_type(python, table, "bytes") || length > LONGEST_LINE_TABLE ||
        length > python.memory->budget)
        return 0;
    cleanup_free uint8_t *bytes = xreallocarray(NULL, length, 1);
    if (!memory_read(python.memory, table + python.layout->at[BYTES_DATA], bytes, length))
        return 0;
    return python_line(python.layout->minor, (struct line_table){bytes, length, first_line}, offset);
}

/* From 3.12 a frame with no code of its own marks each place where C called into Python. */
static bool is_entry_frame(struct python python, uint64_t frame)
{
    enum { FIRST_OWNER_IN_C = 3 };
    uint8_t owner = 0;
    return python.layout->minor >= 12 && PYTHON_GET(python, frame, FRAME_OWNER, &owner) &&
           owner >= FIRST_OWNER_IN_C;
}

/* A hash table with open addressing. It is emptied when it gets crowded. */
struct python_places {
    struct python_frame slots[MOST_PLACES];
    size_t count;
};

static void frame_free(struct python_frame *frame)
{
    free(frame->file);
    free(frame->function);
    *frame = (struct python_frame){0};
}

struct python_places *python_places_create(void)
{
    return xcalloc(1, sizeof(struct python_places));
}

void python_places_clear(struct python_places *places)
{
    for (size_t i = 0; places->count > 0 && i < MOST_PLACES; i++)
        frame_free(&places->slots[i]);
    places->count = 0;
}

void python_places_free(struct python_places *places)
{
    if (places)
        python_places_clear(places);
    free(places);
}

/* The slot that holds this place, or an empty one for it. */
static struct python_frame *find_place(struct python_places *places, uint64_t code, uint64_t offset)
{
    if (places->count > MOST_PLACES * 3 / 4)
        python_places_clear(places);
    for (size_t i = (code + offset) % MOST_PLACES;; i = (i + 1) % MOST_PLACES) {
        struct python_frame *slot = &places->slots[i];
        if (!slot->function || (slot->code == code && slot->offset == offset))
            return slot;
    }
}

static bool add_frame(struct python python, uint64_t frame, struct python_stack *stack)
{
    const uint64_t code = PYTHON_UNTAGGED(python_word(python, frame, FRAME_CODE));
    const uint64_t offset = instruction_offset(python, frame, code);
    struct python_frame *place = find_place(python.places, code, offset);
    if (!place->function) {
        int32_t first_line = 0;
        if (!python_has_type(python, code, "code") || !PYTHON_GET(python, code, CODE_FIRST_LINE, &first_line))
            return false;
        /* The interpreter's own stub around a call of __init__. */
        if (first_line == 0)
            return true;
        *place =
            (struct python_frame){.file = python_string(python, python_word(python, code, CODE_FILE)),
                                  .function = python_string(python, python_word(python, code, CODE_NAME)),
                                  .line = read_line(python, code, offset, first_line),
                                  .code = code,
                                  .offset = offset};
        if (!place->file || !place->function) {
            frame_free(place);
            return false;
        }
        python.places->count++;
    }
    LIST_APPEND(stack, ((struct python_frame){xstrdup(place->file), xstrdup(place->function), place->line,
                                              frame, code, offset}));
    return true;
}

void python_stack_free(struct python_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        frame_free(&stack->items[i]);
    free(stack->items);
    *stack = (struct python_stack){0};
}

static void read_frames(struct python python, uint64_t thread, struct python_stack *stack)
{
    uint64_t frame = python_word(python, thread, THREAD_FRAME);
    if (python.layout->minor == 11 || python.layout->minor == 12)
        frame = python_word(python, frame, CFRAME_FRAME);
    for (size_t depth = 0; frame && depth < MOST_FRAMES; depth++)
        if (!(is_entry_frame(python, frame) || add_frame(python, frame, stack)) ||
            !PYTHON_GET(python, frame, FRAME_PREVIOUS, &frame))
            break;
    stack->cut_short = frame != 0;
}

static pid_t read_thread_id(struct python python, uint64_t thread)
{
    if (python.layout->minor >= 11)
        return (pid_t)python_word(python, thread, THREAD_NATIVE_ID);
    return (pid_t)memory_word(python.memory, python_word(python, thread, THREAD_PTHREAD) + PTHREAD_KERNEL_ID);
}

static void read_stack(struct python python, uint64_t thread, struct python_stack *stack)
{
    *stack = (struct python_stack){.cut_short = true};
    /* A running thread may free a frame while we read it, so try again if the stack breaks off. */
    for (int attempt = 0; attempt < ATTEMPTS && stack->cut_short && stack->count < MOST_FRAMES / 2;
         attempt++) {
        python_stack_free(stack);
        read_frames(python, thread, stack);
    }
    stack->thread = read_thread_id(python, thread);
}

struct thread_states {
    uint64_t *items;
    size_t count;
};

/* New interpreters and threads go to the front of their lists, so the main thread comes last. */
static struct thread_states list_threads(struct python python)
{
    struct thread_states threads = {0};
    uint64_t interpreter = python_word(python, python.layout->runtime, RUNTIME_INTERPRETERS);
    for (size_t i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        for (uint64_t thread = python_word(python, interpreter, INTERPRETER_THREADS);
             thread && threads.count < MOST_STATES; thread = python_word(python, thread, THREAD_NEXT))
            LIST_APPEND(&threads, thread);
        interpreter = python_word(python, interpreter, INTERPRETER_NEXT);
    }
    return threads;
}

void python_read_main_stack(struct python python, struct python_stack *stack)
{
    struct python_places *temporary = python.places ? NULL : (python.places = python_places_create());
    const struct thread_states threads = list_threads(python);
    if (threads.count > 0)
        read_stack(python, threads.items[threads.count - 1], stack);
    free(threads.items);
    python_places_free(temporary);
}

static int compare_threads(const void *left, const void *right)
{
    const pid_t a = ((const struct python_stack *)left)->thread,
                b = ((const struct python_stack *)right)->thread;
    return (a > b) - (a < b);
}

void python_read_stacks(struct python python, struct python_stacks *stacks)
{
    struct python_places *temporary = python.places ? NULL : (python.places = python_places_create());
    const struct thread_states threads = list_threads(python);
    for (size_t i = threads.count; i-- > 0;) {
        struct python_stack stack;
        read_stack(python, threads.items[i], &stack);
        if (stack.count > 0)
            LIST_APPEND(stacks, stack);
    }
    free(threads.items);
    python_places_free(temporary);
    if (stacks->count > 0)
        qsort(stacks->items, stacks->count, sizeof *stacks->items, compare_threads);
}

const struct python_stack *python_stack_of(const struct python_stacks *stacks, pid_t thread)
{
    return stacks->count > 0 ? bsearch(&(struct python_stack){.thread = thread}, stacks->items, stacks->count,
                                       sizeof *stacks->items, compare_threads)
                             : NULL;
}

/* The first letter rules out nearly all rows of a table, at a small part of what fnmatch() costs. */
bool python_frame_matches(const struct python_frame *frame, const char *file, const char *function)
{
    const bool starts_plainly = function[0] == '_' || isalnum((uint8_t)function[0]);
    return (!starts_plainly || function[0] == frame->function[0]) &&
           fnmatch(function, frame->function, FNM_EXTMATCH) == 0 &&
           fnmatch(file, frame->file, FNM_EXTMATCH) == 0;
}

enum code_owner python_file_owner(const char *file)
{
    const char *name = basename(file);
    /* The scripts that pip installs, such as bin/torchrun, have no extension. */
    const bool is_command = !strchr(name, '.') && name - file >= 5 && starts_with(name - 5, "/bin/");
    /* Cython's frames have the path that the library was built with. */
    const bool is_cython = file[0] != '/' && (strstr(name, ".pyx") || strstr(name, ".pxi"));
    if (strstr(file, "-packages/") || is_command || is_cython)
        return CODE_OF_LIBRARY;
    return strstr(file, "/lib/python3") || strstr(file, "/lib64/python3") || starts_with(file, "<frozen ")
               ? CODE_OF_PYTHON
               : CODE_OF_USER;
}

enum code_owner python_code_owner(const struct python_frame *frame)
{
    return python_file_owner(frame->file);
}

/* GCC 12.2 miscompiles the more obvious form, in which this function calls the next and tests for NULL. */
const struct python_frame *python_telling_frame(const struct python_stack *stack)
{
    if (!stack || stack->count == 0)
        return NULL;
    for (size_t i = 0; i < stack->count; i++)
        if (python_code_owner(&stack->items[i]) == CODE_OF_USER)
            return &stack->items[i];
    return stack->items;
}

const struct python_frame *python_user_frame(const struct python_stack *stack)
{
    const struct python_frame *frame = python_telling_frame(stack);
    return frame && python_code_owner(frame) == CODE_OF_USER ? frame : NULL;
}

void python_stacks_free(struct python_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        python_stack_free(&stacks->items[i]);
    free(stacks->items);
    *stacks = (struct python_stacks){0};
}
