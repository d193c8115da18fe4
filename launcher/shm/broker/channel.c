#include "shm/broker/channel.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool channel_open(int *ours, int *theirs, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket for the shared-memory broker");
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

bool channel_send(int channel, const void *message, size_t size, int fd)
{
    union rights rights = {.bytes = {0}};
    struct iovec part = {.iov_base = (void *)(uintptr_t)message, .iov_len = size};
    struct msghdr whole = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof fd);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), &fd, sizeof fd);
        whole.msg_control = &rights;
        whole.msg_controllen = sizeof rights;
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &whole, MSG_NOSIGNAL)) == (ssize_t)size;
}

bool channel_receive(int channel, void *message, size_t size, int *fd)
{
    union rights rights = {.bytes = {0}};
    struct iovec part = {.iov_base = message, .iov_len = size};
    struct msghdr whole = {.msg_iov = &part,
                           .msg_iovlen = 1,
                           .msg_control = &rights,
                           .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
    const ssize_t length = TEMP_FAILURE_RETRY(recvmsg(channel, &whole, MSG_CMSG_CLOEXEC | MSG_TRUNC));
    if (fd && length > 0 && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, rights.bytes + CMSG_LEN(0), sizeof *fd);
    else if (fd)
        *fd = -1;
    return length == (ssize_t)size;
}
