/* The address of a box's control socket, and the requests that it takes.
 *
 * A box listens at the abstract address "trainbox/UID/KEY". Every user can read such addresses, so KEY is a
 * hash of the box's name. Anyone can bind one too: if somebody else has, the box adds "/RANDOM". An address
 * therefore proves nothing, and each end checks the other's credentials. A client sends one byte, and reads
 * until the box closes the connection. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

enum control_request {
    REQUEST_STATUS = 'j',     /* answered by a JSON object, which may gain fields: see `struct box_status` */
    REQUEST_OLD_STATUS = 'p', /* what a box of release 0.1.0 answers instead: see client.c */
    REQUEST_DUMP = 'd',       /* answered by text */
    REQUEST_DUMP_ALL = 'a',   /* likewise */
    REQUEST_DUMP_JSON = 'D',  /* answered by a JSON object */
    REQUEST_STOP = 's',       /* answered by the same byte */
    REQUEST_TIMED_STOP = 'S', /* likewise; an int32_t follows in the same message: the timeout, in ms */
    REQUEST_REPORT = 'r',     /* answered by the report so far */
    REQUEST_TOP = 't',        /* an int32_t follows: whether stacks are wanted. See monitor/viewer.h */
    REQUEST_ENTRY = 'e',      /* answered by what `exec` needs: see box/entry.h */
};

/* A suspended box cannot answer. So its supervisor holds a memfd called this and then the box's name, which
 * the same user can read in /proc/PID/fd. */
#define NAME_TAG "trainbox-box:"

struct address {
    struct sockaddr_un path;
    socklen_t size;
};

struct address_prefix {
    char text[32];
};

/* "trainbox/UID/" */
struct address_prefix address_prefix(void);
uint64_t name_key(const char *name);
/* `salt` is 0 unless the plain address is taken. */
struct address address_of(uint64_t key, uint64_t salt);

/* Whether the other end is the same user. gVisor does not tell: it answers with the caller's own credentials.
 */
enum peer { PEER_OTHER, PEER_MINE, PEER_UNKNOWN };

/* The pid is 0 if the peer is outside this PID namespace. */
enum peer identify_peer(int socket, pid_t *pid);
/* For an unknown peer. When both ends have called this, the kernel says who sent each message. */
bool pass_credentials(int socket);
