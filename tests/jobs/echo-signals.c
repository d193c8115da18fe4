/* Usage: echo-signals LABEL
 * Prints "LABEL ready PID", then "LABEL NUMBER" for each signal that it can catch. Exits with 7 on SIGTERM.
 */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *label = argc > 1 ? argv[1] : "";
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dprintf(STDOUT_FILENO, "%s ready %d\n", label, getpid());
    for (int number = 0; number != SIGTERM;)
        if ((number = sigwaitinfo(&all, NULL)) > 0)
            dprintf(STDOUT_FILENO, "%s %d\n", label, number);
    return 7;
}
