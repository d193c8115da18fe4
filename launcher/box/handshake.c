#include "box/handshake.h"

#include "base/cleanup.h"

#include <string.h>
#include <sys/socket.h>

union attachments {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

bool handshake_open(int *outer, int *inner, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket pair");
    *outer = ends[0];
    *inner = ends[1];
    /* The kernel then tells who sent each message, and translates the pid out of the box's namespace. */
    const int on = 1;
    return setsockopt(*outer, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 ||
           fail_errno(err, "cannot ask a socket for credentials");
}

bool handshake_send(int channel, const struct handshake *message, int fd)
{
    struct handshake copy = *message;
    struct iovec data = {&copy, sizeof copy};
    union attachments attachments = {0};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        header.msg_control = &attachments;
        header.msg_controllen = CMSG_SPACE(sizeof fd);
        attachments.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&attachments.alignment), &fd, sizeof fd);
    }
    return sendmsg(channel, &header, MSG_NOSIGNAL) == sizeof copy;
}

bool handshake_receive(int channel, struct handshake *message, pid_t *sender, int *fd)
{
    struct iovec data = {message, sizeof *message};
    union attachments attachments;
    struct msghdr header = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &attachments, .msg_controllen = sizeof attachments};
    if (recvmsg(channel, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof *message)
        return false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
        if (part->cmsg_type == SCM_RIGHTS)
            memcpy(fd, CMSG_DATA(part), sizeof *fd);
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(sender, CMSG_DATA(part) + offsetof(struct ucred, pid), sizeof *sender);
    }
    return true;
}

bool handshake_send_go(int channel, struct error *err)
{
    return send(channel, "", 1, MSG_NOSIGNAL) == 1 || fail_errno(err, "cannot tell the box to go on");
}

bool handshake_await_go(int channel)
{
    char go = 0;
    return TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1;
}
