/* `trainbox init`, and the flags, variables and exit statuses of tini and dumb-init. */
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "init/standalone.h"
#include "settings/units.h"

#include <getopt.h>
#include <stdio.h>
#include <sys/prctl.h>

enum { THEIR_REFUSAL = 1, DUMB_INIT_EXEC_FAILED = 2 };

#define TINI_FLAGS                                                                                           \
    "  -g         send signals to the command's process group\n"                                             \
    "  -p SIGNAL  receive SIGNAL when the parent dies\n"                                                     \
    "  -e STATUS  exit with 0 in place of STATUS; may be repeated\n"                                         \
    "  -w         report each orphan that is reaped\n"                                                       \
    "  -v         report what happens\n"

/* The flags have one meaning in all three programs; each accepts some of them. */
struct init_program {
    const char *name;
    const char *letters;
    const struct option *words;
    const char *version, *help;
    bool answers_on_stderr;
};

static const struct init_program own = {
    .name = "trainbox init",
    .letters = "+:hsgp:e:wvr:",
    .words = (const struct option[]){{"help", no_argument, NULL, 'h'}, {0}},
    .help = "Usage: trainbox init [FLAGS] [--] COMMAND...\n"
            "Runs COMMAND, forwards signals to it, reaps orphans, and exits with its status.\n\n" TINI_FLAGS
            "  -r S:R     send signal R in place of S; 0 drops it; may be repeated\n\n"
            "Examples:\n"
            "  trainbox init -- python train.py\n"
            "  trainbox init -g -r TERM:INT -- ./train.sh\n",
};

static const struct init_program tini = {
    .name = "tini",
    .letters = ":hsgp:e:wvl", /* without the +, flags may follow the command, as tini's do */
    .words = (const struct option[]){{"version", no_argument, NULL, 'V'}, {0}},
    .version = "tini version 0.19.0 - trainbox " TRAINBOX_VERSION "\n", /* dockerd parses this */
    .help = "Usage: tini [FLAGS] -- COMMAND...\n"
            "trainbox, standing in for tini: runs COMMAND, forwards signals to it, and reaps orphans.\n\n"
            "  -s         adopt orphans without being PID 1\n" TINI_FLAGS "  -h, -l, --version\n\n"
            "TINI_SUBREAPER is -s, TINI_KILL_PROCESS_GROUP is -g, and TINI_VERBOSITY=2 is -v.\n",
};

static const struct init_program dumb_init = {
    .name = "dumb-init",
    .letters = "+:hVvcr:",
    .words = (const struct option[]){{"help", no_argument, NULL, 'h'},
                                     {"version", no_argument, NULL, 'V'},
                                     {"verbose", no_argument, NULL, 'v'},
                                     {"single-child", no_argument, NULL, 'c'},
                                     {"rewrite", required_argument, NULL, 'r'},
                                     {0}},
    .version = "dumb-init v1.2.5 - trainbox " TRAINBOX_VERSION "\n",
    .help = "Usage: dumb-init [FLAGS] [--] COMMAND...\n"
            "trainbox, standing in for dumb-init: runs COMMAND in a new session, and signals its group.\n\n"
            "  -c, --single-child  make no session, and signal the command alone\n"
            "  -r, --rewrite S:R   send signal R in place of S; 0 drops it; may be repeated\n"
            "  -v, --verbose       report what happens\n"
            "  -h, --help, -V, --version\n\n"
            "DUMB_INIT_SETSID=0 is -c, and DUMB_INIT_DEBUG=1 is -v.\n",
    .answers_on_stderr = true,
};

static bool add_success(const char *text, struct standalone *init, struct error *err)
{
    uint64_t status = 0;
    if (!parse_uint64(text, &status) || status >= STATUS_COUNT)
        return fail(err, "-e %s: give an exit status from 0 to 255", text);
    init->means_success[status] = true;
    return true;
}

static bool add_rewrite(const char *text, struct standalone *init, struct error *err)
{
    const char *colon = strchrnul(text, ':');
    cleanup_free char *first = xstrndup(text, (size_t)(colon - text));
    int from = 0, to = SIGNAL_DROPPED;
    if (!*colon || !parse_signal(first, &from, err) ||
        (!equal(colon + 1, "0") && !parse_signal(colon + 1, &to, err)) || from > SIGSYS || to > SIGSYS)
        return fail(err, "-r %s: give two signals from 1 to 31, as in 15:2, or 15:0 to drop the first", text);
    init->rewrites[from] = to;
    return true;
}

static bool apply_flag(int flag, struct standalone *init, struct error *err)
{
    init->subreaper |= flag == 's';
    init->signals_group |= flag == 'g';
    init->reports_orphans |= flag == 'w';
    switch (flag) {
    case 'c':
        init->placement = OUR_GROUP;
        return true;
    case 'v':
        log_set_level(LOG_VERBOSE);
        return true;
    case 'p':
        return parse_signal(optarg, &init->parent_death_signal, err) || fail_within(err, "-p");
    case 'e':
        return add_success(optarg, init, err);
    case 'r':
        return add_rewrite(optarg, init, err);
    default:
        return true;
    }
}

