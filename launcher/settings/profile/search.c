/* Finds profiles: the project's, the user's and the shipped ones. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/paths.h"
#include "base/text.h"
#include "settings/profile/profile.h"
#include "settings/spelling.h"
#include "settings/text_file.h"

static const struct {
    const char *name, *text;
} shipped[] = {
#include "profiles.inc"
};

/* In order of preference. */
enum presence { ABSENT, UNTRUSTED, TRUSTED };

static enum presence look_for(const char *prefix, const char *suffix)
{
    cleanup_free char *path = xasprintf("%s%s", prefix, suffix);
    struct stat status;
    return lstat(path, &status) != 0 ? ABSENT : has_trusted_owner(&status) ? TRUSTED : UNTRUSTED;
}

/* Looks for STEM.yaml and STEM.yml. Having both is an error only if both have a trusted owner. Otherwise the
 * trusted one wins, so that another user cannot break or replace a profile by putting a file beside it. */
static bool find_with_extension(const char *stem, char **path, struct error *err)
{
    const enum presence yaml = look_for(stem, ".yaml"), yml = look_for(stem, ".yml");
    if (yaml == TRUSTED && yml == TRUSTED)
        return fail(err, "there is both %.400s.yaml and %.400s.yml; remove one, or name one with --profile",
                    stem, stem);
    *path = yaml != ABSENT || yml != ABSENT ? xasprintf("%s%s", stem, yaml >= yml ? ".yaml" : ".yml") : NULL;
    return true;
}

/* Whether the way up from `start` to `folder` leaves the home folder. $HOME may lead through links. It may
 * also hang, so it is resolved only once a profile has turned up. */
static bool leaves_home(const char *start, const char *folder)
{
    cleanup_free char *home = getenv("HOME") && !equal(start, folder) ? realpath(getenv("HOME"), NULL) : NULL;
    return home && path_within(start, home) && !path_within(folder, home);
}

bool find_nearest_profile(char **path, struct error *err)
{
    cleanup_free char *start = getcwd(NULL, 0);
    cleanup_free char *folder = start ? xstrdup(start) : NULL;
    CLEANUP(text_free) struct text up = {0};
    *path = NULL;
    /* A working folder that was deleted has no path, and no profile. */
    for (; folder && *folder == '/'; text_printf(&up, "../")) {
        cleanup_free char *stem = xasprintf("%strainbox", text_string(&up));
        if (look_for(stem, ".yaml") != ABSENT || look_for(stem, ".yml") != ABSENT)
            return leaves_home(start, folder) || find_with_extension(stem, path, err);
        if (equal(folder, "/") || equal(folder, getenv("HOME") ?: "") ||
            look_for(text_string(&up), ".git") != ABSENT)
            break;
        char *slash = strrchr(folder, '/');
        slash[slash == folder] = '\0';
    }
    return true;
}

/* The folder of the user's own profiles, or NULL if there is no home. The XDG specification says to ignore a
 * relative path in its variables. */
static char *user_folder(void)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && *config == '/')
        return xasprintf("%s/trainbox", config);
    return home && *home == '/' ? xasprintf("%s/.config/trainbox", home) : NULL;
}

bool find_user_profile(const char *name, char **path, struct error *err)
{
    cleanup_free char *folder = user_folder();
    cleanup_free char *stem = folder ? xasprintf("%s/%s", folder, name) : NULL;
    *path = NULL;
    return !stem || find_with_extension(stem, path, err);
}

const char *shipped_profile(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(shipped); i++)
        if (same_word(name, shipped[i].name))
            return shipped[i].text;
    return NULL;
}

bool fail_unknown_profile(const char *name, struct error *err)
{
    CLEANUP(strings_free) struct strings names = {0};
    for (size_t i = 0; i < COUNT_OF(shipped); i++)
        strings_add(&names, shipped[i].name);
    cleanup_free char *folder = user_folder();
    cleanup_dir DIR *files = folder ? opendir(folder) : NULL;
    for (struct dirent *file; files && (file = readdir(files));) {
        char *extension = strrchr(file->d_name, '.');
        if (!extension || !(equal(extension, ".yaml") || equal(extension, ".yml")))
            continue;
        *extension = '\0';
        strings_add(&names, file->d_name);
    }
    strings_add(&names, "none");
    if (access(name, F_OK) == 0)
        return fail(err, "no profile is called '%.80s'; for the file of that name, write ./%.80s", name,
                    name);
    return fail_unknown(err, "profile", name, (const char *const *)names.items);
}
