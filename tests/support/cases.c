#include "support/cases.h"

enum { AT_ONCE = 4 };

const char *report_field(const char *path, const char *filter)
{
    const struct outcome outcome = sh("jq -j '%s' %s", filter, path);
    assert_status(outcome, 0);
    return outcome.out;
}

const char *reported_error(const char *path)
{
    return report_field(path, ".error | if . then \"\\(.kind) \\(.type) \\(.rank) \\(.file // \"null\" | "
                              "split(\"/\")[-1]):\\(.line)\" else \"null\" end");
}

const char *marked_place(const char *job, const char *mark)
{
    const struct outcome line =
        sh("grep -n '# mark: %s$' $STAGE/bin/%s | cut -d: -f1 | tr -d '\\n'", mark, job);
    cr_assert_str_not_empty(line.out, "%s has no mark '%s'", job, mark);
    return textf("%s:%s", job, line.out);
}

const char *const python_versions[] = {"3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"};

const char *need_python(const char *version)
{
    const char *path = textf("$TEST_TOOLS/python%s/bin/python3", version);
    need(textf("test -x %s", path), "needs the Python environments of `make deps-all`");
    return path;
}

void build_spinning_libraries(const char *folder)
{
    assert_status(sh("cd %s && cc='cc -O2 -shared -fPIC '$CHECKOUT/tests/fixtures/spinning-library.c && "
                     "$cc -o libcuda.so.1 && cp libcuda.so.1 libnccl.so.2 && "
                     "$cc -DCALLER -o libsolver.so $PWD/libcuda.so.1",
                     folder),
                  0);
}

size_t count_messages(const char *err)
{
    return occurrences(err, "trainbox: ") - occurrences(err, "trainbox: no tmpfs can be") -
           occurrences(err, "trainbox: no cgroup can be");
}

static void check_case(const struct job_case *expected, size_t number, struct outcome outcome)
{
    const char *cause = sh("jq -j '\"\\(.cause) \\(.exit_code)\"' case-%zu/report.json", number).out;
    const bool told =
        expected->says ? strstr(outcome.err, expected->says) != NULL : count_messages(outcome.err) == 0;
    cr_expect(told && outcome.status == expected->status &&
                  strcmp(cause, textf("%s %d", expected->cause, expected->status)) == 0,
              "%s trainbox run %s\nexpected %s %d and \"%s\"; got status %d, a report of %s, and:\n%s",
              expected->where, expected->job, expected->cause, expected->status,
              expected->says ? expected->says : "", outcome.status, cause, outcome.err);
}

static struct child start_case(const struct job_case *cases, size_t number)
{
    return start("rm -rf case-%1$zu && mkdir -m 777 case-%1$zu && cd case-%1$zu && exec %2$s trainbox run "
                 "--report report.json %3$s </dev/null",
                 number, cases[number].where, cases[number].job);
}

void check_cases(const struct job_case *cases, size_t count)
{
    struct child running[AT_ONCE];
    for (size_t i = 0; i < count + AT_ONCE; i++) {
        if (i >= AT_ONCE)
            check_case(&cases[i - AT_ONCE], i - AT_ONCE, finish(&running[i % AT_ONCE]));
        if (i < count)
            running[i % AT_ONCE] = start_case(cases, i);
    }
}
