/* The variables of a Python frame. */
#include "proc/python/stacks.h"

#include "base/cleanup.h"
#include "base/digest.h"

#include <string.h>
#include <sys/param.h>

enum { MOST_LOCALS = 256, MOST_GLOBALS = 1024, OPERANDS = 16, LONGEST_BODY = 32 };

/* Every object starts with a header that ends in its type. Its own fields follow. */
static uint64_t body_of(struct python python, uint64_t object)
{
    return object + python.layout->at[OBJECT_TYPE] + sizeof(uint64_t);
}

/* Returns how many it read. */
static size_t read_locals(struct python python, const struct python_frame *frame,
                          uint64_t locals[MOST_LOCALS])
{
    uint32_t count = 0;
    if (!PYTHON_GET(python, frame->code, CODE_LOCAL_COUNT, &count))
        return 0;
    count = MIN(count, MOST_LOCALS);
    if (!memory_read(python.memory, frame->address + python.layout->at[FRAME_LOCALS], locals,
                     count * sizeof *locals))
        return 0;
    for (size_t i = 0; i < count; i++)
        locals[i] = PYTHON_UNTAGGED(locals[i]);
    return count;
}

/* The address is not enough, since a loop's variable may only swap between two that the allocator reuses. So
 * the object's first fields go in too: a number's value, a container's length, an iterator's position. */
static void add_object(struct python python, uint64_t object, uint64_t *digest)
{
    struct {
        uint64_t name, basic_size, item_size;
    } type;
    uint8_t body[LONGEST_BODY];
    digest_add(digest, object);
    if (!object || !PYTHON_GET(python, python_word(python, object, OBJECT_TYPE), TYPE_NAME, &type))
        return;
    const size_t size = MIN(type.basic_size + type.item_size - body_of(python, 0), sizeof body);
    if (memory_read(python.memory, body_of(python, object), body, size))
        digest_add_bytes(digest, body, size);
}

struct dictionary {
    uint64_t entries, count;
    size_t entry_words; /* the value is the last of them */
};

/* A dict's body has its length, a version and then its PyDictKeysObject. That has a header, a hash index
 * whose width depends on its size, and the entries. */
static struct dictionary open_dictionary(struct python python, uint64_t dictionary)
{
    const uint64_t keys = memory_word(python.memory, body_of(python, dictionary) + 2 * sizeof(uint64_t));
    struct {
        uint64_t references, size, lookup, usable, count;
    } old;
    struct {
        uint64_t references;
        uint8_t log2_size, log2_index_bytes, has_only_strings;
        uint64_t usable, count;
    } new;
    if (python.layout->minor < 11 && MEMORY_GET(python.memory, keys, &old))
        return (struct dictionary){keys + sizeof old +
                                       old.size * (old.size < 1 << 8    ? 1
                                                   : old.size < 1 << 16 ? 2
                                                                        : 4),
                                   old.count, 3};
    if (python.layout->minor >= 11 && MEMORY_GET(python.memory, keys, &new))
        return (struct dictionary){keys + sizeof new + ((uint64_t)1 << new.log2_index_bytes % 64), new.count,
                                   new.has_only_strings ? 2 : 3};
    return (struct dictionary){0};
}

/* A module's imports come first and its loop's variables last, so it is the last that are read. */
void python_digest_globals(struct python python, const struct python_frame *frame, uint64_t *digest)
{
    const struct dictionary globals =
        open_dictionary(python, python_word(python, frame->address, FRAME_GLOBALS));
    const uint64_t count = MIN(globals.count, MOST_GLOBALS),
                   entry_size = globals.entry_words * sizeof(uint64_t);
    uint64_t entries[MOST_GLOBALS * 3];
    if (memory_read(python.memory, globals.entries + (globals.count - count) * entry_size, entries,
                    count * entry_size))
        for (size_t i = 1; i <= count; i++)
            add_object(python, entries[i * globals.entry_words - 1], digest);
}

void python_digest_variables(struct python python, const struct python_frame *frame, uint64_t *digest)
{
    const enum code_owner owner = python_code_owner(frame);
    uint64_t locals[MOST_LOCALS];
    const size_t count = owner == CODE_OF_PYTHON ? 0 : read_locals(python, frame, locals);
    for (size_t i = 0; i < count; i++)
        if (owner == CODE_OF_USER ||
            (locals[i] && python_word(python, locals[i], OBJECT_TYPE) == python.layout->int_type))
            add_object(python, locals[i], digest);
}

char *python_first_string_variable(struct python python, const struct python_frame *frame)
{
    uint64_t locals[MOST_LOCALS];
    const size_t count = read_locals(python, frame, locals);
    char *string = NULL;
    for (size_t i = 0; i < count && !string; i++)
        string = python_string(python, locals[i]);
    return string;
}

/* The body of a built-in function starts with its PyMethodDef, and that with its name. */
static bool is_input(struct python python, uint64_t object)
{
    char name[sizeof "input"];
    return python_has_type(python, object, "builtin_function_or_method") &&
           MEMORY_GET(python.memory,
                      memory_word(python.memory, memory_word(python.memory, body_of(python, object))),
                      &name) &&
           memcmp(name, "input", sizeof name) == 0;
}

/* During a call the function and its arguments follow the variables. From 3.13 a null comes between them. */
char *python_input_prompt(struct python python, const struct python_frame *frame)
{
    uint64_t locals[MOST_LOCALS];
    uint64_t slot =
        frame->address + python.layout->at[FRAME_LOCALS] + read_locals(python, frame, locals) * sizeof slot;
    const uint64_t to_argument = (python.layout->minor >= 13 ? 2 : 1) * sizeof slot;
    for (size_t i = 0; i < OPERANDS; i++, slot += sizeof slot)
        if (is_input(python, PYTHON_UNTAGGED(memory_word(python.memory, slot))))
            return python_string(python, PYTHON_UNTAGGED(memory_word(python.memory, slot + to_argument)));
    return NULL;
}
