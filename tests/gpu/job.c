/* Usage: gpu-job STEP...
 * A job that uses a GPU, step by step. It fails in PyTorch's words. A SIZE is in MiB, or a share of the GPU
 * such as 60%.
 *
 *   use=N      makes a context on that GPU       count      prints how many GPUs it sees
 *   take=SIZE  allocates                         leak=SIZE  allocates four times a second until that fails
 *   spin=SECS  waits for a kernel                fault      writes to a bad address
 *   share      uses CUDA IPC; must come first    say=WORD   prints a line
 *   wait       waits for the end of stdin        exit=N     exits
 *   line       waits for a line on stdin         fork       leaves a child that sleeps, and prints its pid */
#include "device.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB 0x1p20
#define GIB 0x1p30
#define TRACEBACK "Traceback (most recent call last):\n  File \"train.py\", line 1, in <module>\n"

static int ordinal;

static int number(const char *digits)
{
    return (int)strtol(digits, NULL, 10);
}

static void take(const char *size)
{
    const double bytes = number(size) * (strchr(size, '%') ? (double)device_memory().total / 100 : MIB);
    if (device_allocate((uint64_t)bytes))
        return;
    const struct device_memory memory = device_memory();
    fprintf(stderr,
            TRACEBACK "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %.2f GiB. GPU %d has a "
                      "total capacity of %.2f GiB of which %.2f GiB is free.\n",
            bytes / GIB, ordinal, (double)memory.total / GIB, (double)memory.free / GIB);
    exit(1);
}

static void leave_child(void)
{
    const pid_t child = fork();
    if (child == 0)
        pause();
    printf("%d\n", child);
}

static void run_step(const char *step, const char *value)
{
    if (strcmp(step, "use") == 0) {
        device_open(ordinal = number(value));
    } else if (strcmp(step, "count") == 0) {
        printf("%d\n", device_count());
    } else if (strcmp(step, "take") == 0) {
        take(value);
    } else if (strcmp(step, "leak") == 0) {
        for (;; usleep(250000))
            take(value);
    } else if (strcmp(step, "spin") == 0) {
        device_spin(number(value));
    } else if (strcmp(step, "fault") == 0) {
        fprintf(stderr, TRACEBACK "RuntimeError: CUDA error: %s\n", device_fault());
        exit(1);
    } else if (strcmp(step, "share") == 0) {
        puts(device_share() ? "shared" : "not shared");
    } else if (strcmp(step, "say") == 0) {
        puts(value);
    } else if (strcmp(step, "wait") == 0) {
        while (getchar() != EOF)
            continue;
    } else if (strcmp(step, "line") == 0) {
        for (int letter = 0; letter != '\n' && letter != EOF;)
            letter = getchar();
    } else if (strcmp(step, "fork") == 0) {
        leave_child();
    } else if (strcmp(step, "exit") == 0) {
        exit(number(value));
    } else {
        errx(99, "no step is called %s", step);
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++) {
        char *step = strdup(argv[i]), *value = step;
        strsep(&value, "=");
        run_step(step, value ? value : "");
        free(step);
    }
    return 0;
}
