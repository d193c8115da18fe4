/* Reading the objects of an interpreter in another process. */
#pragma once

#include "proc/python/layout.h"

struct python {
    struct memory *memory;
    const struct python_layout *layout;
    struct python_places *places; /* may be NULL: see stacks.h */
};

/* From 3.14 a frame keeps tags in the lowest bits of its pointers. */
#define PYTHON_UNTAGGED(pointer) ((pointer) & ~(uint64_t)3)

#define PYTHON_GET(python, object, field, value)                                                             \
    MEMORY_GET((python).memory, (object) + (python).layout->at[field], value)

/* 0 if it cannot be read. */
uint64_t python_word(struct python python, uint64_t object, enum python_field field);

/* Checks an object's type by name. This keeps us from showing garbage when a frame has been freed, or the
 * build has another layout. */
bool python_has_type(struct python python, uint64_t object, const char *type);

/* Returns UTF-8 for the caller to free, or NULL if the object is no string. */
char *python_string(struct python python, uint64_t string);
