/* device.h on the mock driver. */
#include "device.h"
#include "mock.h"

#include <err.h>
#include <stdlib.h>
#include <sys/random.h>

enum { MOST_GPUS = 16, CONTEXT_BYTES = 300 << 20 };

static struct context {
    int fd;
    off_t start;
    uint64_t bytes;
} contexts[MOST_GPUS], *current;

/* Returns how many. It understands only indices. */
static int list_visible(int gpus[MOST_GPUS])
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    for (const int all = list ? 0 : mock_count(); count < all; count++)
        gpus[count] = count;
    for (char *end = NULL; list && *list && count < MOST_GPUS; list = end + (*end != '\0'))
        gpus[count++] = (int)strtol(list, &end, 10);
    return count;
}

static void lock(short type, off_t start, uint64_t bytes)
{
    if (fcntl(current->fd, F_SETLK, &(struct flock){.l_type = type, .l_start = start, .l_len = (off_t)bytes}))
        err(99, "lock");
}

int device_count(void)
{
    return list_visible((int[MOST_GPUS]){0});
}

void device_open(int ordinal)
{
    /* Listed once, since closing a file drops the process's locks on it. */
    static int gpus[MOST_GPUS], count;
    count = count ? count : list_visible(gpus);
    uint32_t slot = 0;
    current = &contexts[ordinal];
    if (ordinal >= count || (current->fd = mock_open(gpus[ordinal])) < 0 ||
        getrandom(&slot, sizeof slot, 0) < 0)
        errx(99, "CUDA error: invalid device ordinal");
    current->start = (1 + slot % (MOCK_SLOTS - 1)) * MOCK_SLOT;
    device_allocate(CONTEXT_BYTES);
}

struct device_memory device_memory(void)
{
    struct mock_holders others = {0};
    mock_find(current->fd, MOCK_SLOT, MOCK_END, &others);
    return (struct device_memory){MOCK_TOTAL - current->bytes - others.bytes, MOCK_TOTAL};
}

bool device_allocate(uint64_t bytes)
{
    if (bytes > device_memory().free)
        return false;
    lock(F_RDLCK, current->start, current->bytes += bytes);
    return true;
}

void device_spin(int seconds)
{
    lock(F_RDLCK, 0, 1);
    sleep(seconds);
    lock(F_UNLCK, 0, 1);
}

const char *device_fault(void)
{
    return "an illegal memory access was encountered";
}

bool device_share(void)
{
    return false;
}
