/* A small interpreter's memory, for the unit tests and the fuzzer to damage: an ELF object with its symbols,
 * and one thread that is at line 7 of "a.py", in "step". */
#pragma once

#include "proc/python/stacks.h"

#include <elf.h>
#include <string.h>

/* Where each thing is, from FAKE_BASE. */
enum {
    FAKE_BASE = 0x10000,
    FAKE_DYNAMIC = 0x100,
    FAKE_HASHES = 0x140,
    FAKE_SYMBOLS = 0x180,
    FAKE_NAMES = 0x200,
    FAKE_VERSION = 0x280,
    FAKE_RUNTIME = 0x300,
    FAKE_INTERPRETER = 0x600,
    FAKE_THREAD = 0x700,
    FAKE_CFRAME = 0x7e0,
    FAKE_FRAME = 0x800,
    FAKE_CODE = 0x880,
    FAKE_FILE = 0x980,
    FAKE_FUNCTION = 0xa00,
    FAKE_LINES = 0xa80,
    FAKE_TYPES = 0xb00,
    FAKE_SIZE = 0xc00,
};

struct fake_python {
    uint8_t bytes[FAKE_SIZE];
    uint16_t at[PYTHON_FIELD_COUNT];
};

#define FAKE_PUT(fake, offset, ...) memcpy((fake)->bytes + (offset), &(__VA_ARGS__), sizeof(__VA_ARGS__))

static inline void fake_point(struct fake_python *fake, size_t object, enum python_field field, size_t target)
{
    FAKE_PUT(fake, object + fake->at[field], (uint64_t){FAKE_BASE + target});
}

static inline void fake_elf(struct fake_python *fake, uint8_t minor)
{
    FAKE_PUT(fake, 0, (Elf64_Ehdr){.e_ident = ELFMAG "\2", .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 2});
    FAKE_PUT(fake, sizeof(Elf64_Ehdr),
             (Elf64_Phdr[]){{.p_type = PT_LOAD}, {.p_type = PT_DYNAMIC, .p_vaddr = FAKE_DYNAMIC}});
    FAKE_PUT(
        fake, FAKE_DYNAMIC,
        (Elf64_Dyn[]){{DT_GNU_HASH, {FAKE_HASHES}}, {DT_SYMTAB, {FAKE_SYMBOLS}}, {DT_STRTAB, {FAKE_NAMES}}});
    FAKE_PUT(fake, FAKE_HASHES, (uint32_t[]){1, 1, 0, 0, 1, 0, 1});
    FAKE_PUT(fake, FAKE_SYMBOLS,
             (Elf64_Sym[]){{0},
                           {.st_shndx = 1, .st_value = FAKE_RUNTIME},
                           {.st_name = 32, .st_shndx = 1, .st_value = FAKE_VERSION}});
    const char *marker = minor == 8    ? "Py_Main"
                         : minor == 9  ? "PyFrame_GetCode"
                         : minor == 10 ? "Py_NewRef"
                                       : "Py_Version";
    FAKE_PUT(fake, FAKE_NAMES, "_PyRuntime");
    memcpy(fake->bytes + FAKE_NAMES + 32, marker, strlen(marker) + 1);
    FAKE_PUT(fake, FAKE_VERSION, (uint64_t){0x030000f0 | (uint64_t)minor << 16});
}

/* A version that describes itself is given the offsets of 3.12. */
static inline void fake_offsets(struct fake_python *fake, uint8_t minor)
{
    FAKE_PUT(fake, FAKE_RUNTIME, "xdebugpy");
    for (enum python_field field = 0; field < PYTHON_FIELD_COUNT; field++)
        fake->at[field] = python_table_entry(minor < 9 || minor > 12 ? 12 : minor, field);
    if (minor < 13 || minor > 15)
        return;
    fake->at[RUNTIME_INTERPRETERS] = FAKE_INTERPRETER - FAKE_RUNTIME - 8;
    for (enum python_field field = 0; field < PYTHON_FIELD_COUNT; field++)
        if (python_table_entry(minor, field))
            FAKE_PUT(fake, FAKE_RUNTIME + python_table_entry(minor, field), (uint64_t){fake->at[field]});
}

static inline void fake_type(struct fake_python *fake, size_t object, size_t index, const char *name)
{
    const size_t type = FAKE_TYPES + 64 * index;
    fake_point(fake, object, OBJECT_TYPE, type);
    fake_point(fake, type, TYPE_NAME, type + 32);
    memcpy(fake->bytes + type + 32, name, strlen(name) + 1);
}

static inline void fake_string(struct fake_python *fake, enum python_field field, size_t string,
                               const char *text)
{
    enum { COMPACT_ASCII = 0x64 };
    fake_point(fake, FAKE_CODE, field, string);
    fake_type(fake, string, 0, "str");
    FAKE_PUT(fake, string + fake->at[STRING_LENGTH], (uint64_t){strlen(text)});
    fake->bytes[string + fake->at[STRING_STATE]] = COMPACT_ASCII;
    memcpy(fake->bytes + string + fake->at[STRING_ASCII_DATA], text, strlen(text) + 1);
}

static inline struct fake_python fake_python(uint8_t minor)
{
    struct fake_python fake = {0};
    fake_elf(&fake, minor);
    fake_offsets(&fake, minor);
    fake_point(&fake, FAKE_RUNTIME, RUNTIME_INTERPRETERS, FAKE_INTERPRETER);
    fake_point(&fake, FAKE_INTERPRETER, INTERPRETER_THREADS, FAKE_THREAD);
    fake_point(&fake, FAKE_THREAD, THREAD_FRAME, minor == 11 || minor == 12 ? FAKE_CFRAME : FAKE_FRAME);
    fake_point(&fake, FAKE_CFRAME, CFRAME_FRAME, FAKE_FRAME);
    fake_point(&fake, FAKE_FRAME, FRAME_CODE, FAKE_CODE);
    fake_type(&fake, FAKE_CODE, 1, "code");
    fake_string(&fake, CODE_FILE, FAKE_FILE, "a.py");
    fake_string(&fake, CODE_NAME, FAKE_FUNCTION, "step");
    fake.bytes[FAKE_CODE + fake.at[CODE_FIRST_LINE]] = 5;
    fake_point(&fake, FAKE_CODE, CODE_LINE_TABLE, FAKE_LINES);
    fake_type(&fake, FAKE_LINES, 2, "bytes");
    fake.bytes[FAKE_LINES + fake.at[BYTES_LENGTH]] = 2;
    FAKE_PUT(&fake, FAKE_LINES + fake.at[BYTES_DATA],
             (uint8_t[]){minor == 9    ? 0
                         : minor == 10 ? 2
                                       : 0xe8,
                         minor < 11 ? 2 : 4});
    return fake;
}

static inline bool fake_read(const void *fake, uint64_t address, void *buffer, size_t size)
{
    if (address < FAKE_BASE || size > FAKE_SIZE || address - FAKE_BASE > FAKE_SIZE - size)
        return false;
    memcpy(buffer, ((const struct fake_python *)fake)->bytes + (address - FAKE_BASE), size);
    return true;
}

static inline enum python_match fake_stacks(const struct fake_python *fake, size_t budget,
                                            struct python_stacks *stacks)
{
    struct memory memory = {fake_read, fake, budget};
    struct python_layout layout;
    const enum python_match match = python_find_layout(&memory, FAKE_BASE, &layout);
    if (match == KNOWN_PYTHON)
        python_read_stacks((struct python){.memory = &memory, .layout = &layout}, stacks);
    return match;
}
