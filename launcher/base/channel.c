#include "base/channel.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

bool channel_open(int *ours, int *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

bool channel_identify_senders(int channel, struct error *err)
{
    const int on = 1;
    return setsockopt(channel, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 ||
           fail_errno(err, "cannot ask a socket for credentials");
}

bool channel_send(int channel, const void *message, size_t size, int fd)
{
    union control control = {.bytes = {0}};
    struct iovec part = {.iov_base = (void *)(uintptr_t)message, .iov_len = size};
    struct msghdr whole = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        whole.msg_control = &control;
        whole.msg_controllen = CMSG_SPACE(sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &whole, MSG_NOSIGNAL)) == (ssize_t)size;
}

static void unpack(struct msghdr *whole, struct ancillary *ancillary)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(whole); part; part = CMSG_NXTHDR(whole, part)) {
        if (part->cmsg_type == SCM_RIGHTS)
            memcpy(&ancillary->fd, CMSG_DATA(part), sizeof ancillary->fd);
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&ancillary->sender, CMSG_DATA(part) + offsetof(struct ucred, pid),
                   sizeof ancillary->sender);
    }
}

bool channel_receive(int channel, void *message, size_t size, int flags, struct ancillary *ancillary)
{
    union control control;
    struct iovec part = {.iov_base = message, .iov_len = size};
    struct msghdr whole = {.msg_iov = &part,
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = ancillary ? sizeof control : 0};
    /* If the peer closed its end without reading all our messages, recvmsg() fails once with ECONNRESET. The
     * messages that the peer sent are still queued behind that error, so try again. */
    ssize_t length = 0;
    do
        length = recvmsg(channel, &whole, flags | MSG_CMSG_CLOEXEC | MSG_TRUNC);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (ancillary)
        *ancillary = (struct ancillary){.fd = -1};
    if (ancillary && length > 0)
        unpack(&whole, ancillary);
    if (length == 0)
        errno = EPIPE;
    return length == (ssize_t)size;
}

bool channel_send_go(int channel)
{
    return channel_send(channel, "", 1, -1);
}

bool channel_await_go(int channel)
{
    char byte = 0;
    return channel_receive(channel, &byte, sizeof byte, 0, NULL);
}
