/* Tables of jobs, each with the ending that it must get. */
#pragma once

#include "support/shell.h"

#define AS_ROOT "as-level root"
#define AS_USER "as-level user"
#define UNPRIVILEGED "as-level unprivileged"

struct job_case {
    const char *where; /* what comes before `trainbox run` */
    const char *job;   /* its flags and command */
    const char *cause;
    int status;
    const char *says; /* NULL if trainbox must print nothing but which mechanisms it uses */
};

/* Runs a few at a time, each in a folder of its own. */
void check_cases(const struct job_case *cases, size_t count);

#define CHECK_CASES(...)                                                                                     \
    do {                                                                                                     \
        const struct job_case cases[] = {__VA_ARGS__};                                                       \
        check_cases(cases, sizeof cases / sizeof cases[0]);                                                  \
    } while (0)

/* The output of a jq filter on a report, without its last newline. */
const char *report_field(const char *path, const char *filter);

/* "KIND TYPE RANK job.py:12" for a report's error, with "null" for what is unknown; or just "null". */
const char *reported_error(const char *path);

/* "job.py:12" for the line of that file in tests/jobs/ that ends in "# mark: MARK". */
const char *marked_place(const char *job, const char *mark);

/* The path of a Python such as "3.12". Skips the test if it is not installed. */
const char *need_python(const char *version);
/* Those that `make deps-all` installs. */
enum { PYTHON_VERSION_COUNT = 8 };
extern const char *const python_versions[PYTHON_VERSION_COUNT];

/* Builds stand-ins for libcuda.so.1 and libnccl.so.2, and a libsolver.so that calls the first, in `folder`.
 */
void build_spinning_libraries(const char *folder);

/* How many messages trainbox printed, other than those that announce a weaker mechanism. */
size_t count_messages(const char *err);
