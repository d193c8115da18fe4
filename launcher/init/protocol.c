#include "init/protocol.h"

#include "base/retry.h"

void note_send(int channel, enum note_kind kind, int value, int flags)
{
    const struct note note = {kind, value};
    RETRIED(send(channel, &note, sizeof note, flags | MSG_NOSIGNAL), EPIPE);
}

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
