/* Picks the command, and prints the error that it comes back with. */
#include "base/cleanup.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/commands.h"
#include "settings/spelling.h"

#include <fcntl.h>
#include <stdio.h>

static const struct command {
    const char *name;
    command_fn *run;
    const char *summary;
} commands[] = {
    {"run", command_run, "run a job in a box"},
    {"init", command_init, "be a container's PID 1 and nothing more, like tini"},
    {"doctor", command_doctor, "show what this machine allows, and how to get what is missing"},
    {"config", command_config, "show the settings that a run would use, and where each comes from"},
    {"ps", command_ps, "list your live boxes, or with -a your past runs too"},
    {"logs", command_logs, "show or follow the output of a detached run"},
    {"exec", command_exec, "run a command inside a live box"},
    {"stop", command_stop, "end boxes of yours"},
    {"dump", command_dump, "show where each process of a box is, with its Python stacks"},
    {"top", command_top, "show where a live job's time goes, and what would speed it up"},
    {"report", command_report, "show how a run ended, compare runs, or find the rank that failed first"},
};

/* Through a link of one of these names, trainbox is that program. */
static const struct command aliases[] = {
    {.name = "tini", .run = command_tini},
    {.name = "tini-static", .run = command_tini},
    {.name = "docker-init", .run = command_tini},
    {.name = "dumb-init", .run = command_dumb_init},
};

static int print_help(void)
{
    printf(
        "Usage: trainbox COMMAND [flags]\n\n"
        "Runs a training job with the shared memory it needs, inside its limits, leaves nothing behind, and\n"
        "says why when it dies or hangs.\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-8s %s\n", commands[i].name, commands[i].summary);
    printf("\nExamples:\n"
           "  trainbox run --shm 15g -- python train.py\n"
           "  trainbox run -d --name bert -- python train.py\n"
           "  trainbox logs -f bert\n"
           "  trainbox run --help\n"
           "  trainbox --version\n");
    return 0;
}

/* What people type from habit, and the nearest thing here. */
static const struct {
    const char *words[8];
    const char *meant;
} habits[] = {
    {{"kill", "cancel", "rm", "end", "terminate", "down"}, "stop"},
    {{"list", "ls", "stats", "status", "jobs"}, "ps"},
    {{"profile", "perf", "htop"}, "top"},
    {{"history", "runs"}, "ps -a"},
    {{"attach", "tail", "follow", "watch", "wait"}, "logs -f"},
    {{"enter", "shell", "sh", "bash", "ssh"}, "exec"},
    {{"inspect", "show", "describe", "info"}, "report"},
    {{"start", "launch", "submit"}, "run"},
};

/* `stop` ends jobs, and is one letter away from harmless words such as "step". So a spelling leads to it only
 * if it has no other letters. */
static const char *guess_command(const char *word, const char *const *names)
{
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (word_index(word, habits[i].words) >= 0)
            return habits[i].meant;
    const char *nearest = nearest_word(word, names);
    const bool is_stop_mistyped = strchr("sS", word[0]) && word[strspn(word, "stopSTOP")] == '\0';
    return nearest && equal(nearest, "stop") && !is_stop_mistyped ? NULL : nearest;
}

static int refuse_command(const char *word, struct error *err)
{
    const char *names[COUNT_OF(commands) + 3] = {"--help", "--version"};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        names[i + 2] = commands[i].name;
    const char *nearest = guess_command(word, names);
    if (nearest)
        fail(err, "unknown command '%s'; did you mean '%s'?", word, nearest);
    else
        fail(err, "unknown command '%s'; a job is started with `trainbox run [flags] -- COMMAND`", word);
    return COMMAND_FAILED;
}

static int dispatch(char *const *argv, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(aliases) && argv[0]; i++)
        if (equal(basename(argv[0]), aliases[i].name))
            return aliases[i].run(argv + 1, err);
    const char *word = argv[0] ? argv[1] : NULL;
    if (!word) {
        fail(err, "no command given; try `trainbox run -- python train.py`, or `trainbox --help`");
        return COMMAND_FAILED;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (equal(word, commands[i].name))
            return commands[i].run(argv + 2, err);
    if (equal(word, "--help") || equal(word, "-h") || equal(word, "help"))
        return print_help();
    if (!equal(word, "--version") && !equal(word, "version"))
        return refuse_command(word, err);
    puts("trainbox " TRAINBOX_VERSION);
    return 0;
}

/* If stdin, stdout or stderr is closed, our next open() would get its number, and messages would be written
 * into that file. So fill the gaps. The placeholders close on exec, so the job finds the same streams
 * closed. */
static void hold_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF)
            open("/", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    (void)argc;
    hold_closed_streams();
    struct error err;
    int status = dispatch(argv, &err);
    if (status != COMMAND_FAILED && (fflush(stdout) != 0 || ferror(stdout))) {
        fail_errno(&err, "cannot write the output");
        status = COMMAND_FAILED;
    }
    if (status != COMMAND_FAILED)
        return status;
    log_error("%s", err.message);
    /* If a signal interrupted the building of the box, die of that signal. */
    return err.status > STATUS_SIGNAL_BASE ? signal_die_of(err.status - STATUS_SIGNAL_BASE) : err.status;
}
