#include "init/protocol.h"

#include "base/channel.h"
#include "base/retry.h"

void note_send(int channel, enum note_kind kind, int value, int flags)
{
    const struct note note = {kind, value};
    RETRIED(send(channel, &note, sizeof note, flags | MSG_NOSIGNAL), EPIPE);
}

enum receipt note_receive(int channel, struct note *note)
{
    if (channel_receive(channel, note, sizeof *note, MSG_DONTWAIT, NULL))
        return NOTE_RECEIVED;
    return errno == EPIPE ? NOTE_PEER_GONE : NOTE_NONE;
}
