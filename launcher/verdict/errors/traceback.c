/* Finding the errors in a log: Python's tracebacks, faulthandler's stacks, C++'s last words and what
 * launchers say of their children. Ranks write into one log at the same time, so each rank's lines go to a
 * state machine of its own. */
#include "base/cleanup.h"
#include "verdict/errors/known_errors.h"
#include "verdict/errors/log.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MOST_STREAMS = 64,
    MESSAGE_LINES = 8,        /* where a message ends cannot be seen, so this many lines may belong to it */
    LONG_MESSAGE_LINES = 200, /* after a first line that only announces the rest */
};

enum state {
    BETWEEN_ERRORS,
    IN_FRAMES,
    IN_MESSAGE,
    IN_LATER_MEMBERS, /* of an exception group; only the first counts */
    IN_TERMINATE,
    IN_OTHER_THREADS, /* of faulthandler's dump */
    IN_CRASHED_THREAD,
};

/* What the stream's next traceback is to its last one. */
enum link {
    UNRELATED,
    RAISED_FROM,
    RAISED_WHILE_HANDLING,
    ORIGINAL, /* the last one only carried it, from a worker or in a group */
};

/* A traceback whose last line, with the exception, has yet to come. */
struct frames {
    size_t count, indentation;
    struct source_line where, innermost;
    enum fatality fatality;
    bool has_header;
};

/* The lines of one rank, or those that name none. */
struct stream {
    enum state state;
    enum link link;
    size_t latest; /* the index of its last error, unless BETWEEN_ERRORS */
    struct frames frames;
    size_t message_lines_left;
    bool in_worker, is_survived; /* of the traceback to come */
};

struct parser {
    struct logged_errors *errors;
    struct stream streams[MOST_STREAMS + 1];
    struct log_line line;
    size_t offset, ordinary_lines;
    struct { /* of the entry in a launcher's summary that is being read */
        int32_t rank;
        pid_t pid;
        bool is_root;
    } entry;
};

#define COPY(array, length, string)                                                                          \
    snprintf(array, sizeof(array), "%.*s", (int)MIN(length, sizeof(array) - 1), string)

/* Reads `File "train.py", line 7`. */
static bool read_frame(const char *text, struct source_line *frame)
{
    static const char start[] = "File \"", middle[] = "\", line ";
    const char *end = starts_with(text, start) ? strstr(text + strlen(start), middle) : NULL;
    if (!end)
        return false;
    cleanup_free char *file = xstrndup(text + strlen(start), (size_t)(end - text) - strlen(start));
    *frame = source_line_of(file, (uint32_t)MAX(number_after(end, middle), 0));
    return true;
}

/* The signal that `text` starts with, by its name or as strsignal() and faulthandler describe it; or 0. */
static int signal_named(const char *text)
{
    static const struct {
        int number;
        const char *name, *description;
    } signals[] = {
        {SIGSEGV, "SIGSEGV", "Segmentation fault"},
        {SIGBUS, "SIGBUS", "Bus error"},
        {SIGILL, "SIGILL", "Illegal instruction"},
        {SIGFPE, "SIGFPE", "Floating"},
        {SIGABRT, "SIGABRT", "Aborted"},
        {SIGKILL, "SIGKILL", "Killed"},
    };
    for (size_t i = 0; text && i < COUNT_OF(signals); i++)
        if (starts_with(text, signals[i].name) || starts_with(text, signals[i].description))
            return signals[i].number;
    return 0;
}

static struct logged_error *latest(const struct parser *parser, const struct stream *stream)
{
    return &parser->errors->items[stream->latest];
}

/* Until the log has been read, `lines_after` holds the count of ordinary lines before the error. */
static struct logged_error new_error(const struct parser *parser, enum error_form form,
                                     enum fatality fatality)
{
    return (struct logged_error){.error = {.form = form, .rank = parser->line.rank, .pid = parser->line.pid},
                                 .fatality = fatality,
                                 .offset = parser->offset,
                                 .lines_after = parser->ordinary_lines};
}

static void add(struct parser *parser, struct stream *stream, const struct logged_error *error,
                enum state state)
{
    stream->latest = parser->errors->count;
    stream->state = state;
    stream->link = UNRELATED;
    LIST_APPEND(parser->errors, *error);
}

/* Python's tracebacks */

static void begin_traceback(struct stream *stream, bool has_header)
{
    stream->state = IN_FRAMES;
    stream->frames = (struct frames){.has_header = has_header};
}

/* The outermost frame comes first. */
static void add_frame(struct frames *frames, const struct log_line *line, const struct source_line *frame)
{
    if (frames->count++ == 0) {
        const bool is_top = !frames->has_header || strstr(line->text, ", in <module>") ||
                            strstr(line->text, ", in _run_module_as_main");
        frames->indentation = line->indentation;
        frames->fatality = line->is_fatal ? IS_FATAL : is_top ? LOOKS_UNCAUGHT : LOOKS_CAUGHT;
    }
    frames->innermost = *frame;
    if (frame->is_users || !frames->where.is_users)
        frames->where = *frame;
}

