#include "init/protocol.h"

#include <errno.h>

enum receipt note_receive(int channel, struct note *note)
{
    ssize_t length = recv(channel, note, sizeof *note, MSG_DONTWAIT);
    /* A peer that closed with notes unread causes one ECONNRESET, ahead of the notes that it sent. */
    if (length < 0 && errno == ECONNRESET)
        length = recv(channel, note, sizeof *note, MSG_DONTWAIT);
    if (length == sizeof *note)
        return NOTE_RECEIVED;
    return length == 0 ? NOTE_PEER_GONE : NOTE_NONE;
}
