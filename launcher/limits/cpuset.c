/* Checks a list of CPUs against those that this process may use. */
#include "base/file.h"
#include "limits/group.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>

/* The most that Linux can be built for. */
enum { MOST_CPUS = 8192 };

static bool next_number(const char **text, unsigned long *number)
{
    char *end = NULL;
    if (!isdigit((uint8_t) * *text))
        return false;
    *number = strtoul(*text, &end, 10);
    *text = end;
    return true;
}

static bool next_range(const char **text, unsigned long *first, unsigned long *last)
{
    if (!next_number(text, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    ++*text;
    return next_number(text, last) && *first <= *last;
}

static bool refuse_cpu(unsigned long cpu, struct error *err)
{
    static const char key[] = "Cpus_allowed_list:\t";
    char status[16384];
    const char *line =
        read_into(AT_FDCWD, "/proc/self/status", status, sizeof status) ? strstr(status, key) : NULL;
    fail(err, "--cpuset-cpus names CPU %lu, which this process may not use", cpu);
    if (line)
        fail_advising(err, "choose among %.*s", (int)strcspn(line + strlen(key), "\n"), line + strlen(key));
    return false;
}

bool cpuset_check(const char *list, struct error *err)
{
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return fail_errno(err, "cannot read this process's CPUs");
    unsigned long first = 0;
    unsigned long last = 0;
    for (const char *next = list; next_range(&next, &first, &last); next++) {
        for (unsigned long cpu = first; cpu <= last; cpu++)
            if (!CPU_ISSET_S(cpu, sizeof allowed, allowed))
                return refuse_cpu(cpu, err);
        if (*next == '\0')
            return true;
        if (*next != ',')
            break;
    }
    return fail(err, "--cpuset-cpus takes a list such as 0-3,8");
}
