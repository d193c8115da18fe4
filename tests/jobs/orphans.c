/* Usage: orphans COUNT
 * Makes orphans that exit at once, says so, and waits for the end of its input. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long i = 0; i < count; i++) {
        int status = 0;
        const pid_t parent = fork();
        if (parent == 0)
            _exit(fork() < 0);
        if (parent < 0 || waitpid(parent, &status, 0) < 0 || status != 0)
            errx(1, "fork %ld failed", i);
    }
    printf("made %ld orphans\n", count);
    fflush(stdout);
    return getchar() != EOF;
}
