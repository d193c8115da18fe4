#include "box/pid_numbers.h"

#include "base/file.h"

#include <stdio.h>
#include <unistd.h>

/* The fractions of the golden ratio and of the square root of 2, in 32 bits. The multiples of such a fraction
 * spread out evenly, and those of nearby numbers are never close. Boxes that start together have supervisors
 * with nearby pids. */
#define SUPERVISOR_STEP UINT32_C(0x9e3779b9)
#define ATTEMPT_STEP UINT32_C(0x6a09e667)

static pid_t start_of_box(pid_t supervisor, uint32_t attempt, uint32_t pid_max)
{
    const uint32_t fraction = (uint32_t)supervisor * SUPERVISOR_STEP + attempt * ATTEMPT_STEP;
    /* The lowest eighth is left to the host, whose pid_max can be far lower than a new namespace's. The
     * highest is room to grow in. */
    const uint64_t eighth = pid_max / 8;
    return (pid_t)(eighth + (6 * eighth * fraction >> 32));
}

void pid_numbers_go_to(int last_pid, pid_t next)
{
    char text[16];
    const int length = snprintf(text, sizeof text, "%d", next - 1);
    __attribute__((unused)) const ssize_t written = pwrite(last_pid, text, (size_t)length, 0);
}

void pid_numbers_go_to_start(int last_pid, pid_t supervisor, uint32_t attempt)
{
    uint64_t pid_max = 0;
    if (!read_number(AT_FDCWD, "/proc/sys/kernel/pid_max", &pid_max))
        pid_max = 32768; /* the kernel's default */
    pid_numbers_go_to(last_pid, start_of_box(supervisor, attempt, (uint32_t)pid_max));
}
