#include "cli/commands.h"

#include "base/cleanup.h"

#include <stdio.h>

static const char help[] =
    "Usage: trainbox dump NAME\n"
    "\n"
    "Prints where each process of one of your boxes is: what it waits on, and the Python stack of every\n"
    "thread, innermost call first. The job is not paused. NAME is a name or a pid from `trainbox ps`.\n"
    "\n"
    "Examples:\n"
    "  trainbox dump bert\n"
    "  docker exec my-container trainbox dump bert\n";

int command_dump(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    struct live_box box;
    CLEANUP(text_free) struct text answer = {0};
    if (!pick_box("dump", argv, &box, err) || !live_box_ask(&box, REQUEST_DUMP, &answer, err))
        return COMMAND_FAILED;
    /* A real box sends only printable text, but a job could be listening at a box's address. So escape it
     * again. */
    CLEANUP(text_free) struct text line = {0};
    for (char *rest = answer.data; rest && *rest; text_free(&line)) {
        text_append_printable(&line, strsep(&rest, "\n"));
        puts(text_string(&line));
    }
    return 0;
}
