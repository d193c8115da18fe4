#include "cli/arguments.h"

#include "base/text.h"

#include <stdio.h>

bool answered_help(char *const *argv, const char *help)
{
    for (; *argv && !equal(*argv, "--"); argv++)
        if (equal(*argv, "--help") || equal(*argv, "-h")) {
            fputs(help, stdout);
            return true;
        }
    return false;
}

bool read_json_flag(const char *command, char *const *argv, bool *as_json, struct error *err)
{
    *as_json = argv[0] && equal(argv[0], "--json");
    const char *extra = argv[*as_json];
    return !extra || fail(err, "`trainbox %s` does not take '%s'; its only flag is --json", command, extra);
}
