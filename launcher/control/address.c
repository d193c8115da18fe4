#include "control/address.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

struct address_prefix address_prefix(void)
{
    struct address_prefix prefix;
    snprintf(prefix.text, sizeof prefix.text, "trainbox/%u/", geteuid());
    return prefix;
}

/* FNV-1a */
uint64_t name_key(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return hash;
}

struct address address_of(uint64_t key, uint64_t salt)
{
    struct address address = {.path.sun_family = AF_UNIX};
    /* The leading NUL makes it abstract. */
    char *text = address.path.sun_path + 1;
    const size_t room = sizeof address.path.sun_path - 1;
    const int length = salt ? snprintf(text, room, "%s%" PRIx64 "/%" PRIx64, address_prefix().text, key, salt)
                            : snprintf(text, room, "%s%" PRIx64, address_prefix().text, key);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

enum peer identify_peer(int socket, pid_t *pid)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return PEER_OTHER;
    *pid = peer.pid;
    if (peer.pid == getpid())
        return PEER_UNKNOWN;
    return peer.uid == geteuid() ? PEER_MINE : PEER_OTHER;
}

bool pass_credentials(int socket)
{
    const int on = 1;
    return setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0;
}
