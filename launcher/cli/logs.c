#include "cli/commands.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/runs.h"
#include "report/history.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { FOLLOW_MICROSECONDS = 100000, RECORD_LOOK_MS = 2000, LONGEST_SEQUENCE = 32 };

static const char help[] =
    "Usage: trainbox logs [-f] [NAME]\n"
    "\n"
    "Prints the output of a run that was started with -d or --log. NAME is a name or an id from\n"
    "`trainbox ps -a`; without one, it is the latest run.\n"
    "\n"
    "  -f, --follow   Keep printing, across restarts, until the run ends\n"
    "\n"
    "Examples:\n"
    "  trainbox run -d --name bert -- python train.py\n"
    "  trainbox logs -f bert\n"
    "  trainbox logs bert | tail\n";

struct reader {
    int fd;
    uint64_t at, end; /* offsets in the file */
    bool to_terminal;
};

/* The length of the character or escape sequence at `at` if a terminal may have it, and else 0. Progress bars
 * need colours, erasing a line and moving up. Other sequences could retitle the window, write to the
 * clipboard or type. */
static size_t harmless_length(const char *at)
{
    if (starts_with(at, "\033[")) {
        const size_t digits = strspn(at + 2, "0123456789;");
        return at[2 + digits] && strchr("mKA", at[2 + digits]) ? 3 + digits : 0;
    }
    const uint8_t first = (uint8_t)at[0];
    if (first < ' ' || first == 0x7f)
        return first != '\0' && strchr("\n\r\t\b", first);
    return first == 0xc2 && (uint8_t)at[1] < 0xa0 ? 0 : utf8_length(at);
}

/* Returns how much was printed. Unless these are the last bytes, it stops before what may be cut in two. */
static size_t print_harmless(const char *bytes, size_t length, bool are_last)
{
    size_t at = 0;
    while (at < length) {
        const size_t harmless = harmless_length(bytes + at);
        if (harmless == 0 && !are_last && length - at < LONGEST_SEQUENCE && !strchr(bytes + at, '\n'))
            break;
        if (harmless > 0)
            fwrite(bytes + at, 1, harmless, stdout);
        else
            printf("\\x%02x", (uint8_t)bytes[at]);
        at += MAX(harmless, 1);
    }
    return at;
}

static bool print_new(struct reader *reader, bool is_last_time)
{
    char chunk[1 << 16];
    struct stat status;
    if (fstat(reader->fd, &status) != 0)
        return false;
    if ((uint64_t)status.st_size < reader->at) /* it was emptied, as logrotate does */
        reader->at = 0;
    const uint64_t end = MIN(reader->end, (uint64_t)status.st_size);
    for (size_t printed = 1; reader->at < end && printed > 0; reader->at += printed) {
        const ssize_t length =
            pread(reader->fd, chunk, MIN(sizeof chunk - 1, end - reader->at), (off_t)reader->at);
        if (length < 0)
            return false;
        chunk[length] = '\0';
        printed = reader->to_terminal ? print_harmless(chunk, (size_t)length,
                                                       is_last_time && reader->at + (size_t)length == end)
                                      : fwrite(chunk, 1, (size_t)length, stdout);
    }
    fflush(stdout);
    return true;
}

/* The supervisor prints its verdict after it has saved the record, so wait for the process where we see it.
 */
static bool goes_on(const struct known_run *run, int64_t *look_at)
{
    if (run->is_live)
        return process_is_alive(&run->box.supervisor);
    if (now_ms() < *look_at)
        return true;
    CLEANUP(report_free) struct report report = {0};
    *look_at = now_ms() + RECORD_LOOK_MS;
    return history_read(report_read_head, run->record, &report, &(struct error){0}) &&
           report.cause == CAUSE_RUNNING;
}

/* Where a later run began to append to the same file. Only its record tells that. */
static uint64_t end_of_output(const struct known_runs *runs, const struct report *report)
{
    uint64_t end = UINT64_MAX;
    for (size_t i = 0; i < runs->count && report->cause != CAUSE_RUNNING; i++) {
        const struct report *other = &runs->items[i].report;
        if (runs->items[i].record && equal(other->log ?: "", report->log) &&
            other->started_at > report->ended_at && other->log_start >= report->log_start)
            end = MIN(end, other->log_start);
    }
    return end;
}

static bool show(const char *word, bool follows, struct error *err)
{
    CLEANUP(known_runs_free) struct known_runs runs = {0};
    CLEANUP(report_free) struct report report = {0};
    const struct known_run *run = known_runs_find(&runs, word, err);
    if (!run || !known_run_read(run, &report, err))
        return false;
    if (!report.log)
        return fail(err, "the output of '%s' went to no log; start a run with -d or --log FILE to keep it",
                    report.name ?: "that run");
    cleanup_close int fd = open(report.log, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot read %.400s", report.log);
    struct reader reader = {fd, report.log_start, end_of_output(&runs, &report), isatty(STDOUT_FILENO)};
    bool readable = true;
    for (int64_t look_at = 0; follows && readable && !ferror(stdout) && goes_on(run, &look_at);
         usleep(FOLLOW_MICROSECONDS))
        readable = print_new(&reader, false);
    return (readable && print_new(&reader, true)) || fail_errno(err, "cannot read %.400s", report.log);
}

int command_logs(char *const *argv, struct error *err)
{
    if (answered_help(argv, help))
        return 0;
    CLEANUP(strings_free) struct strings words = {0};
    bool follows = false;
    const struct flag flags[] = {{"--follow", "-f", .is_given = &follows}, {0}};
    const bool valid = read_arguments("logs", argv, flags, &words, err) &&
                       (words.count <= 1 || fail(err, "`trainbox logs` takes the name of one run"));
    return valid && show(words.count > 0 ? words.items[0] : NULL, follows, err) ? 0 : COMMAND_FAILED;
}
