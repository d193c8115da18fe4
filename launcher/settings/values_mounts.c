/* The values of --volume and --tmpfs. */
#include "base/cleanup.h"
#include "base/text.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

enum { MOST_MOUNTS = 1024 };

static bool check_target(const char *written, const char *target, struct error *err)
{
    cleanup_free char *closed = xasprintf("%s/", target);
    if (!strchr("/.~", written[0]))
        return fail(err, "the destination '%.200s' must start with / or ./", written);
    if (equal(target, "/") || strstr(closed, "/../"))
        return fail(err, "the destination '%.200s' can neither be / nor go through '..'", written);
    return true;
}

/* A later mount replaces an earlier one at the same place, so that a flag can overrule a profile. */
static void forget_mounts_at(struct settings *settings, const char *target)
{
    size_t kept = 0;
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume volume = settings->volumes.items[i];
        if (equal(volume.target, target))
            free(volume.source), free(volume.target);
        else
            settings->volumes.items[kept++] = volume;
    }
    settings->volumes.count = kept;
    kept = 0;
    for (size_t i = 0; i < settings->tmpfs.count; i++) {
        const struct tmpfs tmpfs = settings->tmpfs.items[i];
        if (equal(tmpfs.target, target))
            free(tmpfs.target);
        else
            settings->tmpfs.items[kept++] = tmpfs;
    }
    settings->tmpfs.count = kept;
}

/* Returns the absolute path of a new mount, or NULL. */
static char *claim_target(const struct reading *reading, const char *written, struct error *err)
{
    cleanup_free char *target = read_path(reading, written, err);
    if (!target || !check_target(written, target, err))
        return NULL;
    forget_mounts_at(reading->settings, target);
    if (reading->settings->volumes.count + reading->settings->tmpfs.count < MOST_MOUNTS)
        return xstrdup(target);
    fail(err, "a box can have at most %d volumes and tmpfs folders", MOST_MOUNTS);
    return NULL;
}

bool read_volume(const struct reading *reading, struct error *err)
{
    static const char *const modes[] = {"rw", "ro", NULL};
    cleanup_free char *copy = xstrdup(reading->text);
    char *mode = copy;
    const char *from = strsep(&mode, ":"), *to = strsep(&mode, ":");
    if (!to || !*from || !*to || word_index(to, modes) >= 0)
        return fail(err, "'%.200s' is not SRC:DST[:ro], such as /mnt/data:/data:ro", reading->text);
    if (mode && word_index(mode, modes) < 0)
        return fail(err, "unknown mode '%.80s'; use ro or rw", mode);
    cleanup_free char *source = read_path(reading, from, err);
    if (!source)
        return false;
    if (access(source, F_OK) != 0)
        return fail_errno(err, "cannot use %.400s", source);
    char *target = claim_target(reading, to, err);
    if (target)
        LIST_APPEND(&reading->settings->volumes,
                    ((struct volume){xstrdup(source), target, mode && same_word(mode, "ro")}));
    return target != NULL;
}

static bool read_tmpfs_option(const struct reading *reading, const char *option, uint64_t *size,
                              struct error *err)
{
    /* Docker's options that say what is so here anyway. */
    static const char *const implied[] = {"rw", "exec", "nosuid", "nodev", "mode=1777", NULL};
    if (word_index(option, implied) >= 0)
        return true;
    if (strncasecmp(option, "size=", strlen("size=")) != 0)
        return fail(err, "unknown option '%.80s'; write DST or DST:size=SIZE", option);
    return parse_size(option + strlen("size="), reading->usable_memory, size, err) &&
           (*size > 0 || fail(err, "the size cannot be 0"));
}

bool read_tmpfs(const struct reading *reading, struct error *err)
{
    cleanup_free char *written = xstrdup(reading->text);
    char *rest = written;
    strsep(&rest, ":");
    struct tmpfs tmpfs = {0};
    while (rest)
        if (!read_tmpfs_option(reading, strsep(&rest, ","), &tmpfs.size, err))
            return false;
    tmpfs.target = claim_target(reading, written, err);
    if (tmpfs.target)
        LIST_APPEND(&reading->settings->tmpfs, tmpfs);
    return tmpfs.target != NULL;
}
