#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/top_screen.h"
#include "report/target.h"
#include "settings/units.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <termios.h>

#define DEFAULT_DURATION_MS (5 * SECOND_MS)

enum { PIPE_COLUMNS = 100 };

static const char help[] =
    "Usage: trainbox top NAME [--for DUR] [--json] [--folded FILE]\n"
    "\n"
    "Shows where a live job's time goes: to data, other ranks, checkpoints or compute; its hottest lines; "
    "what\n"
    "each process is doing; and the one change that would speed it up most. The job is never paused. In a\n"
    "terminal it refreshes until you press q. Otherwise it looks for 5 seconds and prints once.\n"
    "\n"
    "      --for DUR       Look for this long\n"
    "      --json          Print once, as JSON\n"
    "      --folded FILE   Also write the stacks, for speedscope or flamegraph.pl\n"
    "\n"
    "Examples:\n"
    "  trainbox top bert\n"
    "  trainbox top bert --for 1m --folded bert.txt\n";

struct top {
    int64_t duration_ms; /* 0 if it was not given */
    bool as_json, is_live;
    const char *folded_path;
    struct report_target *folded;

    int box, signals, keys; /* `keys` is -1 unless a terminal's are read */
    struct termios terminal;
    struct box_status status;
    json_t *view;   /* the latest */
    json_t *stacks; /* a count for each */
};

static bool read_flags(char *const *argv, struct top *top, struct strings *rest, struct error *err)
{
    const char *duration = NULL;
    const struct flag flags[] = {{"--for", .value = &duration},
                                 {"--folded", .value = &top->folded_path},
                                 {"--json", .is_given = &top->as_json},
                                 {0}};
    if (!read_arguments("top", argv, flags, rest, err))
        return false;
    if (duration && !parse_duration(duration, &top->duration_ms, err))
        return fail_within(err, "--for");
    if (duration && top->duration_ms == 0)
        return fail(err, "--for: that is no time to look; try --for 10s");
    return !top->folded_path || *top->folded_path || fail(err, "--folded needs the name of a file");
}

static void add_stacks(struct top *top, const json_t *pairs)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *stack = NULL;
        int count = 0;
        if (json_unpack(json_array_get(pairs, i), "[si]", &stack, &count) == 0)
            json_object_set_new(
                top->stacks, stack,
                json_integer(json_integer_value(json_object_get(top->stacks, stack)) + count));
    }
}

static bool receive_view(struct top *top)
{
    json_t *view = live_box_next_view(top->box);
    if (!view)
        return false;
    add_stacks(top, json_object_get(view, "stacks"));
    json_object_del(view, "stacks");
    json_object_set_new(view, "name", json_from_text(top->status.name));
    json_decref(top->view);
    top->view = view;
    return true;
}

/* The screen is drawn over the last one, with wrapping off, so that the terminal itself cuts long lines. No
 * mode stays set afterwards, and the last screen stays in sight. */
static void draw(const struct top *top)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    const size_t rows = size.ws_row > 1 ? size.ws_row - 1U : 23;
    CLEANUP(text_free) struct text screen = {0};
    top_screen(top->view, rows, size.ws_col ?: 80, &screen);
    printf("\033[H\033[?7l");
    char *rest = screen.data;
    for (size_t row = 0; row < rows && rest && *rest; row++)
        printf("\033[2K%s\n", strsep(&rest, "\n"));
    printf("\033[J\033[?7h");
    fflush(stdout);
}

/* The shell undoes this after Ctrl-Z, so it is done again for each screen. */
static void read_single_keys(const struct top *top)
{
    struct termios single = top->terminal;
    single.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    single.c_cc[VMIN] = 1;
    if (top->keys >= 0)
        tcsetattr(top->keys, TCSANOW, &single);
}

