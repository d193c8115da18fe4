/* The values that are paths and names. */
#include "base/cleanup.h"
#include "base/text.h"
#include "settings/paths.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

enum { LONGEST_NAME = 128, MOST_MOUNTS = 1024 };

static char *absolute(const struct reading *reading, const char *path, struct error *err)
{
    return path_absolute(reading->assignment->source.folder, path, err);
}

static bool check_placeholders(const char *text, struct error *err)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 2, '%'))
        if (at[1] == '\0' || !strchr("hrj%", at[1]))
            return fail(err, "'%.2s' is not a placeholder; use %%h (host), %%r (rank), %%j (job) or %%%%",
                        at);
    return true;
}

bool read_name(const struct reading *reading, struct error *err)
{
    const char *name = reading->text;
    CLEANUP(text_free) struct text printable = {0};
    text_append_printable(&printable, name);
    if (strlen(name) > LONGEST_NAME)
        return fail(err, "a name can have at most %d bytes", LONGEST_NAME);
    if (!equal(name, text_string(&printable)) || strchr(name, '/') || name[0] == '.' || name[0] == '-')
        return fail(err,
                    "'%s' will not do: a name is printable text with no '/', and starts with neither '.' "
                    "nor '-'",
                    name);
    reading->settings->name = xstrdup(name);
    return check_placeholders(name, err);
}

/* A percent sign in the name of the folder that the path is relative to is no placeholder. */
bool read_report(const struct reading *reading, struct error *err)
{
    if (equal(reading->text, "-"))
        return fail(err, "for standard output write /dev/stdout, and for a file called '-' write ./-");
    if (!check_placeholders(reading->text, err))
        return false;
    cleanup_free char *path = absolute(reading, reading->text, err);
    if (!path)
        return false;
    size_t written = 0, total = 0;
    for (const char *at = reading->text; *at; at++)
        written += *at == '%';
    for (const char *at = path; *at; at++)
        total += *at == '%';
    struct text escaped = {0};
    for (const char *at = path; *at; at++) {
        const bool of_folder = *at == '%' && total-- > written;
        text_append(&escaped, of_folder ? "%%" : at, of_folder ? 2 : 1);
    }
    reading->settings->report = escaped.data;
    return true;
}

bool read_heartbeat(const struct reading *reading, struct error *err)
{
    reading->settings->heartbeat = absolute(reading, reading->text, err);
    return reading->settings->heartbeat != NULL;
}

bool read_workdir(const struct reading *reading, struct error *err)
{
    reading->settings->workdir = absolute(reading, reading->text, err);
    return reading->settings->workdir != NULL;
}

bool read_seccomp(const struct reading *reading, struct error *err)
{
    struct settings *settings = reading->settings;
    if (same_word(reading->text, "default") || means_on(reading->text))
        return true;
    settings->seccomp.mode =
        means_off(reading->text) || same_word(reading->text, "unconfined") ? SECCOMP_OFF : SECCOMP_FILE;
    if (settings->seccomp.mode == SECCOMP_OFF)
        return true;
    settings->seccomp.file = absolute(reading, reading->text, err);
    if (!settings->seccomp.file)
        return false;
    if (access(settings->seccomp.file, R_OK) == 0)
        return true;
    fail_errno(err, "cannot read %.400s", settings->seccomp.file);
    return fail_advising(err, "give 'default', 'off' or a JSON file");
}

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
    cleanup_free char *target = absolute(reading, written, err);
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
    cleanup_free char *source = absolute(reading, from, err);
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
