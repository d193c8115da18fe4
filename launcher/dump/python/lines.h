/* From an instruction to its line, through the three formats of table that CPython has had. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
    const uint8_t *bytes;
    size_t length;
    int32_t first_line;
};

/* `offset` counts bytes of bytecode. Returns 0 for an instruction that has no line. */
uint32_t python_line(uint8_t minor, struct line_table table, uint64_t offset);
