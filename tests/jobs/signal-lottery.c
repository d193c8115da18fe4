/* Usage: signal-lottery ROUNDS COMMAND...
 * Runs COMMAND again and again, and sends it KILL, TERM or INT at a seeded random point of its life. COMMAND
 * must exit at the end of its input, which comes at once in every other round. Fails if a run hangs, loses
 * the signal, or leaves a process. */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000 };

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Every process of the run holds the output pipe, so its end means that all are gone. */
static bool await_end_of(int output)
{
    char bytes[256];
    struct pollfd readable = {output, POLLIN, 0};
    while (poll(&readable, 1, PATIENCE_MS) == 1)
        if (read(output, bytes, sizeof bytes) == 0)
            return true;
    return false;
}

static void play(char **command, int signal, long delay, bool exits_by_itself)
{
    int input[2], output[2], status = 0;
    pid_t pid = 0;
    posix_spawn_file_actions_t actions;
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0 ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO) ||
        posix_spawnp(&pid, command[0], &actions, NULL, command, environ))
        err(99, "cannot start %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    close(output[1]);
    if (exits_by_itself)
        close(input[1]);
    usleep((useconds_t)delay);
    kill(pid, signal);
    if (!await_end_of(output[0]))
        errx(1, "signal %d after %ld us: a hang, or a survivor", signal, delay);
    waitpid(pid, &status, 0);
    if (!(WIFSIGNALED(status) && WTERMSIG(status) == signal) && !(exits_by_itself && status == 0))
        errx(1, "signal %d after %ld us: wait status %#x", signal, delay, status);
    close(output[0]);
    if (!exits_by_itself)
        close(input[1]);
}

int main(int argc, char **argv)
{
    static const int signals[] = {SIGKILL, SIGTERM, SIGINT};
    if (argc < 3)
        errx(99, "usage: signal-lottery ROUNDS COMMAND...");
    const long rounds = strtol(argv[1], NULL, 10), started = microseconds();
    for (int i = 0; i < 5; i++)
        play(argv + 2, 0, 0, true);
    const long lifetime = (microseconds() - started) / 5;
    unsigned short seed[3] = {1, 2, 3};
    for (long round = 0; round < rounds; round++)
        play(argv + 2, signals[round % 3], nrand48(seed) % lifetime, round % 2);
    printf("%ld rounds\n", rounds);
    return 0;
}
