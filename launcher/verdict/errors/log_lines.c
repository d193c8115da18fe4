/* Cutting a log into lines, and telling whose each one is. */
#include "base/cleanup.h"
#include "verdict/errors/log.h"

#include <ctype.h>
#include <fnmatch.h>

const char *text_after(const char *text, const char *marker)
{
    const char *found = text ? strstr(text, marker) : NULL;
    return found ? found + strlen(marker) : NULL;
}

int32_t number_after(const char *text, const char *marker)
{
    const char *digits = text_after(text, marker);
    const unsigned long number = digits && isdigit((uint8_t)*digits) ? strtoul(digits, NULL, 10) : ~0UL;
    return number <= INT32_MAX ? (int32_t)number : -1;
}

/* Returns the index of the last byte of the terminal's control sequence that starts at `at`. */
static size_t end_of_sequence(const char *log, size_t length, size_t at)
{
    for (at++; at + 1 < length && log[at + 1] >= ' ' && log[at + 1] < '@';)
        at++;
    return at + (at + 1 < length && log[at + 1] >= '@');
}

/* Leaves out colours, NULs and trailing spaces. A progress bar's carriage return ends a line too. */
static size_t copy_line(const char *log, size_t length, size_t at, char line[static LONGEST_LOG_LINE])
{
    size_t used = 0;
    for (; at < length && log[at] != '\n' && log[at] != '\r'; at++) {
        if (log[at] == '\033' && at + 1 < length && log[at + 1] == '[')
            at = end_of_sequence(log, length, at);
        else if (log[at] != '\0' && used < LONGEST_LOG_LINE - 1)
            line[used++] = log[at];
    }
    while (used > 0 && line[used - 1] == ' ')
        used--;
    line[used] = '\0';
    return at + 1;
}

/* Returns what follows the labels. */
static const char *read_labels(struct log_line *line)
{
    /* In the order in which they nest. An inner one is more likely to be the rank in the whole job. */
    static const struct {
        const char *before, *behind;
        bool is_pid, is_fatal;
    } labels[] = {
        {"", ": ", false, false},            /* srun --label */
        {"[1,", "]<stderr>:", false, false}, /* mpirun --tag-output */
        {"[default", "]:", false, false},    /* torchrun --tee */
        {"[pid", "]:", true, true},          /* trainbox's Python hook */
        {"[rank", "]:", false, true},        /* PyTorch's excepthook */
    };
    const char *rest = line->bytes + strspn(line->bytes, " ");
    const char *end = line->bytes;
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        /* A progress bar leaves its line open, so a label in brackets may stand anywhere. */
        const int32_t number = number_after(rest, labels[i].before);
        const char *digits = number >= 0 ? text_after(rest, labels[i].before) : "";
        const char *behind = digits + strspn(digits, "0123456789");
        if (!starts_with(behind, labels[i].behind))
            continue;
        *(labels[i].is_pid ? &line->pid : &line->rank) = number;
        line->is_fatal |= labels[i].is_fatal;
        rest = end = behind + strlen(labels[i].behind);
    }
    return end + (line->is_fatal && *end == ' ');
}

size_t log_line_read(const char *log, size_t length, size_t at, struct log_line *line)
{
    const size_t next = copy_line(log, length, at, line->bytes);
    line->rank = NO_RANK;
    line->pid = 0;
    line->is_fatal = false;
    const char *margin = read_labels(line);
    line->indentation = strspn(margin, " \t|");
    line->text = margin + line->indentation;
    line->has_bar = memchr(margin, '|', line->indentation) || *line->text == '+';
    return next;
}

bool log_line_is_epilogue(const struct log_line *line)
{
    static const char *const patterns[] = {
        "wandb:*",
        "COMET *",
        "*Warning: *",
        "*[WE][0-9][0-9][0-9]* [0-9][0-9]:*", /* PyTorch's own log */
        "*NCCL *",
        "srun: *",
        "make*: \\*\\*\\* *",
        "*%|*|*", /* a progress bar is drawn once more as it is closed */
        "Exception ignored *",
        "Extension modules: *",
        "*(core dumped)*",
        "[-=][-=][-=][-=]*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], line->text, 0) == 0)
            return true;
    return false;
}
