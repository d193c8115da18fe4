#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "settings/units.h"

#include <sys/param.h>

enum { POLL_MICROSECONDS = 10000 };

static const char help[] =
    "Usage: trainbox stop [-t DUR] NAME...\n"
    "\n"
    "Ends boxes of yours, and returns once they are gone. Each job gets its --stop-signal, then SIGKILL\n"
    "after its --stop-timeout, and is not restarted. NAME is a name or a pid from `trainbox ps`.\n"
    "\n"
    "  -t, --timeout DUR   Wait this long before SIGKILL instead\n"
    "\n"
    "Examples:\n"
    "  trainbox stop bert\n"
    "  trainbox stop -t 5 lr-1 lr-2 lr-3\n";

static bool ask_to_stop(const struct live_box *box, const char *name, int64_t timeout_ms, struct error *err)
{
    CLEANUP(text_free) struct text answer = {0};
    if (timeout_ms >= 0 && live_box_stop_within(box, (int32_t)MIN(timeout_ms, INT32_MAX), err))
        return true;
    const bool accepted = live_box_ask(box, REQUEST_STOP, &answer, err);
    if (accepted && timeout_ms >= 0)
        log_warning("an older trainbox started '%s', so its own --stop-timeout holds", name);
    return accepted;
}

struct stopping {
    struct process supervisor;
    int64_t deadline;
    struct error error; /* for one that outlasts that */
};

/* All are asked before any is waited for. A name that fails does not keep the others from being stopped. */
static bool stop_all(char *const *names, int64_t timeout_ms)
{
    struct {
        struct stopping *items;
        size_t count;
    } boxes = {0};
    bool all_stopped = true;
    for (; *names; names++) {
        struct live_box box;
        struct stopping next = {0};
        if (!find_box(*names, &box, &next.error)) {
            log_error("%s", next.error.message);
            all_stopped = false;
            continue;
        }
        next.supervisor = box.supervisor;
        /* A box that was already ending may go without an answer. */
        next.deadline = ask_to_stop(&box, *names, timeout_ms, &next.error) ? NEVER : now_ms() + 5 * SECOND_MS;
        LIST_APPEND(&boxes, next);
    }
    for (size_t i = 0; i < boxes.count; i++) {
        const struct stopping *box = &boxes.items[i];
        while (process_is_alive(&box->supervisor) && now_ms() <= box->deadline)
            usleep(POLL_MICROSECONDS);
        if (process_is_alive(&box->supervisor)) {
            log_error("%s", box->error.message);
            all_stopped = false;
        }
    }
    free(boxes.items);
    return all_stopped;
}

int command_stop(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    CLEANUP(strings_free) struct strings names = {0};
    const char *timeout = NULL;
    int64_t timeout_ms = -1;
    const struct flag flags[] = {{"--timeout", "-t", .value = &timeout}, {"--time", .value = &timeout}, {0}};
    const bool valid =
        read_arguments("stop", argv, flags, &names, err) &&
        (!timeout || parse_duration(timeout, &timeout_ms, err) || fail_within(err, "-t")) &&
        (names.count > 0 ||
         fail(err, "`trainbox stop` takes the name of one box or more; `trainbox ps` lists them"));
    if (!valid)
        return COMMAND_FAILED;
    return stop_all(names.items, timeout_ms) ? 0 : STATUS_REFUSED;
}
