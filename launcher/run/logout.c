#include "run/logout.h"

#include "base/cleanup.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "proc/process.h"
#include "settings/units.h"

/* `*value` becomes that of the last line that sets `key`. A distribution's own file shows its default as a
 * comment, which therefore counts if nothing came before it. */
static void read_setting(const char *path, const char *key, char **value)
{
    CLEANUP(text_free) struct text content = {0};
    read_file(AT_FDCWD, path, MIB, &content);
    for (char *rest = content.data; rest;) {
        const char *line = strsep(&rest, "\n");
        line += strspn(line, *value ? " \t" : " \t#");
        if (starts_with(line, key)) {
            free(*value);
            *value = xstrdup(line + strlen(key) + strspn(line + strlen(key), " \t="));
        }
    }
}

static char *logind_setting(const char *key, const char *otherwise)
{
    static const char *const roots[] = {"/usr/lib", "/run", "/etc"};
    char *value = NULL;
    read_setting("/usr/lib/systemd/logind.conf", key, &value);
    read_setting("/etc/systemd/logind.conf", key, &value);
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        cleanup_free char *folder = xasprintf("%s/systemd/logind.conf.d", roots[i]);
        cleanup_free struct dirent **files = NULL;
        for (int at = 0, count = scandir(folder, &files, NULL, alphasort); at < count; free(files[at++])) {
            cleanup_free char *path = xasprintf("%s/%s", folder, files[at]->d_name);
            if (equal(strrchr(path, '.'), ".conf"))
                read_setting(path, key, &value);
        }
    }
    return value ?: xstrdup(otherwise);
}

static bool has_word(const char *list, const char *word)
{
    cleanup_free char *spaced_list = xasprintf(" %s ", list);
    cleanup_free char *spaced_word = xasprintf(" %s ", word);
    return strstr(spaced_list, spaced_word) != NULL;
}

/* As logind.conf(5) has it. */
static bool kills_sessions_of(const char *user)
{
    cleanup_free char *excluded = logind_setting("KillExcludeUsers", "root");
    cleanup_free char *only = logind_setting("KillOnlyUsers", "");
    cleanup_free char *all = logind_setting("KillUserProcesses", "no");
    return !has_word(excluded, user) && (*only ? has_word(only, user) : means_on(all));
}

void warn_if_logout_ends(pid_t supervisor)
{
    CLEANUP(text_free) struct text groups = {0};
    const char *user = geteuid() == 0 ? getenv("SUDO_USER") ?: "root" : getenv("USER");
    if (!user || !read_file(AT_FDCWD, proc_path(supervisor, "cgroup").text, MIB, &groups))
        return;
    cleanup_free char *linger = xasprintf("/var/lib/systemd/linger/%s", user);
    /* The user's own systemd, which holds a desktop's terminals and the scopes that --memory asks for, stops
     * with their last session. */
    if (strstr(groups.data, "/user@") && access(linger, F_OK) != 0)
        log_warning(
            "systemd will end this run when you log out everywhere; `loginctl enable-linger` prevents that");
    else if (strstr(groups.data, "/session-") && kills_sessions_of(user))
        log_warning(
            "systemd will end this run when you log out (KillUserProcesses); run `loginctl enable-linger` "
            "once, and start it as `systemd-run --user --scope trainbox run -d ...`");
}