/* The length of the exception's type that `text` starts with, or 0. Other output can come between the lines
 * of a traceback, so "INFO: ..." and "loss: ..." must not pass. */
static size_t type_length(const char *text)
{
    size_t length = 0;
    bool has_small = false, has_dot = false;
    for (; isalnum((uint8_t)text[length]) || (text[length] && strchr("_.<>", text[length])); length++) {
        has_small |= islower((uint8_t)text[length]) != 0;
        has_dot |= text[length] == '.' && (isalpha((uint8_t)text[length + 1]) || text[length + 1] == '_');
    }
    const bool is_name = has_small && (has_dot || isupper((uint8_t)text[text[0] == '_']));
    return is_name && (text[length] == '\0' || text[length] == ':') ? length : 0;
}

/* Some exceptions only say how another process ended. */
static void recognise_exit(struct job_error *error)
{
    const char *message = error->message;
    const int32_t worker = number_after(message, "DataLoader worker (pid ");
    const int signal = signal_named(text_after(message, "is killed by signal: ")
                                        ?: text_after(message, "terminated with signal ")
                                        ?: text_after(message, "died with <Signals."));
    if (signal)
        *error = (struct job_error){
            .form = ERROR_EXIT,
            .signal = signal,
            .in_worker = worker > 0,
            .pid = MAX(worker, 0),
            .rank = strstr(error->type, "ProcessExited") ? number_after(message, "process ") : error->rank};
}

/* Of the exceptions in a chain, the one that tells the most stands for it. */
static int weight(const struct job_error *error)
{
    if (error->form == ERROR_EXIT || (error->known && !error->known->is_result))
        return 3;
    return error->known ? 1 : error->where.is_users ? 2 : 0;
}

/* In a tie, `raise ... from` names the cause. An exception that a handler met by accident may have been meant
 * to be caught, as in a fallback, so there the later one counts. After a kind that is often caught, it always
 * does. */
static void join_chain(struct logged_error *chain, enum link link, const struct logged_error *next)
{
    const int gain = weight(&next->error) - weight(&chain->error);
    const bool was_tried = chain->error.known && chain->error.known->is_often_caught;
    const bool next_wins =
        link == ORIGINAL || gain > 0 || (link == RAISED_WHILE_HANDLING && (gain == 0 || was_tried));
    const struct job_error loser = next_wins ? chain->error : next->error;
    if (next_wins)
        chain->error = next->error;
    if (chain->error.form == ERROR_EXCEPTION && !chain->error.where.is_users && loser.where.is_users)
        chain->error.where = loser.where;
    if (chain->error.rank == NO_RANK)
        chain->error.rank = loser.rank;
    chain->error.in_worker |= loser.in_worker;
    chain->fatality = MAX(chain->fatality, next->fatality);
    chain->offset = next->offset;
    chain->lines_after = next->lines_after;
}

static struct logged_error read_exception(const struct parser *parser, const struct stream *stream)
{
    const char *text = parser->line.text;
    const size_t length = type_length(text);
    struct logged_error logged = new_error(parser, ERROR_EXCEPTION, stream->frames.fatality);
    struct job_error *error = &logged.error;
    COPY(error->type, length, text);
    COPY(error->message, SIZE_MAX, text + length + strspn(text + length, ": "));
    error->known = known_error_match(text, stream->frames.innermost.file);
    error->where = stream->frames.where;
    error->in_worker = stream->in_worker;
    if (parser->entry.rank != NO_RANK) {
        error->rank = parser->entry.rank;
        error->pid = parser->entry.pid;
    }
    recognise_exit(error);
    return logged;
}

static void end_traceback(struct parser *parser, struct stream *stream)
{
    const char *text = parser->line.text;
    const struct logged_error next = read_exception(parser, stream);
    /* Python prints no header for a script that it cannot compile. Other frames without one are a dump. */
    const bool is_error = stream->frames.has_header || error_is_kind(&next.error, "code-error");
    stream->state = IN_MESSAGE;
    if (stream->link != UNRELATED)
        join_chain(latest(parser, stream), stream->link, &next);
    else if (is_error && !stream->is_survived)
        add(parser, stream, &next, IN_MESSAGE);
    else
        stream->state = BETWEEN_ERRORS;
    stream->message_lines_left = text[strlen(text) - 1] == ':' ? LONG_MESSAGE_LINES : MESSAGE_LINES;
    stream->link = UNRELATED;
    stream->in_worker = stream->is_survived = false;
}

