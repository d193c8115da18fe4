#include "base/cleanup.h"
#include "support/fake_python.h"

#include <criterion/criterion.h>

Test(python, each_version_gives_file_function_and_line)
{
    for (uint8_t minor = 9; minor <= 15; minor++) {
        const struct fake_python fake = fake_python(minor);
        CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
        cr_assert_eq(fake_stacks(&fake, MEMORY_BUDGET, &stacks), KNOWN_PYTHON, "3.%d", minor);
        cr_assert(stacks.count == 1 && stacks.items[0].count == 1 && !stacks.items[0].cut_short, "3.%d",
                  minor);
        cr_assert_str_eq(stacks.items[0].items[0].file, "a.py");
        cr_assert_str_eq(stacks.items[0].items[0].function, "step");
        cr_assert_eq(stacks.items[0].items[0].line, 7, "3.%d", minor);
    }
}

Test(python, an_unknown_version_gets_no_guess)
{
    struct fake_python fakes[] = {fake_python(8), fake_python(16), fake_python(14), fake_python(13)};
    fakes[2].bytes[FAKE_VERSION] = 0xa1;   /* an alpha */
    fakes[3].bytes[FAKE_RUNTIME + 16] = 1; /* free-threaded */
    for (size_t i = 0; i < COUNT_OF(fakes); i++) {
        struct python_stacks stacks = {0};
        cr_assert_eq(fake_stacks(&fakes[i], MEMORY_BUDGET, &stacks), UNKNOWN_PYTHON, "case %zu", i);
    }
}

Test(python, an_interpreter_with_only_the_older_hash_table_is_found)
{
    struct fake_python fake = fake_python(12);
    FAKE_PUT(&fake, FAKE_DYNAMIC, (Elf64_Dyn){DT_HASH, {FAKE_HASHES}});
    FAKE_PUT(&fake, FAKE_HASHES, (uint32_t[]){1, 3});
    CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
    cr_assert_eq(fake_stacks(&fake, MEMORY_BUDGET, &stacks), KNOWN_PYTHON);
    cr_assert_eq(stacks.count, 1);
}

Test(python, an_object_of_the_wrong_type_is_not_shown_as_a_frame)
{
    struct fake_python fake = fake_python(12);
    fake_type(&fake, FAKE_CODE, 1, "list");
    struct python_stacks stacks = {0};
    fake_stacks(&fake, MEMORY_BUDGET, &stacks);
    cr_assert_eq(stacks.count, 0);
}

Test(python, lists_that_loop_come_to_an_end)
{
    struct fake_python fake = fake_python(12);
    fake_point(&fake, FAKE_FRAME, FRAME_PREVIOUS, FAKE_FRAME);
    fake_point(&fake, FAKE_THREAD, THREAD_NEXT, FAKE_THREAD);
    fake_point(&fake, FAKE_INTERPRETER, INTERPRETER_NEXT, FAKE_INTERPRETER);
    CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
    fake_stacks(&fake, MEMORY_BUDGET, &stacks);
    cr_assert(stacks.count > 1 && stacks.count < 1000);
    cr_assert(stacks.items[0].cut_short);
}

Test(python, damaged_memory_is_read_safely)
{
    unsigned seed = 1;
    size_t readable = 0;
    for (int round = 0; round < 5000; round++) {
        struct fake_python fake = fake_python((uint8_t)(9 + round % 7));
        for (int change = 0; change < 24; change++)
            fake.bytes[rand_r(&seed) % FAKE_SIZE] = (uint8_t)rand_r(&seed);
        CLEANUP(python_stacks_free) struct python_stacks stacks = {0};
        fake_stacks(&fake, 1 << 16, &stacks);
        readable += stacks.count > 0;
    }
    cr_assert(readable > 0 && readable < 5000, "the damage should matter in some rounds, and not in all");
}
