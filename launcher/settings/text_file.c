#include "settings/text_file.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"

#include <sys/xattr.h>

/* Group write permission is safe if the group is the owner's private one, which many systems give the same
 * number as the user. That does not hold for a file with an ACL: its group bits are then the mask for other
 * users and groups too. */
static bool others_can_write(int fd, const struct stat *status)
{
    if (status->st_mode & S_IWOTH)
        return true;
    return (status->st_mode & S_IWGRP) &&
           (status->st_gid != status->st_uid || fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0);
}

bool has_trusted_owner(const struct stat *status)
{
    return status->st_uid == geteuid() || status->st_uid == 0;
}

static bool check_owner(const struct stat *status, struct error *err)
{
    return has_trusted_owner(status) || fail(err, "it belongs to another user (uid %u)", status->st_uid);
}

static bool check_trust(int fd, const struct stat *status, struct error *err)
{
    if (!S_ISREG(status->st_mode))
        return fail(err, "it is not a regular file");
    if (!check_owner(status, err))
        return false;
    return !others_can_write(fd, status) || fail(err, "other users can write it ('chmod go-w' stops that)");
}

static bool fail_untrusted(struct error *err)
{
    err->errnum = EPERM;
    return false;
}

bool text_file_read(const char *path, size_t limit, bool must_trust, struct text *bytes, struct stat *status,
                    struct error *err)
{
    /* Check the owner before opening: another user's symbolic link could point at any of our files.
     * O_NONBLOCK keeps a named pipe from blocking open(). */
    if (must_trust && lstat(path, status) == 0 && !check_owner(status, err))
        return fail_untrusted(err);
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (must_trust ? O_NONBLOCK : 0));
    if (fd < 0 || fstat(fd, status) != 0)
        return fail_errno(err, "cannot read it");
    if (must_trust && !check_trust(fd, status, err))
        return fail_untrusted(err);
    if (read_all(fd, limit, bytes))
        return true;
    return errno == EFBIG ? fail(err, "it is larger than the limit of %s", format_size(limit).text)
                          : fail_errno(err, "cannot read it");
}

static bool from_utf16(const uint8_t *bytes, size_t length, bool big_endian, struct text *text)
{
    uint32_t high = 0; /* the first half of a surrogate pair */
    for (size_t i = 0; i + 1 < length; i += 2) {
        const uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];
        const bool is_high = (unit & 0xfc00) == 0xd800, is_low = (unit & 0xfc00) == 0xdc00;
        if (is_low != (high != 0))
            return false;
        if (!is_high)
            text_append_character(text, is_low ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : unit);
        high = is_high ? unit : 0;
    }
    return high == 0 && length % 2 == 0;
}

static bool to_utf8(const struct text *bytes, struct text *utf8)
{
    const uint8_t *byte = (const uint8_t *)text_string(bytes);
    /* UTF-16 without a byte order mark is recognised by the zero byte in its first character, which is ASCII
     * in these files. */
    const bool big_endian = bytes->length >= 2 && (byte[0] == 0 || (byte[0] == 0xfe && byte[1] == 0xff));
    const bool little_endian = bytes->length >= 2 && (byte[1] == 0 || (byte[0] == 0xff && byte[1] == 0xfe));
    if (big_endian || little_endian)
        return from_utf16(byte, bytes->length, big_endian, utf8);
    text_append(utf8, text_string(bytes), bytes->length);
    return true;
}

bool text_file_decode(const struct text *bytes, struct text *text, struct error *err)
{
    static const char bom[] = "\xef\xbb\xbf";
    CLEANUP(text_free) struct text utf8 = {0};
    if (!to_utf8(bytes, &utf8) || strlen(text_string(&utf8)) != utf8.length)
        return fail(err, "it is not text; save it as UTF-8");
    for (const char *line = text_string(&utf8); *line;) {
        /* Files that were joined with cat have a byte order mark at the start of each part. */
        while (starts_with(line, bom))
            line += strlen(bom);
        const size_t length = strcspn(line, "\r\n");
        text_append(text, line, length);
        text_append(text, "\n", 1);
        line += length + (starts_with(line + length, "\r\n") ? 2 : line[length] != '\0');
    }
    return true;
}
