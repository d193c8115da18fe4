#include "proc/python/layout.h"

#include "base/text.h"
#include "proc/elf.h"

enum { OLDEST_MINOR = 9, FIRST_SELF_DESCRIBING_MINOR = 13, NEWEST_MINOR = 15 };

/* From 3.13, _PyRuntime starts with _Py_DebugOffsets, in which the interpreter lists its own offsets. The
 * last three columns say where in that list each one is. A test compares all of this with CPython's headers.
 */
/* clang-format off */
static const uint16_t offsets[PYTHON_FIELD_COUNT][NEWEST_MINOR - OLDEST_MINOR + 1] = {
    /*                        3.9 3.10 3.11 3.12 3.13 3.14 3.15 */
    [RUNTIME_INTERPRETERS] = { 32,  32,  40,  40,  40,  40,  40},
    [INTERPRETER_NEXT]     = {  0,   0,   0,   0,  64,  64,  64},
    [INTERPRETER_THREADS]  = {  8,   8,  16,  72,  72,  72,  72},
    [THREAD_NEXT]          = {  8,   8,   8,   8, 168, 192, 192},
    [THREAD_FRAME]         = { 24,  24,  56,  56, 184, 208, 208},
    [THREAD_PTHREAD]       = {176, 176, 152, 136,   0,   0,   0},
    [THREAD_NATIVE_ID]     = {  0,   0, 160, 144, 200, 224, 248},
    [CFRAME_FRAME]         = {  0,   0,   8,   0,   0,   0,   0},
    [FRAME_PREVIOUS]       = { 24,  24,  48,   8, 232, 256, 320},
    [FRAME_CODE]           = { 32,  32,  32,   0, 240, 264, 328},
    [FRAME_INSTRUCTION]    = {104,  96,  56,  56, 248, 272, 336},
    [FRAME_OWNER]          = {  0,   0,  69,  70, 264, 288, 352},
    [FRAME_BYTECODE_COPY]  = {  0,   0,   0,   0,   0, 304, 368},
    [FRAME_LOCALS]         = {360, 352,  72,  72, 256, 280, 344},
    [FRAME_GLOBALS]        = { 48,  48,   8,  24,   0,   0,   0},
    [CODE_LOCAL_COUNT]     = { 28,  28,  76,  72,   0,   0,   0},
    [CODE_FILE]            = {104, 104, 112, 112, 280, 320, 384},
    [CODE_NAME]            = {112, 112, 120, 120, 288, 328, 392},
    [CODE_FIRST_LINE]      = { 40,  40,  72,  68, 312, 352, 416},
    [CODE_LINE_TABLE]      = {120, 120, 136, 136, 304, 344, 408},
    [CODE_BYTECODE]        = {  0,   0, 184, 192, 344, 384, 448},
    [CODE_BYTECODE_COPIES] = {  0,   0,   0,   0,   0, 392, 456},
    [OBJECT_TYPE]          = {  8,   8,   8,   8, 360, 408, 472},
    [TYPE_NAME]            = { 24,  24,  24,  24, 376, 424, 488},
    [BYTES_LENGTH]         = { 16,  16,  16,  16, 520, 600, 696},
    [BYTES_DATA]           = { 32,  32,  32,  32, 528, 608, 704},
    [STRING_LENGTH]        = { 16,  16,  16,  16, 552, 632, 728},
    [STRING_STATE]         = { 32,  32,  32,  32, 544, 624, 720},
    [STRING_ASCII_DATA]    = { 48,  48,  48,  40, 560, 640, 736},
};
/* clang-format on */

uint16_t python_table_entry(uint8_t minor, enum python_field field)
{
    return offsets[field][minor - OLDEST_MINOR];
}

/* 0 for a version that cannot be told, and for an alpha or a beta, whose structures were still changing. */
static uint8_t minor_version(struct memory *memory, const struct elf *elf)
{
    const uint64_t address = elf_find_symbol(memory, elf, "Py_Version");
    /* Before 3.11 the version is exported only as code, but each release added functions of its own. */
    if (!address)
        return elf_find_symbol(memory, elf, "Py_NewRef")         ? 10
               : elf_find_symbol(memory, elf, "PyFrame_GetCode") ? 9
                                                                 : 0;
    const uint64_t version = memory_word(memory, address);
    const bool settled = (version & 0xf0) >= 0xc0;
    return version >> 24 == 3 && settled ? (uint8_t)(version >> 16) : 0;
}

static bool read_debug_offsets(struct memory *memory, struct python_layout *layout)
{
    struct {
        char cookie[8];
        uint64_t version, free_threaded;
    } header;
    if (!MEMORY_GET(memory, layout->runtime, &header) ||
        memcmp(header.cookie, "xdebugpy", sizeof header.cookie) != 0)
        return false;
    for (size_t field = 0; field < PYTHON_FIELD_COUNT; field++)
        if (layout->at[field] && !MEMORY_GET(memory, layout->runtime + layout->at[field], &layout->at[field]))
            return false;
    /* These two are not listed. Each has kept its place next to one that is. */
    layout->at[FRAME_GLOBALS] = layout->at[FRAME_CODE] + 3 * sizeof(uint64_t);
    layout->at[CODE_LOCAL_COUNT] = layout->at[CODE_FIRST_LINE] + sizeof(int32_t);
    layout->free_threaded = header.free_threaded != 0;
    /* 3.13's free-threaded build was an experiment. */
    return !layout->free_threaded || layout->minor >= 14;
}

enum python_match python_find_layout(struct memory *memory, uint64_t image, struct python_layout *layout)
{
    struct elf elf;
    if (!elf_open(memory, image, &elf))
        return NOT_PYTHON;
    *layout = (struct python_layout){.image = image, .runtime = elf_find_symbol(memory, &elf, "_PyRuntime")};
    if (!layout->runtime)
        return NOT_PYTHON;
    layout->int_type = elf_find_symbol(memory, &elf, "PyLong_Type");
    layout->minor = minor_version(memory, &elf);
    if (layout->minor < OLDEST_MINOR || layout->minor > NEWEST_MINOR)
        return UNKNOWN_PYTHON;
    for (enum python_field field = 0; field < PYTHON_FIELD_COUNT; field++)
        layout->at[field] = python_table_entry(layout->minor, field);
    return layout->minor < FIRST_SELF_DESCRIBING_MINOR || read_debug_offsets(memory, layout) ? KNOWN_PYTHON
                                                                                             : UNKNOWN_PYTHON;
}
