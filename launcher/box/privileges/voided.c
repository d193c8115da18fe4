#include "box/privileges/voided.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "box/privileges/capabilities.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* The kernel gives the machine's first user namespace this fixed inode number. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

/* These act on files and on the job's own processes. They still work for root, whose namespace keeps every
 * user id. */
static const uint64_t over_users = CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) |
                                   CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_FOWNER) |
                                   CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SETFCAP) |
                                   CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_SETUID) |
                                   CAPABILITY(CAP_SYS_CHROOT) | CAPABILITY(CAP_SYS_PTRACE);

static const uint64_t over_network =
    CAPABILITY(CAP_NET_ADMIN) | CAPABILITY(CAP_NET_BIND_SERVICE) | CAPABILITY(CAP_NET_RAW);

static bool in_initial_user_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/user", &status) == 0 && status.st_ino == INITIAL_USER_NAMESPACE;
}

/* The kernel names the owner of a namespace only to those whose capabilities count in it. */
static bool owns_network(void)
{
    cleanup_close int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    cleanup_close int owner = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);
    return owner >= 0;
}

static bool anybody_may_bind_low_ports(void)
{
    uint64_t first = 0;
    return read_number(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", &first) && first == 0;
}

struct voided_capabilities voided_find(uint64_t job, const struct settings *settings)
{
    uint64_t lost = geteuid() == 0 ? job & ~over_users : job;
    /* What has no effect now is no loss. A rootless container is a user namespace already. */
    if (lost && !in_initial_user_namespace())
        lost &= over_users | (owns_network() ? over_network : 0);
    if (lost & CAPABILITY(CAP_NET_BIND_SERVICE) && anybody_may_bind_low_ports())
        lost &= ~CAPABILITY(CAP_NET_BIND_SERVICE);
    /* The box's own network belongs to the new namespace. */
    if (settings->network == NETWORK_NONE)
        lost &= ~over_network;
    const uint64_t stock = geteuid() == 0 ? DOCKER_CAPABILITIES : 0;
    return (struct voided_capabilities){.stock = lost & stock, .granted = lost & ~stock};
}
