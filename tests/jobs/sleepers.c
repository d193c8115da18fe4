/* Usage: sleepers COUNT [nested]
 * Forks children that only sleep, says "ready", and exits at the end of its input. With `nested`, each is the
 * child of the one before. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool fork_and_be_child(void)
{
    const pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    return child == 0;
}

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static void sleep_side_by_side(long count)
{
    for (; count > 0; count--)
        if (fork_and_be_child())
            _exit(sleep(3600) != 0);
    say_ready();
}

static void sleep_nested(long count)
{
    long depth = 0;
    while (depth < count && fork_and_be_child())
        depth++;
    if (depth == count)
        say_ready();
    if (depth > 0)
        _exit(sleep(3600) != 0);
}

int main(int argc, char **argv)
{
    (argc > 2 ? sleep_nested : sleep_side_by_side)(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    return getchar() != EOF;
}