static void read_in_frames(struct parser *parser, struct stream *stream)
{
    const struct log_line *line = &parser->line;
    struct source_line frame;
    if (read_frame(line->text, &frame))
        add_frame(&stream->frames, line, &frame);
    else if ((stream->frames.count == 0 || line->indentation < stream->frames.indentation) &&
             type_length(line->text) > 0)
        end_traceback(parser, stream);
}

/* Returns whether the line leads on to another traceback of the same error. */
static bool read_link(struct job_error *error, struct stream *stream, const char *text)
{
    if (starts_with(text, "The above exception was the direct cause")) {
        stream->link = RAISED_FROM;
    } else if (starts_with(text, "During handling of the above exception")) {
        stream->link = RAISED_WHILE_HANDLING;
    } else if (starts_with(text, "-- Process ") && strstr(text, " terminated with the following error")) {
        stream->link = ORIGINAL;
        error->rank = number_after(text, "-- Process ");
    } else if (starts_with(text, "+-+-")) {
        stream->link = ORIGINAL;
        begin_traceback(stream, true);
    } else if (starts_with(text, "+---")) {
        stream->state = IN_LATER_MEMBERS;
    } else {
        return false;
    }
    return true;
}

static void read_in_message(struct parser *parser, struct stream *stream)
{
    struct job_error *error = &latest(parser, stream)->error;
    const struct log_line *line = &parser->line;
    if (read_link(error, stream, line->text))
        return;
    if (line->indentation == 0 && stream->message_lines_left-- == 0) {
        stream->state = BETWEEN_ERRORS;
        stream->link = UNRELATED;
    } else if (!error->known && error->form == ERROR_EXCEPTION) {
        /* A peer's complaint that merely follows the message must not count. */
        const struct known_error *known = known_error_match(line->text, "");
        error->known = known && !known->is_result ? known : NULL;
    }
}

static void read_header(struct parser *parser, struct stream *stream)
{
    if (stream->state == IN_MESSAGE && starts_with(parser->line.text, "Original Traceback")) {
        stream->link = ORIGINAL;
        stream->in_worker = strstr(latest(parser, stream)->error.message, " worker ") != NULL;
    }
    begin_traceback(stream, true);
}

/* Reads what may stand right before a traceback, or in place of its header. */
static void read_prelude(struct stream *stream, const struct log_line *line)
{
    struct source_line frame;
    stream->is_survived =
        strstr(line->text, "Exception in thread ") || strstr(line->text, "Exception ignored ");
    stream->in_worker |= strstr(line->text, "RemoteTraceback:") != NULL;
    if (stream->state == BETWEEN_ERRORS && read_frame(line->text, &frame) &&
        !strstr(strrchr(line->text, '"'), " in ")) {
        begin_traceback(stream, false);
        add_frame(&stream->frames, line, &frame);
    }
}

/* Crashes */

static bool begin_crash(struct parser *parser, struct stream *stream)
{
    const char *text = parser->line.text, *thrown = text_after(text, "terminate called ");
    const int signal = thrown ? SIGABRT : signal_named(text_after(text, "Fatal Python error: "));
    if (signal == 0)
        return false;
    if (!thrown && signal == SIGABRT && stream->state == IN_TERMINATE) {
        stream->state = IN_OTHER_THREADS;
        return true;
    }
    struct logged_error crash = new_error(parser, ERROR_CRASH, IS_FATAL);
    const char *type = text_after(thrown, "instance of '") ?: "";
    COPY(crash.error.type, strcspn(type, "'"), type);
    crash.error.signal = signal;
    crash.error.known = thrown ? known_error_match(text, "") : NULL;
    add(parser, stream, &crash, thrown ? IN_TERMINATE : IN_OTHER_THREADS);
    return true;
}

/* faulthandler prints the innermost frame first. */
static void read_in_crash(struct parser *parser, struct stream *stream)
{
    struct job_error *error = &latest(parser, stream)->error;
    const char *text = parser->line.text, *what = text_after(text, "what():");
    struct source_line frame;
    if (stream->state == IN_TERMINATE && what && !error->message[0]) {
        COPY(error->message, SIZE_MAX, what + strspn(what, " "));
        error->known = known_error_match(error->message, "") ?: error->known;
    } else if (starts_with(text, "Current thread 0x") || starts_with(text, "Stack (most recent call")) {
        stream->state = IN_CRASHED_THREAD;
    } else if (stream->state == IN_CRASHED_THREAD && read_frame(text, &frame)) {
        if (!error->where.file[0] || (frame.is_users && !error->where.is_users))
            error->where = frame;
        error->in_worker |= strstr(text, " in _worker_loop") != NULL;
    } else if (starts_with(text, "Thread 0x")) {
        stream->state = IN_OTHER_THREADS;
    }
}

