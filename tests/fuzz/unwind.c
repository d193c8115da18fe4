/* The native unwinder, on made-up registers and stacks over this program's own libraries. The input is a list
 * of words: the set of known registers, each register, and then the stack. */
#include "fuzz.h"
#include "proc/native/capture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#define STACK_ADDRESS ((uint64_t)1 << 44)

enum { WORD = sizeof(uint64_t), MOST_FRAMES = 64 };

static struct interpreter process;
static struct capture capture;

/* A random number would end every walk at once. So a word's top byte can turn the rest into an address in the
 * stack, or in one of the libraries. */
static uint64_t expand(const uint8_t *data)
{
    uint64_t word = 0;
    memcpy(&word, data, sizeof word);
    const struct image *image = &process.images.items[(uint8_t)(word >> 48) % process.images.count];
    switch (word >> 56 & 3) {
    case 0:
        return word;
    case 1:
        return STACK_ADDRESS + (word & 0x3ff);
    default:
        return image->start + (uint32_t)word % (image->end - image->start);
    }
}

static void read_capture(const uint8_t *data, size_t words)
{
    memcpy(&capture.known, data, WORD);
    capture.known |= (uint64_t)1 << STACK_POINTER | (uint64_t)1 << PROGRAM_COUNTER;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        capture.registers[i] = expand(data + (1 + i) * WORD);
    capture.stack_pointer = STACK_ADDRESS;
    capture.length = MIN((words - 1 - REGISTER_COUNT) * WORD, sizeof capture.stack);
    for (size_t at = 0; at < capture.length; at += WORD)
        memcpy(capture.stack + at, &(uint64_t){expand(data + (size_t)(1 + REGISTER_COUNT) * WORD + at)},
               WORD);
}

static void check_frames(int output)
{
    struct unwound_frame frame;
    for (size_t i = 0; pread(output, &frame, sizeof frame, (off_t)(i * sizeof frame)) == sizeof frame; i++) {
        assert(i < MOST_FRAMES && frame.capture == 0 && image_at(&process.images, frame.address));
        assert(memchr(frame.function, '\0', sizeof frame.function));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size / WORD <= REGISTER_COUNT)
        return 0;
    if (process.images.count == 0)
        interpreter_open(getpid(), &process);
    assert(process.images.count > 0);
    read_capture(data, size / WORD);
    cleanup_free int *files = xcalloc(process.images.count, sizeof *files);
    for (size_t i = 0; i < process.images.count; i++)
        files[i] = open(process.images.items[i].path, O_RDONLY | O_CLOEXEC);
    cleanup_close int output = memfd_create("frames", MFD_CLOEXEC);
    unwind_captures(&capture, 1, &process, files, output);
    check_frames(output);
    return 0;
}
