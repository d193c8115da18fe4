/* The job's own error, in words. */
#include "base/cleanup.h"
#include "base/format.h"
#include "proc/python/stacks.h"
#include "verdict/errors/job_error.h"

#include <sys/param.h>

enum { LONGEST_QUOTE = 240 };

/* Of a long path it keeps the end, which has the file's name. */
struct source_line source_line_of(const char *file, uint32_t line)
{
    struct source_line where = {.line = line, .is_users = python_file_owner(file) == CODE_OF_USER};
    const size_t length = strlen(file), kept = MIN(length, sizeof where.file - 1);
    memcpy(where.file, file + length - kept, kept);
    return where;
}

void describe_who(int32_t rank, bool in_worker, struct text *line)
{
    if (rank == NO_RANK)
        text_printf(line, in_worker ? "a worker" : "the job");
    else
        text_printf(line, "%srank %d", in_worker ? "a worker of " : "", rank);
}

/* Users know their own files by name. A library's needs its package too. */
void describe_where(const struct source_line *where, struct text *line)
{
    const char *packages = strstr(where->file, "-packages/");
    if (!where->file[0])
        return;
    text_printf(line, " at ");
    text_append_printable(line, packages ? packages + strlen("-packages/") : basename(where->file));
    if (where->line > 0)
        text_printf(line, ":%u", where->line);
}

static void quote(const char *before, const char *raw, struct text *line)
{
    size_t length = strnlen(raw, LONGEST_QUOTE);
    while (length > 0 && ((uint8_t)raw[length] & 0xc0) == 0x80) /* not within a character */
        length--;
    cleanup_free char *start = xstrndup(raw, length);
    text_printf(line, "%s", *raw ? before : "");
    text_append_printable(line, start);
    text_printf(line, "%s", raw[length] ? "…" : "");
}

void describe_error(const struct job_error *error, struct text *line)
{
    describe_who(error->rank, error->in_worker, line);
    text_printf(line, "%s", error->is_inferred ? " probably" : "");
    if (error->signal)
        text_printf(line, " died of %s", format_signal(error->signal).text);
    else if (error->form == ERROR_EXCEPTION)
        text_printf(line, error->is_inferred ? " failed with" : " raised");
    else
        text_printf(line, error->form == ERROR_TEXT ? " ended with the line" : " failed first");
    quote(error->signal ? " after throwing " : " ", error->type, line);
    quote(": ", error->message, line);
    describe_where(&error->where, line);
}
