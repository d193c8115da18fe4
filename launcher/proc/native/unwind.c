/* Walks captured stacks with libdw, of elfutils. libunwind is smaller, but Debian's archive of it cannot be
 * linked into a position-independent program. */
#include "proc/native/capture.h"

#include "base/cleanup.h"
#include "base/digest.h"
#include "proc/elf.h"

#include <elfutils/libdwfl.h>
#include <stdio.h>

/* From libiberty, whose header also declares an xstrdup() and others of its own. Options of 0 leave out a
 * function's parameters, which can run to hundreds of characters. */
char *cplus_demangle_v3(const char *mangled, int options);

enum { MOST_FRAMES = 64, LONGEST_SYMBOL = 2048, ANY_THREAD = 1 };

/* libdw is told of one thread, which stands for each capture in turn. */
struct walk {
    const struct interpreter *process;
    const struct capture *capture;
    uint64_t index;
    int output;
    size_t depth;
    struct unwound_frame frame; /* the last one; its variables end where the next one's begin */
    uint64_t frame_start;
};

static const uint8_t *copied_bytes(const struct capture *capture, uint64_t address, uint64_t length)
{
    const uint64_t offset = address - capture->stack_pointer;
    return offset <= capture->length && length <= capture->length - offset ? capture->stack + offset : NULL;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *value, void *context)
{
    (void)session;
    const struct walk *walk = context;
    struct memory memory = memory_of(&walk->process->fd);
    const uint8_t *copy = copied_bytes(walk->capture, address, sizeof *value);
    if (copy)
        memcpy(value, copy, sizeof *value);
    return copy || (ordinary_bytes_at(&walk->process->images, address) >= sizeof *value &&
                    MEMORY_GET(&memory, address, value));
}

static pid_t next_thread(Dwfl *session, void *walk, void **thread)
{
    (void)session;
    const bool is_first = !*thread;
    *thread = walk;
    return is_first ? ANY_THREAD : 0;
}

static bool set_registers(Dwfl_Thread *thread, void *walk)
{
    const struct capture *capture = ((struct walk *)walk)->capture;
    for (int number = 0; number < PROGRAM_COUNTER; number++)
        if (capture->known >> number & 1)
            dwfl_thread_state_registers(thread, number, 1, &capture->registers[number]);
    dwfl_thread_state_register_pc(thread, capture->registers[PROGRAM_COUNTER]);
    return capture->known != 0;
}

/* The default would search the disk, and may ask a server. */
static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

/* A function's variables are in its part of the stack, or in the registers that its callees preserve. */
static void digest_registers(Dwfl_Frame *frame, uint64_t *digest)
{
#ifdef __aarch64__
    static const unsigned preserved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
#else
    static const unsigned preserved[] = {3, 6, 12, 13, 14, 15};
#endif
    Dwarf_Word value = 0;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        if (dwfl_frame_reg(frame, preserved[i], &value) == 0)
            digest_add(digest, value);
}

static void name_frame(const struct interpreter *process, const struct image *image,
                       struct unwound_frame *frame)
{
    struct memory memory = memory_of(&process->fd);
    struct elf elf;
    char symbol[LONGEST_SYMBOL] = "";
    if (elf_open(&memory, image->start, &elf))
        elf_name_function(&memory, &elf, frame->address, symbol, sizeof symbol);
    cleanup_free char *readable = cplus_demangle_v3(symbol, 0);
    snprintf(frame->function, sizeof frame->function, "%.*s", (int)sizeof frame->function - 1,
             readable ?: symbol);
}

/* Writes the frame that is held, if any. `end` is 0 if it is not known where its variables end. */
static bool write_frame(struct walk *walk, uint64_t end)
{
    struct unwound_frame frame = walk->frame;
    walk->frame.address = 0;
    const uint8_t *variables = copied_bytes(walk->capture, walk->frame_start, end - walk->frame_start);
    if (variables)
        digest_add_bytes(&frame.state, variables, end - walk->frame_start);
    return !frame.address || write(walk->output, &frame, sizeof frame) == sizeof frame;
}

static int visit_frame(Dwfl_Frame *frame, void *context)
{
    struct walk *walk = context;
    const struct interpreter *process = walk->process;
    Dwarf_Addr address = 0;
    Dwarf_Word start = 0;
    if (dwfl_frame_reg(frame, STACK_POINTER, &start) != 0 || !write_frame(walk, start) ||
        !dwfl_frame_pc(frame, &address, NULL))
        return DWARF_CB_ABORT;
    /* A caller's address is the one after its call, which may already be another function's. */
    address -= walk->depth > 0;
    const struct image *image = image_at(&process->images, address);
    if (!image)
        return DWARF_CB_ABORT;
    walk->frame = (struct unwound_frame){.capture = walk->index, .address = address};
    walk->frame_start = start;
    name_frame(process, image, &walk->frame);
    digest_registers(frame, &walk->frame.state);
    const bool is_interpreter = process->match == KNOWN_PYTHON && image->start == process->layout.image;
    return is_interpreter || ++walk->depth == MOST_FRAMES ? DWARF_CB_ABORT : DWARF_CB_OK;
}

void unwind_captures(const struct capture *captures, size_t count, const struct interpreter *process,
                     const int *files, int output)
{
    static const Dwfl_Callbacks no_search = {.find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    struct walk walk;
    Dwfl *session = dwfl_begin(&no_search);
    for (size_t i = 0; session && i < process->images.count; i++) {
        const struct image *image = &process->images.items[i];
        if (files[i] >= 0)
            dwfl_report_elf(session, image->path, image->path, files[i], image->start, false);
    }
    const bool is_ready = session && dwfl_report_end(session, NULL, NULL) == 0 &&
                          dwfl_attach_state(session, NULL, ANY_THREAD, &threads, &walk);
    for (size_t i = 0; is_ready && i < count; i++) {
        walk = (struct walk){.process = process, .capture = &captures[i], .index = i, .output = output};
        dwfl_getthread_frames(session, ANY_THREAD, visit_frame, &walk);
        write_frame(&walk, 0);
    }
    dwfl_end(session);
}
