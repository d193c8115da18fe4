#include "proc/mounts.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/format.h"

#include <stdlib.h>

/* The kernel writes a space, tab, newline or backslash in a path as \ooo. */
static const char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return path;
}

/* "36 27 0:32 ROOT POINT OPTIONS [TAGS...] - TYPE SOURCE SUPER_OPTIONS" */
static bool parse_line(char *line, struct mount_entry *entry)
{
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    entry->options = strsep(&line, " ");
    while (line && !equal(strsep(&line, " "), "-"))
        continue;
    entry->type = strsep(&line, " ");
    strsep(&line, " ");
    if (!line)
        return false;
    entry->super_options = line;
    entry->root = unescape(root);
    entry->point = unescape(point);
    return true;
}

void mounts_parse(struct mounts *mounts)
{
    struct mount_entry entry;
    for (char *rest = mounts->storage.data; rest;)
        if (parse_line(strsep(&rest, "\n"), &entry))
            LIST_APPEND(mounts, entry);
}

bool mounts_read(struct mounts *mounts, struct error *err)
{
    *mounts = (struct mounts){0};
    if (!read_file(AT_FDCWD, "/proc/self/mountinfo", 256 * MIB, &mounts->storage))
        return fail_errno(err, "cannot read /proc/self/mountinfo");
    mounts_parse(mounts);
    return true;
}

void mounts_free(struct mounts *mounts)
{
    free(mounts->items);
    text_free(&mounts->storage);
    *mounts = (struct mounts){0};
}

bool has_option(const char *options, const char *option)
{
    const size_t length = strlen(option);
    for (const char *next = options; *next; next += *next == ',') {
        if (strcspn(next, ",") == length && starts_with(next, option))
            return true;
        next = strchrnul(next, ',');
    }
    return false;
}
