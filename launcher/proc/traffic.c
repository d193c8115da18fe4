#include "proc/traffic.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "proc/descriptors.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>

enum { LONGEST_INTERFACE_LIST = 16 << 20 };

/* Returns whether the file has any of the fields. */
static bool add_fields(pid_t pid, const char *file, const char *const *keys, uint64_t *sum)
{
    char lines[8192];
    bool found = false;
    read_into(AT_FDCWD, proc_path(pid, file).text, lines, sizeof lines);
    for (uint64_t value = 0; *keys; keys++) {
        if (find_field(lines, *keys, &value)) {
            *sum += value;
            found = true;
        }
    }
    return found;
}

/* gVisor spells "rchar" as "char". /proc/PID/io cannot be read for another user's process. Its context
 * switches then stand in, or a download would look like a stall. */
bool io_add_bytes(pid_t pid, uint64_t *bytes)
{
    return add_fields(pid, "io", (const char *const[]){"rchar", "char", "wchar", "read_bytes", NULL},
                      bytes) ||
           add_fields(pid, "status", (const char *const[]){"voluntary_ctxt_switches", NULL}, bytes);
}

struct writes process_writes(pid_t pid)
{
    char lines[512];
    struct writes writes = {0};
    read_into(AT_FDCWD, proc_path(pid, "io").text, lines, sizeof lines);
    find_field(lines, "wchar", &writes.all);
    find_field(lines, "write_bytes", &writes.to_disk);
    return writes;
}

uint64_t thread_written_bytes(pid_t id)
{
    uint64_t bytes = 0;
    cleanup_free char *file = xasprintf("task/%d/io", id);
    add_fields(id, file, (const char *const[]){"wchar", NULL}, &bytes);
    return bytes;
}

struct connection {
    struct inet_diag_msg socket;
    uint64_t bytes;
};

struct connections {
    struct connection *items;
    size_t count;
};

static void connections_free(struct connections *connections)
{
    free(connections->items);
}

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

enum listing { LISTING_GOES_ON, LISTING_DONE, LISTING_FAILED };

/* The last message holds an error number. A kernel that lacks the tcp_diag module says so only there. */
static enum listing read_last_message(const char *message, size_t length)
{
    struct {
        struct nlmsghdr header;
        int error;
    } last;
    if (length < sizeof last)
        return LISTING_FAILED;
    memcpy(&last, message, sizeof last);
    return last.header.nlmsg_type == NLMSG_DONE && last.error == 0 ? LISTING_DONE : LISTING_FAILED;
}

static enum listing add_replies(const char *replies, size_t length, const struct sockets *sockets,
                                struct connections *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } reply;
    for (size_t at = 0; at < length; at += NLMSG_ALIGN(reply.header.nlmsg_len)) {
        if (length - at < sizeof reply)
            return read_last_message(replies + at, length - at);
        memcpy(&reply, replies + at, sizeof reply);
        const size_t size = reply.header.nlmsg_len;
        if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || size < sizeof reply || size > length - at)
            return read_last_message(replies + at, length - at);
        const uint32_t inode = reply.socket.idiag_inode;
        if (bsearch(&inode, sockets->items, sockets->count, sizeof inode, compare_inodes))
            LIST_APPEND(found, ((struct connection){reply.socket, bytes_moved(replies + at + sizeof reply,
                                                                              size - sizeof reply)}));
    }
    return LISTING_GOES_ON;
}

/* Asks the kernel for the TCP sockets and their byte counts, as `ss -ti` does. */
static bool ask_kernel(uint8_t family, const struct sockets *sockets, struct connections *found)
{
    enum { ESTABLISHED = 1, SYN_SENT = 2, FIN_WAIT2 = 5, CLOSE_WAIT = 8 };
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
         .idiag_states = 1 << ESTABLISHED | 1 << SYN_SENT | 1 << FIN_WAIT2 | 1 << CLOSE_WAIT},
    };
    cleanup_close int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &question, sizeof question, 0) < 0)
        return false;
    enum listing listing = LISTING_GOES_ON;
    while (listing == LISTING_GOES_ON) {
        char replies[8192];
        const ssize_t length = recv(kernel, replies, sizeof replies, MSG_DONTWAIT);
        listing = length > 0 ? add_replies(replies, (size_t)length, sockets, found) : LISTING_FAILED;
    }
    return listing == LISTING_DONE;
}

/* `sockets` must be sorted. */
static bool find_connections(const struct sockets *sockets, struct connections *found)
{
    return ask_kernel(AF_INET, sockets, found) && ask_kernel(AF_INET6, sockets, found);
}

/* Each interface has a line of "NAME: COUNTER COUNTER ...". Returns whether there was any. */
static bool add_interfaces(pid_t pid, uint64_t *bytes)
{
    CLEANUP(text_free) struct text table = {0};
    if (!read_file(AT_FDCWD, proc_path(pid, "net/dev").text, LONGEST_INTERFACE_LIST, &table))
        return false;
    for (char *next = table.data; (next = strchr(next, ':'));)
        do
            *bytes += strtoull(next + 1, &next, 10);
        while (*next == ' ');
    return strchr(table.data, ':') != NULL;
}

/* A connection within one host has the same address at both ends, or two of 127.0.0.0/8. */
static bool is_remote(const struct inet_diag_msg *socket)
{
    const uint32_t *peer = socket->id.idiag_dst;
    return memcmp(socket->id.idiag_src, peer, sizeof socket->id.idiag_dst) != 0 &&
           ntohl(peer[socket->idiag_family == AF_INET ? 0 : 3]) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

bool traffic_read(const struct processes *job, struct traffic *traffic)
{
    CLEANUP(sockets_free) struct sockets sockets = {0};
    pid_t holder = 0;
    for (size_t i = 0; i < job->count; i++) {
        holder = sockets.count == 0 ? job->items[i].pid : holder;
        sockets_add_held(job->items[i].pid, &sockets);
    }
    *traffic = (struct traffic){0};
    if (sockets.count == 0)
        return true;
    qsort(sockets.items, sockets.count, sizeof *sockets.items, compare_inodes);
    CLEANUP(connections_free) struct connections found = {0};
    if (!find_connections(&sockets, &found)) {
        traffic->has_remote_peer = true;
        return add_interfaces(holder, &traffic->bytes);
    }
    for (size_t i = 0; i < found.count; i++) {
        const struct inet_diag_msg *socket = &found.items[i].socket;
        traffic->bytes += found.items[i].bytes;
        traffic->connections += socket->idiag_inode;
        traffic->has_remote_peer |= is_remote(socket);
    }
    return true;
}

bool append_peer_address(uint32_t socket_inode, struct text *out)
{
    CLEANUP(connections_free) struct connections found = {0};
    char address[INET6_ADDRSTRLEN];
    find_connections(&(struct sockets){(uint32_t[]){socket_inode}, 1}, &found);
    const struct inet_diag_msg *socket = found.count > 0 ? &found.items[0].socket : NULL;
    if (!socket || !inet_ntop(socket->idiag_family, socket->id.idiag_dst, address, sizeof address))
        return false;
    text_printf(out, socket->idiag_family == AF_INET6 ? "[%s]:%u" : "%s:%u", address,
                ntohs(socket->id.idiag_dport));
    return true;
}
