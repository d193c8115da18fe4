#include "cli/commands.h"

#include "base/cleanup.h"
#include "run/guest.h"

static const char help[] =
    "Usage: trainbox exec NAME [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs COMMAND inside one of your live boxes, with the job's files, /dev/shm, processes, user, "
    "variables,\n"
    "limits and privileges. It ends when the box does. NAME is a name or a pid from `trainbox ps`.\n"
    "\n"
    "Examples:\n"
    "  trainbox exec bert -- df -h /dev/shm\n"
    "  trainbox exec bert -- bash\n"
    "  trainbox exec bert -- py-spy dump --pid 4721\n";

/* Docker needs these to pass on the terminal, which the command always has here. */
static bool is_terminal_flag(const char *word)
{
    return equal(word, "-it") || equal(word, "-ti") || equal(word, "-i") || equal(word, "-t");
}

static bool ask_entry(const struct live_box *box, struct entry *entry, struct error *err)
{
    CLEANUP(text_free) struct text answer = {0};
    if (live_box_ask(box, REQUEST_ENTRY, &answer, err))
        return entry_decode(&answer, box->supervisor.pid, entry, err);
    if (box->supervisor.state == 'T' || !process_is_alive(&box->supervisor))
        return false;
    return fail(
        err,
        "the box lets nothing in: its job has exited or waits to restart, or an older trainbox started it");
}

static bool run(char *const *argv, struct run_result *result, struct error *err)
{
    CLEANUP(entry_free) struct entry entry = {0};
    struct live_box box;
    char *const *command = argv[0] ? argv + 1 + (argv[1] && equal(argv[1], "--")) : argv;
    if (argv[0] && argv[0][0] == '-' && !equal(argv[0], "--"))
        return fail(err, "unknown flag '%s'; see `trainbox exec --help`", argv[0]);
    if (!command[0] || argv[0][0] == '-' || command[0][0] == '-')
        return fail(
            err, "`trainbox exec` takes the name of a box and a command, as in `trainbox exec bert -- bash`");
    return find_box(argv[0], &box, err) && ask_entry(&box, &entry, err) &&
           guest_run(&entry, command, result, err);
}

int command_exec(char *const *argv, struct error *err)
{
    while (*argv && is_terminal_flag(*argv))
        argv++;
    /* A --help after the name is the command's own. */
    if (answered_help((char *[]){argv[0], NULL}, help))
        return 0;
    struct run_result result = {0};
    if (!run(argv, &result, err))
        return COMMAND_FAILED;
    return result.signal ? signal_die_of(result.signal) : result.status;
}
