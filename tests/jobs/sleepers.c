/* Usage: sleepers COUNT
 * Forks children that only sleep, says "ready", and exits at the end of its input. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
        const pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0)
            _exit(sleep(3600) != 0);
    }
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
