/* device.h on a real GPU. It uses no managed memory, which can hang the GPU when it runs out. */
extern "C" {
#include "device.h"
}

#include <err.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHARED_VALUE = 42 };

static void must(cudaError_t result)
{
    if (result != cudaSuccess)
        errx(99, "CUDA error: %s", cudaGetErrorString(result));
}

static __device__ uint64_t nanoseconds()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void spin(int seconds)
{
    for (const uint64_t end = nanoseconds() + seconds * 1000000000ULL; nanoseconds() < end;)
        continue;
}

static __global__ void store(int *place)
{
    *place = SHARED_VALUE;
}

void device_open(int ordinal)
{
    must(cudaSetDevice(ordinal));
    must(cudaFree(nullptr)); /* makes the context */
}

int device_count(void)
{
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

struct device_memory device_memory(void)
{
    size_t free = 0, total = 0;
    must(cudaMemGetInfo(&free, &total));
    return {free, total};
}

bool device_allocate(uint64_t bytes)
{
    void *block = nullptr;
    const cudaError_t result = cudaMalloc(&block, bytes);
    if (result != cudaErrorMemoryAllocation)
        must(result);
    return result == cudaSuccess;
}

void device_spin(int seconds)
{
    spin<<<1, 1>>>(seconds);
    must(cudaGetLastError());
    must(cudaDeviceSynchronize());
}

const char *device_fault(void)
{
    store<<<1, 1>>>((int *)16);
    must(cudaGetLastError());
    return cudaGetErrorString(cudaDeviceSynchronize());
}

static void store_through_handle(int input)
{
    cudaIpcMemHandle_t handle;
    void *place = nullptr;
    if (read(input, &handle, sizeof handle) != sizeof handle)
        errx(99, "no handle came");
    must(cudaIpcOpenMemHandle(&place, handle, cudaIpcMemLazyEnablePeerAccess));
    store<<<1, 1>>>((int *)place);
    must(cudaDeviceSynchronize());
    must(cudaIpcCloseMemHandle(place));
}

bool device_share(void)
{
    int ends[2], status = -1, value = 0;
    const pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0)
        err(99, "fork");
    close(ends[child == 0]);
    if (child == 0) {
        store_through_handle(ends[0]);
        _exit(0);
    }
    cudaIpcMemHandle_t handle;
    void *place = nullptr;
    must(cudaMalloc(&place, sizeof value));
    must(cudaIpcGetMemHandle(&handle, place));
    if (write(ends[1], &handle, sizeof handle) != sizeof handle || waitpid(child, &status, 0) != child)
        err(99, "cannot reach the child");
    must(cudaMemcpy(&value, place, sizeof value, cudaMemcpyDeviceToHost));
    return status == 0 && value == SHARED_VALUE;
}
