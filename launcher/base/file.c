#include "base/file.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <ctype.h>
#include <limits.h>
#include <poll.h>
#include <sys/syscall.h>

bool read_into(int dir, const char *path, char *buffer, size_t size)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));
    buffer[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool read_all_unless(int cancel, int64_t deadline, int fd, size_t limit, struct text *content)
{
    for (size_t total = 0; total <= limit;) {
        struct pollfd events[] = {{fd, POLLIN, 0}, {cancel, POLLIN, 0}};
        if (deadline != NEVER &&
            (TEMP_FAILURE_RETRY(poll(events, 2, ms_until(deadline))) == 0 || events[1].revents)) {
            errno = ETIMEDOUT;
            return false;
        }
        char chunk[4096];
        const ssize_t length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (length < 0)
            return false;
        text_append(content, chunk, (size_t)length);
        if (length == 0)
            return true;
        total += (size_t)length;
    }
    errno = EFBIG;
    return false;
}

bool read_all_by(int64_t deadline, int fd, size_t limit, struct text *content)
{
    return read_all_unless(-1, deadline, fd, limit, content);
}

bool read_all(int fd, size_t limit, struct text *content)
{
    return read_all_by(NEVER, fd, limit, content);
}

bool read_file(int dir, const char *path, size_t limit, struct text *content)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 && read_all(fd, limit, content);
}

bool read_number(int dir, const char *path, uint64_t *value)
{
    char digits[32];
    if (!read_into(dir, path, digits, sizeof digits))
        return false;
    digits[strcspn(digits, "\n")] = '\0';
    if (parse_uint64(digits, value))
        return true;
    errno = EINVAL;
    return false;
}

bool write_control(int dir, const char *path, const char *value)
{
    cleanup_close int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, value, strlen(value));
}

bool write_all(int fd, const void *bytes, size_t length)
{
    for (const char *next = bytes; length > 0;) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, length));
        if (written < 0)
            return false;
        next += written;
        length -= (size_t)written;
    }
    return true;
}

DIR *open_listing(int dir, const char *path)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        take_descriptor(&fd);
    return folder;
}

const char *next_name(DIR *folder)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry || (!equal(entry->d_name, ".") && !equal(entry->d_name, "..")))
            return entry ? entry->d_name : NULL;
    }
}

struct kept {
    const int *items;
    size_t count;
    bool cloexec; /* and all that have O_CLOEXEC */
};

static bool is_kept(int fd, struct kept kept)
{
    for (size_t i = 0; i < kept.count; i++)
        if (kept.items[i] == fd)
            return true;
    return kept.cloexec && fcntl(fd, F_GETFD) != 0;
}

static bool close_all_but(struct kept kept)
{
    cleanup_dir DIR *descriptors = opendir("/proc/self/fd");
    for (const char *name; descriptors && (name = next_name(descriptors));) {
        const int fd = (int)strtol(name, NULL, 10);
        if (fd != dirfd(descriptors) && !is_kept(fd, kept))
            close(fd);
    }
    return errno == 0;
}

/* Closes the gaps between those in `kept`. It needs Linux 5.9, and is much faster than listing them. */
static bool close_ranges(const int *kept, size_t count)
{
    for (unsigned first = 0;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if ((unsigned)kept[i] >= first && (unsigned)kept[i] < next)
                next = (unsigned)kept[i];
        if (next > first && syscall(SYS_close_range, first, next - 1, 0) != 0)
            return false;
        if (next == UINT_MAX)
            return true;
        first = next + 1;
    }
}

bool close_other_descriptors(const int *kept, size_t count)
{
    return close_ranges(kept, count) || close_all_but((struct kept){kept, count, .cloexec = false});
}

void close_callers_descriptors(void)
{
    static const int standard[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    close_all_but((struct kept){standard, COUNT_OF(standard), .cloexec = true});
}

bool find_field(const char *lines, const char *key, uint64_t *value)
{
    for (const char *line = lines; *line;) {
        const size_t gap = starts_with(line, key) ? strspn(line + strlen(key), ": \t") : 0;
        if (gap > 0 && isdigit((uint8_t)line[strlen(key) + gap])) {
            *value = strtoull(line + strlen(key) + gap, NULL, 10);
            return true;
        }
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    return false;
}
