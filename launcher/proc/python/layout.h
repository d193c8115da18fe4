/* Where each version of CPython keeps what a stack is made of. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proc/memory.h"

/* Offsets in bytes, the same on x86-64 and aarch64. */
enum python_field {
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    THREAD_NEXT,
    THREAD_FRAME,     /* in 3.11 and 3.12 it leads to a _PyCFrame */
    THREAD_PTHREAD,   /* needed before 3.11 */
    THREAD_NATIVE_ID, /* from 3.11 */
    CFRAME_FRAME,     /* 3.11 and 3.12 */
    FRAME_PREVIOUS,
    FRAME_CODE,
    FRAME_INSTRUCTION,   /* an index before 3.11, then a pointer */
    FRAME_OWNER,         /* from 3.11 */
    FRAME_BYTECODE_COPY, /* free-threaded */
    FRAME_LOCALS,        /* the variables, and after them the values that the current line works on */
    FRAME_GLOBALS,
    CODE_LOCAL_COUNT,
    CODE_FILE,
    CODE_NAME,
    CODE_FIRST_LINE,
    CODE_LINE_TABLE,
    CODE_BYTECODE,        /* from 3.11 */
    CODE_BYTECODE_COPIES, /* free-threaded */
    OBJECT_TYPE,
    TYPE_NAME,
    BYTES_LENGTH,
    BYTES_DATA,
    STRING_LENGTH,
    STRING_STATE,
    STRING_ASCII_DATA,
    PYTHON_FIELD_COUNT,
};

struct python_layout {
    uint8_t minor; /* 12 for Python 3.12 */
    bool free_threaded;
    uint64_t image, runtime, int_type; /* the addresses of the ELF object, _PyRuntime and PyLong_Type */
    uint64_t at[PYTHON_FIELD_COUNT];
};

enum python_match { NOT_PYTHON, UNKNOWN_PYTHON, KNOWN_PYTHON };

/* Looks for an interpreter in the ELF object that is mapped at `image`. */
enum python_match python_find_layout(struct memory *memory, uint64_t image, struct python_layout *layout);

/* The built-in table, for a known version. From 3.13 it gives places in _Py_DebugOffsets. */
uint16_t python_table_entry(uint8_t minor, enum python_field field);

/* lines.c: from an instruction to its line, through the three formats of line table that CPython has had. */

struct line_table {
    const uint8_t *bytes;
    size_t length;
    int32_t first_line;
};

/* `offset` counts bytes of bytecode. Returns 0 for an instruction that has no line. */
uint32_t python_line(uint8_t minor, struct line_table table, uint64_t offset);