/* Launchers */

static void add_exit(struct parser *parser, struct stream *stream, int signal)
{
    struct logged_error exit = new_error(parser, ERROR_EXIT, IS_FATAL);
    exit.error.rank = parser->entry.rank;
    exit.error.pid = parser->entry.pid;
    exit.error.signal = signal > 0 && signal < NSIG ? signal : 0;
    exit.is_root = parser->entry.is_root;
    if (signal != SIGTERM) /* which is how launchers end the other ranks */
        add(parser, stream, &exit, BETWEEN_ERRORS);
}

/* torchrun's summary, mpirun's, and the last words of a DataLoader's worker. */
static bool read_launcher(struct parser *parser, struct stream *stream)
{
    const char *text = parser->line.text;
    if (starts_with(text, "Root Cause (first observed failure)")) {
        parser->entry.is_root = true;
    } else if (starts_with(text, "rank      : ")) {
        parser->entry.rank = number_after(text, ": ");
    } else if (starts_with(text, "exitcode  : ") && parser->entry.rank != NO_RANK) {
        parser->entry.pid = MAX(number_after(text, "(pid: "), 0);
        add_exit(parser, stream, number_after(text, ": -"));
    } else if (strstr(text, " noticed that process rank ") && strstr(text, " exited on signal ")) {
        parser->entry.rank = number_after(text, " process rank ");
        parser->entry.pid = MAX(number_after(text, " with PID "), 0);
        add_exit(parser, stream, number_after(text, " exited on signal "));
        parser->entry.rank = NO_RANK;
    } else if (strstr(text, "ERROR: Unexpected segmentation fault encountered in worker")) {
        struct logged_error exit = new_error(parser, ERROR_EXIT, IS_FATAL);
        exit.error.signal = SIGSEGV;
        exit.error.in_worker = true;
        add(parser, stream, &exit, BETWEEN_ERRORS);
    } else if (starts_with(text, "====")) {
        parser->entry.rank = NO_RANK;
        parser->entry.is_root = false;
    } else {
        return false;
    }
    return true;
}

static void read_line(struct parser *parser)
{
    const struct log_line *line = &parser->line;
    const int32_t whose = line->pid > 0 ? line->pid : line->rank;
    struct stream *stream = &parser->streams[whose == NO_RANK ? MOST_STREAMS : whose % MOST_STREAMS];
    if (stream->state == IN_LATER_MEMBERS && line->has_bar)
        return;
    if (stream->state == IN_LATER_MEMBERS)
        stream->state = IN_MESSAGE;

    if (strstr(line->text, "Traceback (most recent call last):")) {
        read_header(parser, stream);
    } else if (begin_crash(parser, stream) || read_launcher(parser, stream)) {
        return;
    } else if (stream->state == IN_FRAMES) {
        read_in_frames(parser, stream);
    } else {
        read_prelude(stream, line);
        if (stream->state == IN_MESSAGE)
            read_in_message(parser, stream);
        else if (stream->state >= IN_TERMINATE)
            read_in_crash(parser, stream);
        if (line->indentation == 0 && !log_line_is_epilogue(line)) {
            parser->ordinary_lines++;
            parser->errors->ordinary_offset = parser->offset;
        }
    }
}

/* A program that is not Python, or sys.exit("..."), leaves only a last line. */
static void add_last_line(struct parser *parser, const char *log, size_t length)
{
    const struct logged_errors *errors = parser->errors;
    if (parser->ordinary_lines == 0 ||
        (errors->count > 0 &&
         parser->ordinary_lines - errors->items[errors->count - 1].lines_after <= MESSAGE_LINES))
        return;
    parser->offset = errors->ordinary_offset;
    log_line_read(log, length, parser->offset, &parser->line);
    struct logged_error last = new_error(parser, ERROR_TEXT, LOOKS_CAUGHT);
    COPY(last.error.message, SIZE_MAX, parser->line.text);
    last.error.known = known_error_match(parser->line.text, "");
    if (last.error.known)
        LIST_APPEND(parser->errors, last);
}

void errors_parse(const char *log, size_t length, struct logged_errors *errors)
{
    cleanup_free struct parser *parser = xcalloc(1, sizeof *parser);
    parser->errors = errors;
    parser->entry.rank = NO_RANK;
    for (size_t next = 0; next < length;) {
        parser->offset = next;
        next = log_line_read(log, length, next, &parser->line);
        if (*parser->line.text)
            read_line(parser);
    }
    add_last_line(parser, log, length);
    for (size_t i = 0; i < errors->count; i++)
        errors->items[i].lines_after = parser->ordinary_lines - errors->items[i].lines_after;
}

void logged_errors_free(struct logged_errors *errors)
{
    free(errors->items);
    *errors = (struct logged_errors){0};
}
