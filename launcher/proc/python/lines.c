#include "proc/python/layout.h"

#include <stdbool.h>

/* 3.9: pairs of a step in the bytecode and the step in lines that comes after it. */
static int64_t line_from_steps(struct line_table table, uint64_t offset)
{
    int64_t line = table.first_line;
    uint64_t start = 0;
    for (size_t i = 0; i + 1 < table.length && (start += table.bytes[i]) <= offset; i += 2)
        line += (int8_t)table.bytes[i + 1];
    return line;
}

/* 3.10: pairs of the length of a range and the step in lines that comes before it. */
static int64_t line_from_ranges(struct line_table table, uint64_t offset)
{
    int64_t line = table.first_line;
    uint64_t end = 0;
    for (size_t i = 0; i + 1 < table.length; i += 2) {
        const bool has_line = (int8_t)table.bytes[i + 1] != INT8_MIN;
        line += has_line ? (int8_t)table.bytes[i + 1] : 0;
        end += table.bytes[i];
        if (end > offset)
            return has_line ? line : 0;
    }
    return 0;
}

/* Six bits a byte, the lowest first; a seventh says that more follow. The number's lowest bit is its sign. */
static int64_t signed_varint(struct line_table table, size_t at)
{
    int64_t value = 0;
    for (unsigned shift = 0; at < table.length && shift <= 30; shift += 6, at++) {
        value |= (int64_t)(table.bytes[at] & 0x3f) << shift;
        if (!(table.bytes[at] & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has its top bit set. Then come four bits of form, and three of length
 * in two-byte instructions, less one. */
static int64_t line_from_locations(struct line_table table, uint64_t offset)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };
    int64_t line = table.first_line;
    uint64_t end = 0;
    for (size_t i = 0; i < table.length; i++) {
        if (!(table.bytes[i] & 0x80))
            continue;
        const int form = table.bytes[i] >> 3 & 0xf;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table, i + 1);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        end += 2 * (uint64_t)((table.bytes[i] & 7) + 1);
        if (end > offset)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t python_line(uint8_t minor, struct line_table table, uint64_t offset)
{
    const int64_t line = minor < 10    ? line_from_steps(table, offset)
                         : minor == 10 ? line_from_ranges(table, offset)
                                       : line_from_locations(table, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
