#include "base/file.h"

#include "base/cleanup.h"

#include <ctype.h>

bool read_into(int dir, const char *path, char *buffer, size_t size)
{
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));
    buffer[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool read_all(int fd, size_t limit, struct text *content)
{
    for (size_t total = 0; total <= limit;) {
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

const char *next_name(DIR *folder)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry || (!equal(entry->d_name, ".") && !equal(entry->d_name, "..")))
            return entry ? entry->d_name : NULL;
    }
}

void close_callers_descriptors(void)
{
    cleanup_dir DIR *descriptors = opendir("/proc/self/fd");
    for (const char *name; descriptors && (name = next_name(descriptors));) {
        const int fd = (int)strtol(name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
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
