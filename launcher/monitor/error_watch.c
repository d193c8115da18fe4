#include "monitor/error_watch.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/thread.h"
#include "verdict/errors/known_errors.h"
#include "verdict/errors/log.h"

#include <sys/stat.h>

#define UNKNOWN_SIZE UINT64_MAX
#define MOST_READ (512 * KIB)
#define READ_TIMEOUT_MS (2 * SECOND_MS)
/* faulthandler writes word by word, so its stack is given this long to arrive. */
#define SETTLE_MS 100

/* The size as this machine knows it, without asking a file server if the file system can do that. */
static bool size_of_file(int fd, uint64_t *size)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, &status) < 0)
        return false;
    *size = status.stx_size;
    return S_ISREG(status.stx_mode);
}

void error_watch_begin(struct error_watch *watch)
{
    watch->has_file = size_of_file(STDERR_FILENO, &watch->file_start);
    watch->show_ms = NEVER;
}

uint64_t error_watch_file_size(const struct error_watch *watch)
{
    uint64_t size = 0;
    return watch->has_file && size_of_file(STDERR_FILENO, &size) ? size : UNKNOWN_SIZE;
}

void error_watch_note_size(struct error_watch *watch, uint64_t size, int64_t at_ms)
{
    const uint64_t before = MAX(watch->file_start, trend_last(&watch->file_sizes).value);
    if (size == UNKNOWN_SIZE || size == before)
        return;
    if (size < before) /* emptied, as logrotate does */
        watch->file_start = watch->file_sizes.count = 0;
    trend_add(&watch->file_sizes, at_ms, size);
}

static void forget_oldest(struct error_watch *watch)
{
    struct text *sent = &watch->sent;
    const size_t dropped = sent->length - MOST_READ / 2;
    memmove(sent->data, sent->data + dropped, MOST_READ / 2 + 1);
    sent->length -= dropped;
    watch->sent_start += dropped;
    watch->shown = excess(watch->shown, dropped);
}

void error_watch_read_hook(struct error_watch *watch, int pipe, int64_t at_ms)
{
    if (pipe < 0)
        return;
    char bytes[16 * KIB];
    ssize_t length = 0;
    for (size_t total = 0; total < MOST_READ && (length = read(pipe, bytes, sizeof bytes)) > 0;
         total += (size_t)length) {
        if (watch->sent.length >= MOST_READ)
            forget_oldest(watch);
        text_append(&watch->sent, bytes, (size_t)length);
        trend_add(&watch->sent_sizes, at_ms, watch->sent_start + watch->sent.length);
        watch->show_ms = MIN(watch->show_ms, at_ms + SETTLE_MS);
    }
}

/* The hook labels each line of an exception, which Python has printed itself. The rest is faulthandler's. */
void error_watch_take_crashes(struct error_watch *watch, struct text *message)
{
    const char *sent = text_string(&watch->sent), *end = NULL;
    for (; (end = memchr(sent + watch->shown, '\n', watch->sent.length - watch->shown));
         watch->shown = (size_t)(end - sent) + 1) {
        cleanup_free char *line = xstrndup(sent + watch->shown, (size_t)(end - sent) - watch->shown);
        if (!*line || strstr(line, "[pid"))
            continue;
        text_printf(message, "%s  ", message->length == 0 ? "a Python of the job crashed, and said:\n" : "");
        text_append_printable(message, line);
        text_printf(message, "\n");
    }
    watch->show_ms = NEVER;
}

/* The last part of a log. */
struct tail {
    uint64_t start;
    struct text bytes;
};

/* Opening the file anew gives read access, and leaves the job's own position in it alone. */
static void read_tail(void *context)
{
    struct tail *tail = context;
    cleanup_close int fd = open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC);
    cleanup_free char *bytes = xcalloc(1, MOST_READ);
    uint64_t size = 0;
    if (fd < 0 || !size_of_file(fd, &size))
        return;
    tail->start = MAX(size < tail->start ? 0 : tail->start, excess(size, MOST_READ));
    const ssize_t length = pread(fd, bytes, MOST_READ, (off_t)tail->start);
    text_append(&tail->bytes, bytes, length > 0 ? (size_t)length : 0);
}

