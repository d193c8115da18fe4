#include "proc/traffic.h"

#include "base/cleanup.h"
#include "proc/descriptors.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>

static int compare_inodes(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static uint64_t bytes_moved(const char *attributes, size_t length)
{
    struct rtattr header;
    for (size_t at = 0; at + sizeof header <= length; at += RTA_ALIGN(header.rta_len)) {
        memcpy(&header, attributes + at, sizeof header);
        if (header.rta_len < sizeof header || header.rta_len > length - at)
            break;
        struct tcp_info info = {0};
        const size_t size = header.rta_len - sizeof header;
        memcpy(&info, attributes + at + sizeof header, size < sizeof info ? size : sizeof info);
        if (header.rta_type == INET_DIAG_INFO)
            return info.tcpi_bytes_received + info.tcpi_bytes_acked;
    }
    return 0;
}

/* Returns whether more replies follow. */
static bool add_replies(const char *replies, size_t length, const struct sockets *sockets, uint64_t *digest)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } reply;
    for (size_t at = 0; at < length; at += NLMSG_ALIGN(reply.header.nlmsg_len)) {
        if (length - at < sizeof reply)
            return false;
        memcpy(&reply, replies + at, sizeof reply);
        const size_t size = reply.header.nlmsg_len;
        if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || size < sizeof reply || size > length - at)
            return false;
        const uint32_t inode = reply.socket.idiag_inode;
        if (bsearch(&inode, sockets->items, sockets->count, sizeof inode, compare_inodes))
            *digest += inode + bytes_moved(replies + at + sizeof reply, size - sizeof reply);
    }
    return true;
}

/* Asks the kernel for the TCP sockets and their byte counts, as `ss -ti` does. */
static uint64_t ask_kernel(uint8_t family, const struct sockets *sockets)
{
    enum { ESTABLISHED = 1, FIN_WAIT2 = 5, CLOSE_WAIT = 8 };
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_ext = 1 << (INET_DIAG_INFO - 1),
         .idiag_states = 1 << ESTABLISHED | 1 << FIN_WAIT2 | 1 << CLOSE_WAIT},
    };
    cleanup_close int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    uint64_t digest = 0;
    char replies[8192];
    for (bool more = kernel >= 0 && send(kernel, &question, sizeof question, 0) > 0; more;) {
        const ssize_t length = recv(kernel, replies, sizeof replies, MSG_DONTWAIT);
        more = length > 0 && add_replies(replies, (size_t)length, sockets, &digest);
    }
    return digest;
}

uint64_t traffic_digest(const struct processes *job)
{
    CLEANUP(sockets_free) struct sockets sockets = {0};
    for (size_t i = 0; i < job->count; i++)
        sockets_add_held(job->items[i].pid, &sockets);
    if (sockets.count == 0)
        return 0;
    qsort(sockets.items, sockets.count, sizeof *sockets.items, compare_inodes);
    return ask_kernel(AF_INET, &sockets) + ask_kernel(AF_INET6, &sockets);
}
