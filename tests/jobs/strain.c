/* Usage: strain memory MIB | forks | cpu MILLISECONDS
 *
 *   memory  touches that much, and prints "done"
 *   forks   a fork bomb that ignores SIGTERM and prints "refused" when a fork first fails. Its first process
 * ends with stdin. Should no limit hold it, it stops at 512 processes. cpu     spins for that much CPU time,
 * and prints the percentage of one CPU that it got */
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { GENERATIONS = 9, PAGE = 4096 };

static void *map(size_t size, int sharing)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static void touch_memory(size_t size)
{
    volatile char *memory = map(size, MAP_PRIVATE);
    for (size_t i = 0; i < size; i += PAGE)
        memory[i] = 1;
    puts("done");
}

static void fork_bomb(void)
{
    atomic_flag *told = map(sizeof *told, MAP_SHARED);
    signal(SIGTERM, SIG_IGN);
    if (fork() != 0) {
        getchar();
        return;
    }
    for (int generation = 0; generation < GENERATIONS; generation++) {
        while (fork() < 0) {
            if (!atomic_flag_test_and_set(told))
                dprintf(STDOUT_FILENO, "refused\n");
            usleep(100000);
        }
    }
    pause();
}

static double milliseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void spin(double amount)
{
    const double began = milliseconds(CLOCK_MONOTONIC);
    const double until = milliseconds(CLOCK_PROCESS_CPUTIME_ID) + amount;
    while (milliseconds(CLOCK_PROCESS_CPUTIME_ID) < until)
        continue;
    printf("%.0f\n", 100 * amount / (milliseconds(CLOCK_MONOTONIC) - began));
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "memory") == 0)
        touch_memory(strtoul(argv[2], NULL, 10) << 20);
    else if (argc == 2 && strcmp(argv[1], "forks") == 0)
        fork_bomb();
    else if (argc == 3 && strcmp(argv[1], "cpu") == 0)
        spin(strtod(argv[2], NULL));
    else
        errx(2, "usage: strain memory MIB | forks | cpu MILLISECONDS");
    return 0;
}
