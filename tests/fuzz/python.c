/* The readers of ELF objects, Python stacks and variables. The input picks a version, and then lists changes
 * to a sound interpreter's memory: two bytes of place, one of length, and the new bytes. A length of zero
 * makes a pointer to the next two bytes' place. */
#include "dump/positions.h"
#include "fuzz.h"
#include "proc/elf.h"
#include "support/fake_python.h"

static size_t place_at(const uint8_t *data)
{
    return (size_t)(data[0] | data[1] << 8) % (FAKE_SIZE - 16);
}

static void read_the_rest(const struct fake_python *fake, const struct python_stack *stack)
{
    struct memory memory = {fake_read, fake, 256 << 10};
    struct python_layout layout;
    struct elf elf;
    char name[40];
    if (elf_open(&memory, FAKE_BASE, &elf)) {
        elf_name_function(&memory, &elf, FAKE_BASE + FAKE_RUNTIME, name, sizeof name);
        assert(strnlen(name, sizeof name) < sizeof name);
    }
    if (!stack || python_find_layout(&memory, FAKE_BASE, &layout) != KNOWN_PYTHON)
        return;
    const struct python python = {.memory = &memory, .layout = &layout};
    uint64_t digest = 0;
    position_of(0, 1, stack);
    free(python_first_string_variable(python, stack->items));
    free(python_input_prompt(python, stack->items));
    python_digest_variables(python, stack->items, &digest);
    python_digest_globals(python, stack->items, &digest);
    python_outermost_loop(python, stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct fake_python fake = fake_python(9 + data[0] % 7);
    for (size_t i = 1, length = 0; i + 5 <= size; i += 3 + (length ? length : 2)) {
        length = data[i + 2] % 16;
        if (length == 0)
            FAKE_PUT(&fake, place_at(data + i) / 8 * 8,
                     (uint64_t){FAKE_BASE + place_at(data + i + 3) / 8 * 8});
        else if (i + 3 + length <= size)
            memcpy(fake.bytes + place_at(data + i), data + i + 3, length);
    }
    CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
    fake_stacks(&fake, 64 << 10, &stacks);
    read_the_rest(&fake, stacks.items);
    for (size_t i = 0; i < stacks.count; i++)
        for (size_t j = 0; j < stacks.items[i].count; j++)
            assert(strlen(stacks.items[i].items[j].file) + strlen(stacks.items[i].items[j].function) <= 4096);
    return 0;
}
