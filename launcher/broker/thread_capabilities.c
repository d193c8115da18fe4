#include "broker/thread_capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t permitted_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};
    syscall(SYS_capget, &header, halves);
    return (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
}

/* Not through libcap, which allocates: see the relay. */
bool thread_keep_capabilities(uint64_t wanted)
{
    const uint64_t kept = permitted_capabilities() & wanted;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {
        {.permitted = (uint32_t)kept, .effective = (uint32_t)kept},
        {.permitted = (uint32_t)(kept >> 32), .effective = (uint32_t)(kept >> 32)},
    };
    return syscall(SYS_capset, &header, halves) == 0;
}

static bool survives_exec(unsigned long number)
{
    if (geteuid() == 0)
        return prctl(PR_CAPBSET_READ, number, 0, 0, 0) > 0;
    return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, number, 0, 0) > 0;
}

uint64_t thread_capabilities_after_exec(void)
{
    uint64_t held = permitted_capabilities();
    for (unsigned long number = 0; number < 64; number++)
        if ((held >> number & 1) && !survives_exec(number))
            held &= ~((uint64_t)1 << number);
    return held;
}