static void free_tail(void *tail)
{
    text_free(&((struct tail *)tail)->bytes);
    free(tail);
}

/* The time by which the byte at `offset` had been written. */
static int64_t written_by_ms(const struct trend *sizes, uint64_t offset, int64_t end_ms)
{
    for (size_t i = 0; i < sizes->count; i++)
        if (sizes->points[i].value > offset)
            return MIN(sizes->points[i].at_ms, end_ms);
    return end_ms;
}

/* How much of the tail counts. What a stalled job prints as trainbox ends it cannot be why it stalled. */
static size_t telling_length(const struct tail *tail, const struct trend *sizes, const struct ending *ending)
{
    if (ending->reason != END_STALL)
        return tail->bytes.length;
    uint64_t size = 0;
    for (size_t i = 0; i < sizes->count && sizes->points[i].at_ms <= ending->stop_ms; i++)
        size = sizes->points[i].value;
    return MIN(excess(size, tail->start), tail->bytes.length);
}

/* The arguments of error_watch_find(). */
struct question {
    const struct ending *ending;
    int64_t failed_ms;
    int32_t own_rank;
};

/* Ranks in other boxes may write to the same file, so their errors are dropped. */
static struct job_error search(const struct tail *tail, const struct trend *sizes, struct question question)
{
    CLEANUP(logged_errors_free) struct logged_errors log = {0};
    const int64_t end_ms = question.ending->duration_ms;
    const size_t length = telling_length(tail, sizes, question.ending);
    errors_parse(text_string(&tail->bytes), length, &log);
    size_t kept = 0;
    for (size_t i = 0; i < log.count; i++) {
        struct job_error *error = &log.items[i].error;
        error->at_ms = written_by_ms(sizes, tail->start + log.items[i].offset, end_ms);
        if (question.own_rank == NO_RANK || error->rank == NO_RANK || error->rank == question.own_rank)
            log.items[kept++] = log.items[i];
    }
    log.count = kept;
    log.ordinary_ms = written_by_ms(sizes, tail->start + log.ordinary_offset, end_ms);
    log.written_ms = written_by_ms(sizes, excess(tail->start + length, 1), end_ms);
    return find_first_error(&log, question.ending, question.failed_ms);
}

static struct job_error search_file(const struct error_watch *watch, struct question question)
{
    static struct async_kind readings = {.run = read_tail, .release = free_tail};
    struct tail *tail = xcalloc(1, sizeof *tail);
    tail->start = watch->file_start;
    struct async *reader = async_run(&readings, tail, READ_TIMEOUT_MS);
    const struct job_error error =
        reader ? search(tail, &watch->file_sizes, question) : (struct job_error){0};
    async_abandon(reader);
    return error;
}

static int detail_of(const struct job_error *error)
{
    return error->form == ERROR_NONE ? -1
           : error_is_result(error)  ? 0
                                     : 1 + error->where.is_users + (error->known != NULL);
}

/* The hook's report is the more reliable, since nothing else writes to its pipe. But only stderr has what C++
 * printed, and the tracebacks that an exception handler printed. */
struct job_error error_watch_find(const struct error_watch *watch, const struct ending *ending,
                                  int64_t failed_ms, int32_t own_rank)
{
    const struct job_error sent = search(&(struct tail){watch->sent_start, watch->sent}, &watch->sent_sizes,
                                         (struct question){ending, failed_ms, NO_RANK});
    const bool is_complete = sent.form == ERROR_EXCEPTION && !error_is_result(&sent) && !sent.is_inferred;
    const struct job_error printed = watch->has_file && !is_complete
                                         ? search_file(watch, (struct question){ending, failed_ms, own_rank})
                                         : (struct job_error){0};
    const bool came_later = sent.is_inferred && printed.form && !printed.is_inferred;
    return came_later || detail_of(&printed) > detail_of(&sent) ? printed : sent;
}

void error_watch_free(struct error_watch *watch)
{
    text_free(&watch->sent);
}
