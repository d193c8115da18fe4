#include "report/save.h"

#include "base/child.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "report/render.h"
#include "report/report.h"
#include "report/shared_file.h"

#include <signal.h>
#include <sys/stat.h>

#define TIMEOUT_MS (15 * SECOND_MS)

enum { TERMINATION_LOG_BYTES = 4096 };

struct writing {
    const struct report_target *target;
    const struct report *report;
    bool shared;
};

static bool put(const struct writing *writing, struct error *err)
{
    CLEANUP(text_free) struct text json = {0};
    report_encode(writing->report, &json);
    if (writing->shared && report_target_is_replaced(writing->target))
        return shared_file_put(writing->target, writing->report, &json, err);
    return report_target_put(writing->target, &json, err);
}

static void run_writer(const void *context, int output)
{
    const struct writing *writing = context;
    struct error err = {0};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    put(writing, &err);
    write_all(output, &err, sizeof err);
}

/* A child does the writing, since no flag of open() bounds the wait for a network disk, or for a pipe that
 * the job shares. If no child can be started, we write it ourselves and risk that wait. */
static bool put_in_bounded_time(const struct writing *writing, struct error *err)
{
    CLEANUP(text_free) struct text answer = {0};
    const enum child_result result = child_run(run_writer, writing, TIMEOUT_MS, &answer);
    if (result == CHILD_NOT_STARTED)
        return put(writing, err);
    if (result == CHILD_KILLED)
        return fail(err, "gave up on %.300s after %s; nothing reads it, or its disk does not answer",
                    report_target_path(writing->target), format_duration(TIMEOUT_MS).text);
    if (answer.length != sizeof *err)
        return fail(err, "its writer was killed");
    memcpy(err, answer.data, sizeof *err);
    return err->status == 0;
}

void report_write(const struct report_target *target, const struct report *report, bool shared)
{
    if (!target)
        return;
    struct error err;
    if (!put_in_bounded_time(&(struct writing){target, report, shared}, &err))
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
