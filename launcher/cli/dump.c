#include "cli/commands.h"

#include "base/cleanup.h"

#include <stdio.h>

static const char help[] =
    "Usage: trainbox dump NAME [--all] [--json]\n"
    "\n"
    "Prints where each process of one of your boxes is: its role, what it waits on, and the stack of every\n"
    "thread, innermost call first. NAME is a name or a pid from `trainbox ps`.\n"
    "\n"
    "      --all     Show the frames of libraries too, in Python and in native code\n"
    "      --json    Print everything as JSON\n"
    "\n"
    "Examples:\n"
    "  trainbox dump bert\n"
    "  docker exec my-container trainbox dump bert --all\n";

/* A box of release 0.1.0 hangs up on the newer requests. Its only dump folds no library frames. */
static bool ask(const struct live_box *box, enum control_request request, struct text *answer,
                struct error *err)
{
    if (live_box_ask(box, request, answer, err))
        return true;
    if (request == REQUEST_DUMP || !live_box_ask(box, REQUEST_DUMP, answer, err))
        return false;
    return request == REQUEST_DUMP_ALL ||
           fail(err, "the box gave no JSON, probably because an older trainbox started it; leave out --json");
}

/* A real box sends only printable text, but a job could be listening at a box's address. So both of these
 * escape it again. */
static void print_text(struct text *answer)
{
    CLEANUP(text_free) struct text line = {0};
    for (char *rest = answer->data; rest && *rest; text_free(&line)) {
        text_append_printable(&line, strsep(&rest, "\n"));
        puts(text_string(&line));
    }
}

static bool print_json(const struct text *answer, struct error *err)
{
    json_auto_t *json = json_loadb(answer->data, answer->length, 0, NULL);
    if (json)
        json_print(json);
    return json || fail(err, "the box's answer broke off; try again");
}

int command_dump(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    struct live_box box;
    CLEANUP(strings_free) struct strings words = {0};
    CLEANUP(text_free) struct text answer = {0};
    bool all = false, as_json = false;
    const struct flag flags[] = {{"--all", .is_given = &all}, {"--json", .is_given = &as_json}, {0}};
    if (!read_arguments("dump", argv, flags, &words, err) || !pick_box("dump", &words, &box, err) ||
        !ask(&box,
             as_json ? REQUEST_DUMP_JSON
             : all   ? REQUEST_DUMP_ALL
                     : REQUEST_DUMP,
             &answer, err))
        return COMMAND_FAILED;
    if (as_json)
        return print_json(&answer, err) ? 0 : COMMAND_FAILED;
    print_text(&answer);
    return 0;
}