static const char *answer_to(int flag, const struct init_program *program)
{
    return flag == 'h'   ? program->help
           : flag == 'V' ? program->version
           : flag == 'l' ? "This is trainbox, standing in for tini. Its terms are in its LICENSE file.\n"
                         : NULL;
}

/* Leaves the command NULL where a flag such as -h was answered. `words` is reordered, and the command points
 * into it. */
static bool parse(const struct init_program *program, char *const *argv, struct strings *words,
                  struct standalone *init, struct error *err)
{
    for (strings_add(words, program->name); *argv; argv++)
        strings_add(words, *argv);
    for (int flag; (flag = getopt_long((int)words->count, words->items, program->letters, program->words,
                                       NULL)) >= 0;) {
        const char *answer = answer_to(flag, program);
        if (answer)
            return fputs(answer, program->answers_on_stderr ? stderr : stdout) >= 0 ||
                   fail_errno(err, "cannot write");
        if (flag == ':')
            return fail(err, "-%c needs a value; see %s -h", optopt, program->name);
        if (flag == '?')
            return fail(err, "%s has no flag %s; put -- before the command, or see %s -h", program->name,
                        optopt ? (char[]){'-', (char)optopt, '\0'} : words->items[optind - 1], program->name);
        if (!apply_flag(flag, init, err))
            return false;
    }
    init->command = words->items + optind;
    return init->command[0] ||
           fail(err, "no command was given. Usage: %s [FLAGS] -- COMMAND...", program->name);
}

static int run(const struct standalone *init, struct error *err)
{
    int status = 0;
    return !init->command || standalone_run(init, &status, err) ? status : COMMAND_FAILED;
}

int command_init(char *const *argv, struct error *err)
{
    CLEANUP(strings_free) struct strings words = {0};
    struct standalone init = {.placement = OWN_GROUP, .subreaper = true};
    return parse(&own, argv, &words, &init, err) ? run(&init, err) : COMMAND_FAILED;
}

static void adapt_to_tini(struct standalone *init)
{
    init->subreaper |= getenv("TINI_SUBREAPER") != NULL;
    init->signals_group |= getenv("TINI_KILL_PROCESS_GROUP") != NULL;
    init->rewrites[SIGTTIN] = init->rewrites[SIGTTOU] = SIGNAL_DROPPED;
    const char *verbosity = getenv("TINI_VERBOSITY");
    if (verbosity) {
        const long level = strtol(verbosity, NULL, 10);
        log_set_level(level == 0 ? LOG_QUIET : level == 1 ? LOG_NORMAL : LOG_VERBOSE);
    }
    int inherited = 0;
    if (init->command && !init->subreaper && getpid() != 1 &&
        prctl(PR_GET_CHILD_SUBREAPER, &inherited) == 0 && !inherited)
        log_warning("tini is neither PID 1 nor a subreaper, so it gets no orphans to reap; add -s or set "
                    "TINI_SUBREAPER");
}

int command_tini(char *const *argv, struct error *err)
{
    CLEANUP(strings_free) struct strings words = {0};
    struct standalone init = {.placement = OWN_GROUP};
    int status = COMMAND_FAILED;
    if (parse(&tini, argv, &words, &init, err)) {
        adapt_to_tini(&init);
        status = run(&init, err);
    }
    if (status == COMMAND_FAILED && err->status != STATUS_NOT_FOUND && err->errnum != EACCES)
        err->status = THEIR_REFUSAL;
    return status;
}

static void adapt_to_dumb_init(struct standalone *init)
{
    if (equal(getenv("DUMB_INIT_DEBUG") ?: "", "1"))
        log_set_level(LOG_VERBOSE);
    if (equal(getenv("DUMB_INIT_SETSID") ?: "", "0"))
        init->placement = OUR_GROUP;
    if (init->placement != OWN_SESSION)
        return;
    init->signals_group = init->ends_group = true;
    /* The kernel discards SIGTSTP, SIGTTIN and SIGTTOU in an orphaned process group, which the child's is
     * once it has its own session. So send SIGSTOP instead. */
    for (int number = SIGTSTP; number <= SIGTTOU; number++)
        init->rewrites[number] = init->rewrites[number] ?: SIGSTOP;
}

int command_dumb_init(char *const *argv, struct error *err)
{
    CLEANUP(strings_free) struct strings words = {0};
    struct standalone init = {
        .placement = OWN_SESSION, .stops_too = true, .resets_signals = true, .leaves_folder = true};
    int status = COMMAND_FAILED;
    if (parse(&dumb_init, argv, &words, &init, err)) {
        adapt_to_dumb_init(&init);
        status = run(&init, err);
    }
    if (status == COMMAND_FAILED)
        err->status = err->status == STATUS_REFUSED ? THEIR_REFUSAL : DUMB_INIT_EXEC_FAILED;
    return status;
}
