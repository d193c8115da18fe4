/* The variables of a Python frame. */
#include "proc/python/stacks.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/digest.h"

#include <string.h>
#include <sys/param.h>

enum { MOST_LOCALS = 256, MOST_VALUES = 1024, OPERANDS = 16, LONGEST_BODY = 32 };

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

/* A dict's body has its length, a version, its PyDictKeysObject and, if it is an instance's, its values.
 * The keys have a header, a hash index whose width depends on their number, and the entries. */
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
    struct dictionary found = {0};
    if (python.layout->minor < 11 && MEMORY_GET(python.memory, keys, &old)) {
        const uint64_t index_width = old.size < 1 << 8 ? 1 : old.size < 1 << 16 ? 2 : 4;
        found = (struct dictionary){keys + sizeof old + old.size * index_width, old.count, 3};
    } else if (python.layout->minor >= 11 && MEMORY_GET(python.memory, keys, &new)) {
        found = (struct dictionary){keys + sizeof new + ((uint64_t)1 << new.log2_index_bytes % 64), new.count,
                                    new.has_only_strings ? 2 : 3};
    }
    const uint64_t values = memory_word(python.memory, body_of(python, dictionary) + 3 * sizeof(uint64_t));
    return values ? (struct dictionary){values + (python.layout->minor >= 13 ? sizeof values : 0),
                                        found.count, 1}
                  : found;
}

/* A module's imports come first and its loop's variables last, so it is the last that are read. */
static void add_values(struct python python, struct dictionary dictionary, uint64_t *digest)
{
    const uint64_t count = MIN(dictionary.count, MOST_VALUES),
                   entry_size = dictionary.entry_words * sizeof(uint64_t);
    uint64_t entries[MOST_VALUES * 3];
    if (memory_read(python.memory, dictionary.entries + (dictionary.count - count) * entry_size, entries,
                    count * entry_size))
        for (size_t i = 1; i <= count; i++)
            add_object(python, entries[i * dictionary.entry_words - 1], digest);
}

void python_digest_globals(struct python python, const struct python_frame *frame, uint64_t *digest)
{
    add_values(python, open_dictionary(python, python_word(python, frame->address, FRAME_GLOBALS)), digest);
}

/* Until 3.10 an instance of a class has a dict for its attributes. Later ones have a bare array of values,
 * until something asks for their __dict__. Returns where that array is and how long, or else the dict. */
static struct dictionary open_attributes(struct python python, uint64_t object)
{
    enum {
        WORD = sizeof(uint64_t),
        FLAGS_AFTER_NAME = 18 * WORD,
        HAS_INLINE_VALUES = 1 << 2,
        HAS_MANAGED_DICT = 1 << 4
    };
    const uint8_t minor = python.layout->minor;
    const uint64_t type = python_word(python, object, OBJECT_TYPE), body = body_of(python, object);
    const uint64_t flags = memory_word(python.memory, type + python.layout->at[TYPE_NAME] + FLAGS_AFTER_NAME);
    if (minor >= 11 && !(flags & HAS_MANAGED_DICT))
        return (struct dictionary){0};
    uint64_t dictionary =
        memory_word(python.memory,
                    minor < 11 ? body : object - (python.layout->free_threaded ? 1U : 3U) * (uint64_t)WORD);
    /* From 3.13 the array follows the object and a word whose first byte is its length. Before, it is
     * elsewhere, and the last byte but one before it counts the values that are set. */
    if (minor >= 13 && (flags & HAS_INLINE_VALUES))
        return (struct dictionary){body + WORD, (uint8_t)memory_word(python.memory, body), 1};
    const uint64_t values = minor == 11 ? memory_word(python.memory, object - 4 * (uint64_t)WORD)
                            : minor == 12 && (dictionary & 1) ? dictionary + 1
                                                              : 0;
    uint8_t count = 0;
    if (values && MEMORY_GET(python.memory, values - 2, &count))
        return (struct dictionary){values, count, 1};
    return python_has_type(python, dictionary, "dict") ? open_dictionary(python, dictionary)
                                                       : (struct dictionary){0};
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
    /* A method's loop may count in `self.step`. */
    if (owner == CODE_OF_USER && count > 0)
        add_values(python, open_attributes(python, locals[0]), digest);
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

/* The address of the values that the frame works on, which follow its variables. */
static uint64_t first_operand(struct python python, const struct python_frame *frame)
{
    uint64_t locals[MOST_LOCALS];
    return frame->address + python.layout->at[FRAME_LOCALS] +
           read_locals(python, frame, locals) * sizeof *locals;
}

/* During a call the function and its arguments are operands. From 3.13 a null comes between them. */
char *python_input_prompt(struct python python, const struct python_frame *frame)
{
    uint64_t slot = first_operand(python, frame);
    const uint64_t to_argument = (python.layout->minor >= 13 ? 2 : 1) * sizeof slot;
    for (size_t i = 0; i < OPERANDS; i++, slot += sizeof slot)
        if (is_input(python, PYTHON_UNTAGGED(memory_word(python.memory, slot))))
            return python_string(python, PYTHON_UNTAGGED(memory_word(python.memory, slot + to_argument)));
    return NULL;
}

/* A range's iterator has an index, a start, a step and a length; from 3.12 it has no index, and counts the
 * length down. A list's has an index and the list, and an enumerate has an index and the iterator. */
static uint64_t turns_left(struct python python, uint64_t iterator)
{
    uint64_t fields[4] = {0};
    if (python_has_type(python, iterator, "enumerate"))
        iterator = memory_word(python.memory, body_of(python, iterator) + sizeof *fields);
    if (!iterator || !MEMORY_GET(python.memory, body_of(python, iterator), &fields))
        return 0;
    if (python_has_type(python, iterator, "range_iterator"))
        return python.layout->minor >= 12 ? fields[2] : excess(fields[3], fields[0]);
    if (python_has_type(python, iterator, "list_iterator"))
        return excess(memory_word(python.memory, body_of(python, fields[1])), fields[0]);
    return 0;
}

/* A `for` keeps its iterator among the operands for as long as it runs. */
struct python_loop python_outermost_loop(struct python python, const struct python_stack *stack)
{
    for (size_t depth = stack->count; depth-- > 0;) {
        if (python_code_owner(&stack->items[depth]) != CODE_OF_USER)
            continue;
        const uint64_t first = first_operand(python, &stack->items[depth]);
        for (size_t i = 0; i < OPERANDS; i++) {
            const uint64_t object = PYTHON_UNTAGGED(memory_word(python.memory, first + i * sizeof first));
            const uint64_t left = turns_left(python, object);
            if (left > 0)
                return (struct python_loop){object, left};
        }
    }
    return (struct python_loop){0};
}
