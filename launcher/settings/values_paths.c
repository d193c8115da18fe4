/* The values that are paths and names. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/spelling.h"
#include "settings/units.h"
#include "settings/values.h"

enum { LONGEST_NAME = 128 };

char *read_path(const struct reading *reading, const char *path, struct error *err)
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
    cleanup_free char *path = read_path(reading, reading->text, err);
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
    reading->settings->heartbeat = read_path(reading, reading->text, err);
    return reading->settings->heartbeat != NULL;
}

bool read_workdir(const struct reading *reading, struct error *err)
{
    reading->settings->workdir = read_path(reading, reading->text, err);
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
    settings->seccomp.file = read_path(reading, reading->text, err);
    if (!settings->seccomp.file)
        return false;
    if (access(settings->seccomp.file, R_OK) == 0)
        return true;
    fail_errno(err, "cannot read %.400s", settings->seccomp.file);
    return fail_advising(err, "give 'default', 'off' or a JSON file");
}
