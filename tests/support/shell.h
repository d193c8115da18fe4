/* Running commands as a user would: in bash, in the test's own scratch folder, with trainbox, tests/jobs/ and
 * tests/rigs/ on PATH. Every wait is for an event, and fails the test after PATIENCE_SECONDS. */
#pragma once

#include <criterion/criterion.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#define FORMATTED(index) __attribute__((format(printf, index, (index) + 1)))

enum { PATIENCE_SECONDS = 180 };

struct outcome {
    int status; /* as a shell reports it: 128+N for signal N */
    int signal; /* 0 if it exited */
    const char *out, *err;
};

/* A running command. Start the line with `exec` to make `pid` that program's own. */
struct child {
    pid_t pid;
    int input; /* the write end of its stdin */
    char out_path[32], err_path[32];
    size_t seen; /* how much of its output await_output() has gone past */
};

/* Runs a command line to its end, with nothing on stdin. */
struct outcome sh(const char *format, ...) FORMATTED(1);
struct child start(const char *format, ...) FORMATTED(1);
/* Closes its stdin and waits for it. */
struct outcome finish(struct child *child);
/* Waits for `text` on stdout, after what earlier calls found. Returns what follows it. */
const char *await_output(struct child *child, const char *text);
/* Waits for `text` anywhere on stderr. */
void await_error(const struct child *child, const char *text);
/* Waits until a command line succeeds. */
void await_success(const char *format, ...) FORMATTED(1);

/* The scratch folder, which any user may write. It is the working folder from the first call of anything
 * here. */
const char *scratch(void);
void write_file(const char *path, const char *content);
/* "" if there is no such file. Like all strings here, the result lives until the test ends. */
const char *file_text(const char *path);
const char *textf(const char *format, ...) FORMATTED(1);
size_t occurrences(const char *text, const char *part);

/* The live processes that this test's commands started, at any depth and in any namespace, as "PID NAME"
 * lines. */
const char *survivors(void);
void await_no_survivors(void);

/* A line for whoever runs the tests. */
void remark(const char *text);
/* Skips the test with this reason. In CI it fails instead. */
void skip(const char *reason);
/* Without root most tests skip, so these are counted in one closing line and not named one by one. */
void need_root(void);
#define NEEDS_ROOT "needs root"
/* Skips unless a command line succeeds. */
void need(const char *command, const char *reason);
/* Skips unless the tests' own Docker daemon starts and can run a container. */
void need_docker_engine(void);
/* Gives the test a network namespace of its own, in which its boxes are the only ones. */
void isolate(void);
/* Skips unless the QEMU guest can boot here. */
void need_guest(void);

/* Marks a test or a suite that is slow, or needs more than `make deps` installs: Test(suite, name, HEAVY).
 * `make test` runs every test without the mark, and `make test-all` then those with it. */
#define HEAVY .description = HEAVY_MARK
#define HEAVY_MARK "heavy"

/* The three levels of privilege, as the first word for the `as-level` rig: sh("as-level %s trainbox ...",
 * level). */
#define AT_EACH_LEVEL(suite, name, ...)                                                                      \
    static void suite##_##name(const char *level);                                                           \
    AT_LEVEL(suite, name, root, ##__VA_ARGS__)                                                               \
    AT_LEVEL(suite, name, user, ##__VA_ARGS__)                                                               \
    AT_LEVEL(suite, name, unprivileged, ##__VA_ARGS__)                                                       \
    static void suite##_##name(const char *level)

#define AT_LEVEL(suite, name, level, ...)                                                                    \
    Test(suite, name##_as_##level, ##__VA_ARGS__)                                                            \
    {                                                                                                        \
        need_root();                                                                                         \
        suite##_##name(#level);                                                                              \
    }

void check_status(struct outcome outcome, int status, const char *file, int line);
void check_prints(struct outcome outcome, const char *expected, const char *file, int line);
void check_refused(struct outcome outcome, const char *message, const char *file, int line);
void check_text(const char *text, const char *part, bool wanted, const char *file, int line);

#define assert_status(outcome, status) check_status(outcome, status, __FILE__, __LINE__)
/* It succeeded, and its stdout is exactly this. */
#define assert_prints(outcome, expected) check_prints(outcome, expected, __FILE__, __LINE__)
/* It exited with 125, and stderr has this. */
#define assert_refused_with(outcome, message) check_refused(outcome, message, __FILE__, __LINE__)
#define assert_contains(text, part) check_text(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_text(text, part, false, __FILE__, __LINE__)
#define assert_text(text, expected) check_equal(text, expected, __FILE__, __LINE__)

void check_equal(const char *text, const char *expected, const char *file, int line);