/* Returns false if the user has asked to quit. */
static bool pause_until(const struct top *top, int64_t at)
{
    struct pollfd events[] = {{top->signals, POLLIN, 0}, {top->keys, POLLIN, 0}, {top->box, POLLIN, 0}};
    for (char key = 0; poll(events, COUNT_OF(events), ms_until(at)) > 0 && !events[2].revents;)
        if (events[0].revents || read(top->keys, &key, 1) != 1 || key == 'q')
            return false;
    return true;
}

/* Returns false if the box hung up. */
static bool watch(struct top *top)
{
    const int64_t duration_ms = top->duration_ms ?: top->is_live ? 0 : DEFAULT_DURATION_MS;
    const int64_t deadline = duration_ms > 0 ? now_ms() + duration_ms : NEVER;
    for (bool goes_on = true; goes_on;) {
        read_single_keys(top);
        goes_on = pause_until(top, MIN(now_ms() + SECOND_MS, deadline)) && now_ms() < deadline;
        if (send(top->box, "v", 1, MSG_NOSIGNAL) != 1 || !receive_view(top))
            return false;
        if (top->is_live)
            draw(top);
    }
    return true;
}

static void take_terminal(struct top *top)
{
    sigset_t quits;
    sigemptyset(&quits);
    sigaddset(&quits, SIGHUP);
    sigaddset(&quits, SIGINT);
    sigaddset(&quits, SIGTERM);
    sigaddset(&quits, SIGQUIT);
    if ((top->signals = signalfd(-1, &quits, SFD_CLOEXEC)) >= 0)
        sigprocmask(SIG_BLOCK, &quits, NULL);
    if (!top->is_live)
        return;
    if (tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &top->terminal) == 0)
        top->keys = STDIN_FILENO;
    printf("\033[H\033[2J");
}

static bool write_folded(const struct top *top, struct error *err)
{
    CLEANUP(text_free) struct text lines = {0};
    for (void *at = json_object_iter(top->stacks); at; at = json_object_iter_next(top->stacks, at)) {
        text_append_printable(&lines, json_object_iter_key(at));
        text_printf(&lines, " %lld\n", (long long)json_integer_value(json_object_iter_value(at)));
    }
    return report_target_put(top->folded, &lines, err) || fail_within(err, "--folded");
}

static void top_free(struct top *top)
{
    close_descriptor(&top->box);
    close_descriptor(&top->signals);
    report_target_free(top->folded);
    box_status_free(&top->status);
    json_decref(top->view);
    json_decref(top->stacks);
}

static bool run_top(struct top *top, const struct live_box *box, struct error *err)
{
    if ((top->box = live_box_open_views(box, top->folded_path != NULL, err)) < 0)
        return false;
    live_box_status(box, &top->status);
    if (!receive_view(top))
        return fail(err,
                    "the box shows nothing: its job is between attempts or stuck in the kernel, too many "
                    "are looking, or an older trainbox started it; try `trainbox dump`");
    if (top->folded_path && !report_target_find(top->folded_path, &top->folded, err))
        return fail_within(err, "--folded");

    take_terminal(top);
    const bool lasted = watch(top);
    if (top->keys >= 0)
        tcsetattr(top->keys, TCSANOW, &top->terminal);
    CLEANUP(text_free) struct text screen = {0};
    if (top->as_json) {
        json_print(top->view);
    } else if (!top->is_live) {
        top_screen(top->view, SIZE_MAX, PIPE_COLUMNS, &screen);
        fputs(screen.data, stdout);
    }
    if (!lasted)
        log_warning("the box has stopped sending: its job has ended, or top was suspended for a while");
    return !top->folded || write_folded(top, err);
}

int command_top(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    CLEANUP(top_free) struct top top = {.box = -1, .signals = -1, .keys = -1, .stacks = json_object()};
    CLEANUP(strings_free) struct strings rest = {0};
    struct live_box box;
    if (!read_flags(argv, &top, &rest, err) || !pick_box("top", &rest, &box, err))
        return COMMAND_FAILED;
    top.is_live = !top.as_json && isatty(STDOUT_FILENO) && !equal(getenv("TERM") ?: "", "dumb");
    return run_top(&top, &box, err) ? 0 : COMMAND_FAILED;
}
