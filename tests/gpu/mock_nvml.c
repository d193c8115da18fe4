/* A libnvidia-ml.so.1 with just enough for nvidia-smi 535 to answer trainbox's queries about the mock driver.
 * Tests inject faults by writing numbers to files in /dev/gpus, where N is a GPU:
 *
 *   init      the NVML error of starting up       error.N     that of every query
 *   wedged    1 while every call hangs            handle.N    that of finding the GPU at all
 *   host-pids added to each pid                   ecc.N       uncorrected errors
 *   mig.N     1 if it is split by MIG             throttle.N  the mask of reasons
 *   stuck.N   MiB in use that no process owns
 *
 * Each start appends a line to /dev/gpus/starts. */
#include "mock.h"

#include <stdlib.h>
#include <string.h>

enum { SUCCESS, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 18 };

static uint64_t setting(const char *format, int gpu)
{
    char name[32], path[64], digits[32] = "";
    snprintf(name, sizeof name, format, gpu);
    snprintf(path, sizeof path, "/dev/gpus/%s", name);
    const int fd = open(path, O_RDONLY);
    const ssize_t length = fd < 0 ? 0 : read(fd, digits, sizeof digits - 1);
    if (fd >= 0)
        close(fd);
    return length > 0 ? strtoull(digits, NULL, 0) : 0;
}

/* A handle is the GPU's index plus one. */
static int index_of(const void *device)
{
    return (int)(intptr_t)device - 1;
}

static int status(const void *device)
{
    while (setting("wedged", 0))
        usleep(50000);
    return (int)setting("error.%d", index_of(device));
}

static struct mock_holders locks_on(const void *device, off_t start, off_t end)
{
    struct mock_holders holders = {0};
    const int fd = mock_open(index_of(device));
    mock_find(fd, start, end, &holders);
    close(fd);
    return holders;
}

int nvmlInitWithFlags(void)
{
    const int log = open("/dev/gpus/starts", O_WRONLY | O_APPEND);
    dprintf(log, "%d\n", getpid());
    close(log);
    status(NULL);
    return (int)setting("init", 0);
}

int nvmlInit_v2(void)
{
    return nvmlInitWithFlags();
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

const char *nvmlErrorString(int error)
{
    return error == VERSION_MISMATCH ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    snprintf(version, size, "535.261.03");
    return SUCCESS;
}

int nvmlSystemGetNVMLVersion(char *version, unsigned size)
{
    snprintf(version, size, "12.535.261.03");
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = mock_count();
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = (void *)(intptr_t)(index + 1);
    return (int)setting("handle.%d", (int)index);
}

int nvmlDeviceGetIndex(const void *device, unsigned *index)
{
    *index = index_of(device);
    return SUCCESS;
}

int nvmlDeviceGetName(const void *device, char *name, unsigned size)
{
    snprintf(name, size, "NVIDIA Mock 16GB");
    return status(device);
}

int nvmlDeviceGetUUID(const void *device, char *uuid, unsigned size)
{
    snprintf(uuid, size, "GPU-a%d000000-0000-0000-0000-000000000000", index_of(device));
    return status(device);
}

struct pci {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
};

int nvmlDeviceGetPciInfo_v3(const void *device, struct pci *pci)
{
    *pci = (struct pci){.bus = 0x3b + index_of(device)};
    snprintf(pci->legacy_id, sizeof pci->legacy_id, "0000:%02X:00.0", pci->bus & 0xff);
    snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", pci->bus);
    return SUCCESS;
}

struct memory {
    unsigned version;
    uint64_t total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(const void *device, struct memory *memory)
{
    const uint64_t used =
        locks_on(device, MOCK_SLOT, MOCK_END).bytes + (setting("stuck.%d", index_of(device)) << 20);
    *memory = (struct memory){memory->version, MOCK_TOTAL, 0, MOCK_TOTAL - used, used};
    return status(device);
}

int nvmlDeviceGetUtilizationRates(const void *device, unsigned percent[2])
{
    percent[0] = percent[1] = locks_on(device, 0, MOCK_SLOT).count > 0 ? 100 : 0;
    return setting("mig.%d", index_of(device)) ? NOT_SUPPORTED : status(device);
}

int nvmlDeviceGetTotalEccErrors(const void *device, int type, int counter, uint64_t *count)
{
    (void)type, (void)counter;
    *count = setting("ecc.%d", index_of(device));
    return status(device);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(const void *device, uint64_t *reasons)
{
    *reasons = setting("throttle.%d", index_of(device));
    return status(device);
}

int nvmlDeviceGetSupportedClocksThrottleReasons(const void *device, uint64_t *reasons)
{
    *reasons = 0x1ff;
    return status(device);
}

int nvmlDeviceGetMigMode(const void *device, unsigned *current, unsigned *pending)
{
    *current = *pending = setting("mig.%d", index_of(device));
    return status(device);
}

/* The rest is private to NVIDIA, and holds for this one version. */

struct process_record {
    uint32_t pid;
    uint64_t bytes;
    char rest[4112];
};

/* A process outside the asker's PID namespace is left out. */
static int list_processes(const void *device, unsigned *count, struct process_record *records)
{
    const struct mock_holders holders = locks_on(device, MOCK_SLOT, MOCK_END);
    const unsigned room = *count;
    *count = 0;
    for (unsigned i = 0; i < holders.count; i++)
        if (holders.locks[i].l_pid > 0 && (*count)++ < room)
            records[*count - 1] = (struct process_record){
                .pid = holders.locks[i].l_pid + setting("host-pids", 0), .bytes = holders.locks[i].l_len};
    return *count > room ? INSUFFICIENT_SIZE : status(device);
}

static int not_supported(void)
{
    return NOT_SUPPORTED;
}

int nvmlInternalGetExportTable(const void **table)
{
    enum { SLOTS = 256, GET_HANDLE = 81, LIST_PROCESSES = 213 };
    static void *slots[SLOTS] = {(void *)sizeof slots};
    for (int i = 1; i < SLOTS; i++)
        slots[i] = not_supported;
    slots[GET_HANDLE] = nvmlDeviceGetHandleByIndex_v2;
    slots[LIST_PROCESSES] = list_processes;
    *table = slots;
    return SUCCESS;
}
