/* The end of a job's stderr, and the words that are made of it. */
#include "verdict/errors/log.h"
#include "fuzz.h"

#include <signal.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct ending endings[] = {
        {.wait_status = 1 << 8}, {.wait_status = SIGSEGV}, {.wait_status = SIGABRT}, {.reason = END_STALL}};
    CLEANUP(logged_errors_free) struct logged_errors errors = {0};
    errors_parse((const char *)data, size, &errors);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        CLEANUP(text_free) struct text line = {0}, again = {0};
        const struct job_error error = find_first_error(&errors, &endings[i], 0);
        describe_error(&error, &line);
        text_append_printable(&again, text_string(&line));
        assert(equal(text_string(&line), text_string(&again)));
        assert(error.rank >= NO_RANK && error.pid >= 0);
    }
    return 0;
}
