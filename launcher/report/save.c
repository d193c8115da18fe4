#include "report/save.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "report/render.h"
#include "report/report.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define TIMEOUT_MS (15 * SECOND_MS)

enum { TERMINATION_LOG_BYTES = 4096 };

bool report_target_open(const char *pattern, const struct rank *rank, struct report_target **target,
                        struct error *err)
{
    *target = NULL;
    cleanup_free char *path = pattern ? rank_expand(rank, pattern) : NULL;
    return !path || report_target_find(path, target, err) || fail_within(err, "--report");
}

static _Noreturn void run_writer(const struct report_target *target, const struct text *json, int answer)
{
    struct error err = {0};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    report_target_put(target, json, &err);
    _exit(write_all(answer, &err, sizeof err) ? 0 : 1);
}

static bool await_writer(const struct report_target *target, pid_t writer, int answer, struct error *err)
{
    struct pollfd event = {.fd = answer, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&event, 1, TIMEOUT_MS)) == 0) {
        kill(writer, SIGKILL); /* It is not waited for, since it may be stuck in the kernel. */
        return fail(err, "gave up on %.300s after %s; nothing reads it, or its disk does not answer",
                    report_target_path(target), format_duration(TIMEOUT_MS).text);
    }
    const bool answered = TEMP_FAILURE_RETRY(read(answer, err, sizeof *err)) == sizeof *err;
    TEMP_FAILURE_RETRY(waitpid(writer, NULL, 0));
    return answered ? err->status == 0 : fail(err, "its writer was killed");
}

/* A child does the writing, since no flag bounds the wait for a network disk or for a pipe that the job
 * shares. Where no child can be had, the report is worth the risk of that wait. */
static bool put_in_bounded_time(const struct report_target *target, const struct text *json,
                                struct error *err)
{
    int ends[2] = {-1, -1};
    const pid_t writer = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (writer == 0)
        run_writer(target, json, ends[1]);
    close_descriptor(&ends[1]);
    cleanup_close int answer = ends[0];
    return writer < 0 ? report_target_put(target, json, err) : await_writer(target, writer, answer, err);
}

void report_write(const struct report_target *target, const struct report *report)
{
    if (!target)
        return;
    CLEANUP(text_free) struct text json = {0};
    struct error err;
    report_encode(report, &json);
    if (!put_in_bounded_time(target, &json, &err))
        log_warning("the report was not saved: %s", err.message);
}

/* Cuts before a character, never within one. */
static size_t fitting_length(const struct text *message, size_t room)
{
    if (message->length <= room)
        return message->length;
    while (room > 0 && (message->data[room] & 0xc0) == 0x80)
        room--;
    return room;
}

/* An ordinary failure is left out: under FallbackToLogsOnError, any message would hide the job's traceback.
 * What the job wrote there itself stays. Advice comes before evidence, which may be too long to fit. */
void report_to_termination_log(const struct report *report)
{
    if (report->cause == CAUSE_OK || report->cause == CAUSE_FAILED || !report->summary)
        return;
    cleanup_close int fd =
        open("/dev/termination-log", O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size >= TERMINATION_LOG_BYTES)
        return;
    CLEANUP(text_free) struct text message = {0};
    text_printf(&message, "%strainbox: ", status.st_size > 0 ? "\n" : "");
    text_append_printable(&message, report->summary);
    text_printf(&message, "\n");
    append_printable_lines(&message, "  ", &report->advice);
    append_printable_lines(&message, "  ", &report->evidence);
    write_all(fd, message.data, fitting_length(&message, TERMINATION_LOG_BYTES - (size_t)status.st_size));
}
