#include "support/shell.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Criterion's own warnings make the run fail, and its notes show only with --verbose. */
void remark(const char *text)
{
    fprintf(stderr, "%s\n", text);
}

void skip(const char *reason)
{
    if (getenv("CI"))
        cr_assert_fail("a skip fails in CI: %s", reason);
    if (strcmp(reason, NEEDS_ROOT) != 0)
        remark(
            textf("skipping %s/%s: %s", criterion_current_suite->name, criterion_current_test->name, reason));
    cr_skip_test("%s", reason);
}

void need_root(void)
{
    if (geteuid() != 0)
        skip(NEEDS_ROOT);
}

void need(const char *command, const char *reason)
{
    if (sh("%s", command).status != 0)
        skip(reason);
}

void isolate(void)
{
    need_root();
    need("unshare --net true", "needs a network namespace");
    cr_assert_eq(unshare(CLONE_NEWNET), 0);
}

void need_docker_engine(void)
{
    need_root();
    need("command -v dockerd", "needs Docker from `make deps-all`");
    const struct outcome trial = sh("set -o pipefail; in-docker -- true 2>&1 | tail -n 1 | tr -d '\\n'");
    if (trial.status != 0)
        skip(textf("Docker cannot run a container here: %s", trial.out));
}

void need_guest(void)
{
    need("guest --check", "needs root on x86-64, and the QEMU guest from `make deps-all`");
}

void check_status(struct outcome outcome, int status, const char *file, int line)
{
    cr_assert(outcome.status == status, "%s:%d: status %d, not %d\nstdout:\n%s\nstderr:\n%s", file, line,
              outcome.status, status, outcome.out, outcome.err);
}

void check_prints(struct outcome outcome, const char *expected, const char *file, int line)
{
    check_status(outcome, 0, file, line);
    check_equal(outcome.out, expected, file, line);
}

void check_refused(struct outcome outcome, const char *message, const char *file, int line)
{
    check_status(outcome, 125, file, line);
    check_text(outcome.err, message, true, file, line);
}

void check_text(const char *text, const char *part, bool wanted, const char *file, int line)
{
    cr_assert((strstr(text, part) != NULL) == wanted, "%s:%d: %s \"%s\" in:\n%s", file, line,
              wanted ? "no" : "unexpected", part, text);
}

void check_equal(const char *text, const char *expected, const char *file, int line)
{
    cr_assert(strcmp(text, expected) == 0, "%s:%d: expected \"%s\", got \"%s\"", file, line, expected, text);
}
