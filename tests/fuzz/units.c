/* Sizes, durations, signals and lists of CPUs. What is accepted is in range, and reads back the same. */
#include "settings/units.h"
#include "base/cpus.h"
#include "base/format.h"
#include "fuzz.h"

#include <inttypes.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(text_free) struct text text = input_text(data, size);
    struct error err;
    uint64_t bytes = 0, bytes_again = 0;
    if (parse_size(text.data, sixteen_gib, &bytes, &err)) {
        cleanup_free char *exact = xasprintf("%" PRIu64 "b", bytes);
        assert(parse_size(exact, sixteen_gib, &bytes_again, &err) && bytes_again == bytes);
    }
    int64_t milliseconds = 0;
    if (parse_duration(text.data, &milliseconds, &err))
        assert(milliseconds >= 0 && milliseconds <= LONGEST_DURATION_MS);
    int signal = 0, signal_again = 0;
    if (parse_signal(text.data, &signal, &err))
        assert(parse_signal(format_signal(signal).text, &signal_again, &err) && signal_again == signal);
    double number = 0;
    if (parse_decimal(text.data, &number, &err))
        assert(number >= 0 && number < 1e20);
    cpus_parse(text.data, &(struct cpus){0}, &err);
    return 0;
}
