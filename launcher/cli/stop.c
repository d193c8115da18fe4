#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"

enum { POLL_MICROSECONDS = 10000 };

static const char help[] =
    "Usage: trainbox stop NAME\n"
    "\n"
    "Ends one of your boxes, and returns once it is gone. The job gets its --stop-signal, then SIGKILL\n"
    "after its --stop-timeout, and is not restarted. NAME is a name or a pid from `trainbox ps`.\n"
    "\n"
    "Examples:\n"
    "  trainbox run --name bert -- python train.py &\n"
    "  trainbox stop bert\n";

int command_stop(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    struct live_box box;
    if (!pick_box("stop", argv, &box, err))
        return COMMAND_FAILED;
    /* A box that was already ending may go without an answer. */
    CLEANUP(text_free) struct text answer = {0};
    const bool accepted = live_box_ask(&box, REQUEST_STOP, &answer, err);
    const int64_t deadline = accepted ? NEVER : now_ms() + 5 * SECOND_MS;
    while (process_is_alive(&box.supervisor)) {
        if (now_ms() > deadline)
            return COMMAND_FAILED;
        usleep(POLL_MICROSECONDS);
    }
    return 0;
}
